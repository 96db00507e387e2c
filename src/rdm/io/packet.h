/* SPDX-License-Identifier: BSD-2-Clause */
/* A packet is one work request of ours, with a registered buffer that it may or may not use. */
#ifndef RDM_PACKET_H
#define RDM_PACKET_H

#include "nic/qp.h"
#include "rdm/io/slab.h"
#include "rdm/io/wire.h"

struct peer;
struct transfer;

enum packet_size {
	PACKET_SMALL, /* holds any header */
	PACKET_LARGE, /* holds an MTU */
	PACKET_BULK,  /* for copies to and from a GPU, which cost too much to make for each MTU */
	PACKET_SIZES
};

#define SMALL_SIZE 320
#define BULK_SIZE (320 * KIB)

_Static_assert(LONGEST_HEADER <= SMALL_SIZE, "a small packet holds any header");

enum action {
	ACTION_SEND,
	ACTION_SEND_INLINE, /* its own buffer, of which only the first SGE's length is set */
	ACTION_SEND_BARE,   /* to the second queue of a peer that wants no header */
	ACTION_READ,
	ACTION_WRITE,
	ACTION_NONE, /* it only holds data on its way to or from a GPU */
};

enum purpose {
	FOR_TRANSFER,
	FOR_MESSAGE, /* an eager one, all by itself */
	FOR_RMA,     /* a read or a write that is one work request, and has no transfer */
	FOR_CONTROL, /* nobody waits for it */
	FOR_GAP,     /* it takes the place of a message that failed */
};

/* Whether such a packet is a whole operation of the application's, which has no transfer. */
static inline bool purpose_is_operation(enum purpose purpose)
{
	return purpose == FOR_MESSAGE || purpose == FOR_RMA;
}

struct packet {
	struct packet *next;
	struct peer *peer;
	uint8_t *bytes;
	uint32_t lkey, capacity;
	uint8_t size; /* enum packet_size */
	uint8_t action, purpose;
	uint8_t sge_count;
	bool has_immediate;
	bool staged; /* its data is in its own buffer, and @length bytes at @offset of the
			transfer's */
	uint32_t message;
	struct sge sges[2];

	union {
		struct transfer *transfer;
		void *context;
	};
	uint64_t flags; /* of its completion, if it has no transfer */
	uint64_t offset, length;

	uint64_t remote_address;
	uint32_t remote_key, immediate;
	struct slab *slab;
	struct copy copy;
};

/* First in, first out. */
struct packets {
	struct packet *first, **end;
};

static inline void packets_init(struct packets *packets)
{
	packets->first = NULL;
	packets->end = &packets->first;
}

static inline void packets_append(struct packets *packets, struct packet *packet)
{
	packet->next = NULL;
	*packets->end = packet;
	packets->end = &packet->next;
}

/* Empties @packets, and returns what it held as a chain. */
static inline struct packet *packets_take_all(struct packets *packets)
{
	struct packet *chain = packets->first;

	packets_init(packets);
	return chain;
}

struct packet_pool {
	struct packet *spare;
	uint32_t spare_count;
	uint32_t reserve; /* that only control packets may take */
	uint32_t per_slab, most;
	struct slabs slabs;
};

/* @exposed: the NIC is to read from the buffers by RDMA, on their way to a GPU. */
void packet_pools_init(struct packet_pool pools[PACKET_SIZES], uint32_t mtu, uint32_t most,
		       bool exposed);
int packet_pool_grow(struct packet_pool *pool, enum packet_size size, struct pd *pd);

static inline struct packet *packet_pool_take(struct packet_pool *pool)
{
	struct packet *packet = pool->spare;

	pool->spare = packet->next;
	pool->spare_count--;
	return packet;
}

static inline void packet_pool_put(struct packet_pool *pool, struct packet *packet)
{
	packet->next = pool->spare;
	pool->spare = packet;
	pool->spare_count++;
}

/* Makes it a send of the first @size bytes of its buffer. */
static inline void packet_set_send(struct packet *packet, size_t size)
{
	packet->action = ACTION_SEND;
	packet->sge_count = 1;
	packet->sges[0] = sge_at(packet->bytes, size, packet->lkey);
}

#endif
