/* SPDX-License-Identifier: BSD-2-Clause */
/* A packet is one work request of ours, with a registered buffer that it may or may not use. */
#ifndef RDM_IO_PACKET_H
#define RDM_IO_PACKET_H

#include "nic/qp.h"
#include "nic/status.h"
#include "rdm/io/slab.h"
#include "rdm/io/wire.h"

struct packet;
struct peer;

enum packet_size {
	PACKET_SMALL, /* holds any header */
	PACKET_MTU,
	PACKET_GUARD, /* a word that peers may read; see xfer/guard.h */
	PACKET_BULK,  /* for copies to and from a GPU, which cost too much to make for each MTU */
	PACKET_SIZES
};

#define SMALL_SIZE 320
#define BULK_SIZE (320 * KIB)

_Static_assert(LONGEST_HEADER <= SMALL_SIZE, "a small packet holds any header");

enum packet_op {
	OP_SEND,
	OP_SEND_INLINE, /* sends the packet's own buffer; only the first SGE's length is set */
	OP_SEND_RAW,	/* a send that is never inline, and may have an immediate */
	OP_READ,
	OP_WRITE,
	OP_NONE, /* the packet is only a bounce buffer, and is never posted */
};

/* Whoever sends a packet names an owner, which gets the packet back when its life ends. */
struct packet_owner {
	void (*succeeded)(struct packet *packet);
	void (*failed)(struct packet *packet, enum status status);

	/* Whether a packet that met an RNR is still worth sending. NULL means that it always is. */
	bool (*is_wanted)(const struct packet *packet);

	/* The application knows nothing of these packets, so an error cannot be reported to it. */
	bool is_internal;
};

struct packet {
	struct packet *next;
	uint8_t *bytes;
	uint32_t lkey, capacity;
	uint8_t size; /* enum packet_size */

	/* The work request. It is kept, since the packet may have to be posted again. */
	uint8_t op; /* enum packet_op */
	uint8_t sge_count;
	bool has_immediate;
	const struct destination *to;
	struct sge sges[MAX_SEND_SGES];
	uint64_t remote_address;
	uint32_t rkey, immediate;

	/* The queues do not look at the rest, which is for the layers above. */
	struct peer *peer;
	const struct packet_owner *owner;
	void *context;	/* the application's context, or the packet's transfer */
	uint64_t flags; /* of the completion, if the packet is a whole operation */
	uint32_t msg_id;
	bool is_bounced; /* the buffer stands for @length bytes at @offset of a transfer's data */
	uint64_t offset, length;
	struct slab *slab;
	struct copy copy;
};

/* Makes @packet a send of the first @size bytes of its buffer. */
static inline void packet_set_send(struct packet *packet, size_t size)
{
	ASSERT(size <= packet->capacity);
	packet->op = OP_SEND;
	packet->sge_count = 1;
	packet->sges[0] = sge_at(packet->bytes, size, packet->lkey);
}

/* A FIFO of packets. */
struct packet_queue {
	struct packet *first, **end;
};

static inline void packet_queue_init(struct packet_queue *queue)
{
	queue->first = NULL;
	queue->end = &queue->first;
}

static inline void packet_queue_append(struct packet_queue *queue, struct packet *packet)
{
	packet->next = NULL;
	*queue->end = packet;
	queue->end = &packet->next;
}

static inline void packet_queue_prepend(struct packet_queue *queue, struct packet *packet)
{
	packet->next = queue->first;
	queue->first = packet;
	if (!packet->next)
		queue->end = &packet->next;
}

/* Takes the first packet off a queue that has one. */
static inline struct packet *packet_queue_take(struct packet_queue *queue)
{
	struct packet *packet = queue->first;

	queue->first = packet->next;
	if (!queue->first)
		queue->end = &queue->first;
	return packet;
}

/* Empties @queue, and returns its packets as a chain. */
static inline struct packet *packet_queue_take_all(struct packet_queue *queue)
{
	struct packet *chain = queue->first;

	packet_queue_init(queue);
	return chain;
}

/* Empties @queue, and visits each packet that it held. The body may put the packet on any queue. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define packet_queue_drain(item, queue)                                        \
	for (struct packet *item = packet_queue_take_all(queue), *item##_next; \
	     item && (item##_next = item->next, true); item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

struct packet_pool {
	struct packet *spare;
	uint32_t spare_count;
	uint32_t reserve; /* the last spare packets; see peer_get_packet() */
	uint32_t per_slab, max_count;
	struct slabs slabs;
};

/* With @readable, the NIC may read from the buffers by RDMA, to copy them into a GPU. */
void packet_pools_init(struct packet_pool pools[PACKET_SIZES], uint32_t mtu, bool readable);
int packet_pool_grow(struct packet_pool *pool, enum packet_size size, struct pd *pd);

static inline struct packet *packet_pool_take(struct packet_pool *pool)
{
	struct packet *packet = pool->spare;

	ASSERT(pool->spare_count);
	pool->spare = packet->next;
	pool->spare_count--;
	return packet;
}

static inline void packet_pool_put(struct packet_pool *pool, struct packet *packet)
{
	ASSERT(pool->spare_count < pool->slabs.count && list_is_empty(&packet->copy.link));
	packet->next = pool->spare;
	pool->spare = packet;
	pool->spare_count++;
}

#endif
