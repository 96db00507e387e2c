/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The receive buffers. An endpoint starts with a few, and gets its full depth as soon as anything
 * may be sent to it in earnest: it must then take that many packets without being polled.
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
	bool is_deep; /* rxq_deepen() has run */

	/* The packets that could not be handled for want of memory, oldest first. */
	struct rx_buffer *stalled, **stalled_end;
	struct rx_buffer **next_retry;
	uint32_t stalled_count;
};

int rxq_open(struct rxq *rxq, struct qp *qp, uint32_t mtu);
void rxq_close(struct rxq *rxq, struct pd *pd);

/* Fills the QP's receive queue, or as much of it as the memlock limit leaves room for. */
void rxq_deepen(struct rxq *rxq, struct qp *qp);

static inline const uint8_t *rx_buffer_bytes(const struct rx_buffer *buffer)
{
	return as_pointer(buffer->descriptor.address);
}

/* Posts a buffer again. The doorbell is left to the end of the poll. */
static ALWAYS_INLINE void rx_buffer_repost(const struct rx_buffer *buffer, struct qp *qp)
{
	qp_add_descriptor(qp, buffer->descriptor);
}

/* Leaves a packet in its buffer, to be handled again later. */
void rxq_stall(struct rxq *rxq, struct rx_buffer *buffer, uint32_t size, uint32_t source);

/*
 * Offers the oldest stalled packets and a few others to @handle, and posts again the buffers of
 * those that it takes. The cost does not depend on how many stay.
 */
void rxq_retry_stalled(struct rxq *rxq, struct qp *qp,
		       bool (*handle)(struct qp *qp, const struct rx_buffer *buffer));

#endif
