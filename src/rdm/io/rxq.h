/* SPDX-License-Identifier: BSD-2-Clause */
/* The receive buffers. The queue has its full depth from the start, and they grow with demand. */
#ifndef RDM_INBOX_H
#define RDM_INBOX_H

#include "rdm/endpoint.h"

int inbox_open(struct rdm *rdm);
void inbox_close(struct rdm *rdm);

static inline const uint8_t *slot_bytes(const struct slot *slot)
{
	return as_pointer(slot->descriptor.address);
}

/* The device hears of the buffer at inbox_refill(), which follows any arrival. */
static ALWAYS_INLINE void inbox_recycle(struct rdm *rdm, const struct slot *slot)
{
	qp_add_descriptor(&rdm->base.qp, slot->descriptor);
}

/* Keeps a packet where it is, to be handled again later. */
void inbox_stall(struct inbox *inbox, struct slot *slot, uint32_t size, uint32_t source);
void inbox_retry_stalled(struct rdm *rdm);

void inbox_grow(struct rdm *rdm);

/* Posts the buffers that are free. @drained: the last poll found all that had arrived. */
static ALWAYS_INLINE void inbox_refill(struct rdm *rdm, bool drained)
{
	struct inbox *inbox = &rdm->inbox;

	if (unlikely(inbox->streak >= inbox->grow_at))
		inbox_grow(rdm);
	if (drained)
		inbox->streak = 0;
	qp_ring_rq(&rdm->base.qp, rdm->base.qp.rq.unrung, false);
}

#endif
