/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's packet pools and queues. This layer knows nothing of peers or of protocols. */
#ifndef RDM_IO_IO_H
#define RDM_IO_IO_H

#include "fabric/endpoint.h"
#include "rdm/io/packet_copy.h"
#include "rdm/io/rxq.h"
#include "rdm/io/txq.h"

struct io {
	struct endpoint *endpoint;
	uint32_t mtu;
	unsigned int has_deferred_work; /* the next poll may have more to do than to read CQEs */
	struct txq txq;
	struct rxq rxq;
	struct packet_pool pools[PACKET_SIZES];
	struct packet_copies copies;
};

void io_init(struct io *io, struct endpoint *endpoint, bool has_gpus);

/* Opens the queues on the endpoint's QP. If this fails, io_close() is still safe. */
int io_open(struct io *io);
void io_close(struct io *io);

static inline struct pd *io_pd(const struct io *io)
{
	return &io->endpoint->domain->pd;
}

/* Asks for deferred progress, and wakes any thread that sleeps on the endpoint. */
static inline void io_defer(struct io *io)
{
	io->has_deferred_work = true;
	endpoint_wake(io->endpoint);
}

/* Every call into the endpoint that may have queued a packet ends with this, but for FI_MORE. */
static inline void io_flush(struct io *io)
{
	txq_flush(&io->txq, &io->endpoint->qp);
}

static ALWAYS_INLINE struct packet *packet_get_above(struct io *io, enum packet_size size,
						     uint32_t reserve)
{
	struct packet_pool *pool = &io->pools[size];

	if (unlikely(pool->spare_count <= reserve) && packet_pool_grow(pool, size, io_pd(io)))
		return NULL;
	return packet_pool_take(pool);
}

/* Returns NULL if the pool is down to its reserve and cannot grow. */
static ALWAYS_INLINE struct packet *packet_get(struct io *io, enum packet_size size)
{
	return packet_get_above(io, size, io->pools[size].reserve);
}

/* Gets the smallest packet that holds @size bytes, which must be no more than the MTU. */
static ALWAYS_INLINE struct packet *packet_get_for(struct io *io, size_t size)
{
	return likely(size <= SMALL_SIZE) ? packet_get(io, PACKET_SMALL) :
					    packet_get(io, PACKET_MTU);
}

/* A control packet may take the reserve, so that data cannot keep it from being sent. */
static inline struct packet *packet_get_control(struct io *io)
{
	return packet_get_above(io, PACKET_SMALL, 0);
}

/* Gets a small packet without growing the pool, and so without making any call. */
static ALWAYS_INLINE struct packet *packet_get_spare(struct io *io)
{
	struct packet_pool *pool = &io->pools[PACKET_SMALL];

	return likely(pool->spare_count > pool->reserve) ? packet_pool_take(pool) : NULL;
}

static inline void packet_put(struct io *io, struct packet *packet)
{
	packet_pool_put(&io->pools[packet->size], packet);
}

#endif
