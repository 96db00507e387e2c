/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's packet pools and queues. This layer knows nothing of peers or of protocols. */
#ifndef RDM_IO_IO_H
#define RDM_IO_IO_H

#include "base/index.h"
#include "base/pool.h"
#include "fabric/endpoint.h"
#include "rdm/io/packet_copy.h"
#include "rdm/io/rxq.h"
#include "rdm/io/txq.h"

struct io {
	struct endpoint *endpoint;
	uint32_t mtu;
	unsigned int has_deferred_work; /* the next poll may have more to do than to read CQEs */
	bool is_drained;		/* the poll before this deferred work emptied the CQ */
	struct txq txq;
	struct rxq rxq;
	struct packet_pool pools[PACKET_SIZES];
	struct arena copies;
};

void io_init(struct io *io, struct endpoint *endpoint, bool has_gpus);

/* Opens the queues on the endpoint's QP. If this fails, io_close() is still safe. */
int io_open(struct io *io);
void io_close(struct io *io);

/* The slow part of io_expect_traffic(). */
void io_deepen(struct io *io);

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

/* Gives the endpoint its full receive depth, now that it has a peer or a posted receive. */
static inline void io_expect_traffic(struct io *io)
{
	if (unlikely(!io->rxq.is_deep) && io->rxq.slabs.count)
		io_deepen(io);
}

/* Every call into the endpoint that may have queued a packet ends with this, but for FI_MORE. */
static inline void io_flush(struct io *io)
{
	txq_flush(&io->txq, &io->endpoint->qp);
}

/* Returns NULL if the pool is down to its reserve and cannot grow. */
static ALWAYS_INLINE struct packet *packet_get(struct io *io, enum packet_size size)
{
	struct packet_pool *pool = &io->pools[size];

	if (unlikely(pool->spare_count <= pool->reserve) && packet_pool_grow(pool, size, io_pd(io)))
		return NULL;
	return packet_pool_take(pool);
}

/* The smallest packet that holds @size bytes, which must be no more than the MTU. */
static ALWAYS_INLINE enum packet_size packet_size_for(size_t size)
{
	return likely(size <= SMALL_SIZE) ? PACKET_SMALL : PACKET_MTU;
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
