/* SPDX-License-Identifier: BSD-2-Clause */
/* The receive buffers. The QP has its full depth from the start, and buffers are added on demand.
 */
#ifndef RDM_IO_RXQ_H
#define RDM_IO_RXQ_H

#include "nic/qp.h"
#include "rdm/io/slab.h"

/* A receive buffer. Its index in the receive queue's array is its request id. */
struct rx_buffer {
	struct recv_descriptor descriptor;

	/* These are set only while the buffer's packet is stalled. */
	uint32_t size, source;
	struct rx_buffer *next;
};

struct rxq {
	struct slabs slabs;
	struct rx_buffer *buffers;
	struct rx_buffer *stalled; /* packets that could not be handled for want of memory */
	uint32_t streak;	   /* arrivals since a poll last emptied the CQ */
	uint32_t grow_at;	   /* a streak this long shows that there are too few buffers */
};

int rxq_open(struct rxq *rxq, struct qp *qp, uint32_t mtu);
void rxq_close(struct rxq *rxq, struct pd *pd);

static inline const uint8_t *rx_buffer_bytes(const struct rx_buffer *buffer)
{
	return as_pointer(buffer->descriptor.address);
}

/* Posts a buffer again. The doorbell is left to rxq_refill(), which follows any arrival. */
static ALWAYS_INLINE void rx_buffer_repost(const struct rx_buffer *buffer, struct qp *qp)
{
	qp_add_descriptor(qp, buffer->descriptor);
}

/* Leaves a packet in its buffer, to be handled again later. */
void rxq_stall(struct rxq *rxq, struct rx_buffer *buffer, uint32_t size, uint32_t source);

void rxq_grow(struct rxq *rxq, struct qp *qp);

/* Rings the doorbell for the reposted buffers. @drained says that the last poll emptied the CQ. */
static ALWAYS_INLINE void rxq_refill(struct rxq *rxq, struct qp *qp, bool drained)
{
	if (unlikely(rxq->streak >= rxq->grow_at))
		rxq_grow(rxq, qp);
	if (drained)
		rxq->streak = 0;
	qp_ring_rq(qp, qp->rq.unrung, false);
}

#endif
