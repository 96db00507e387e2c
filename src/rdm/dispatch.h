/* SPDX-License-Identifier: BSD-2-Clause */
/* From any receive CQE that eager.c does not take, to the code that acts on it. */
#ifndef RDM_DISPATCH_H
#define RDM_DISPATCH_H

#include "rdm/endpoint.h"

/* The callbacks to give peers_init(). */
extern const struct peer_ops dispatch_peer_ops;

/* Handles the CQE of a packet, and posts the packet's buffer again unless it has stalled. */
void dispatch_packet_cqe(struct rdm *rdm, const struct cqe *cqe);

/* Tries again the packets that stalled for want of memory. */
void dispatch_stalled(struct rdm *rdm);

/* Returns the address that a completion gives as the source of an RDMA write. */
fi_addr_t dispatch_find_writer(struct rdm *rdm, const struct cqe *cqe);

static ALWAYS_INLINE void dispatch_write_entry(struct rdm *rdm, const struct cqe *cqe)
{
	struct cq *cq = rdm->base.receive.cq;

	if (likely(cq))
		cq_write(cq,
			 &(struct fi_cq_tagged_entry){ .flags = FI_RMA | FI_REMOTE_WRITE |
								FI_REMOTE_CQ_DATA,
						       .len = cqe_write_length(cqe),
						       .data = cqe_immediate(cqe) },
			 cq_wants_source(cq) ? dispatch_find_writer(rdm, cqe) : FI_ADDR_NOTAVAIL);
}

static __attribute__((noinline, unused)) void dispatch_counted_write(struct rdm *rdm,
								     const struct cqe *cqe)
{
	dispatch_write_entry(rdm, cqe);
	endpoint_count(&rdm->base, FI_REMOTE_WRITE, cqe_write_length(cqe));
}

/* Handles the CQE of an RDMA write with CQ data that has landed here, or has failed to. */
static ALWAYS_INLINE void dispatch_write_cqe(struct rdm *rdm, const struct cqe *cqe)
{
	if (cqe_is_unsolicited(cqe))
		qp_note_unsolicited(&rdm->base.qp);
	else
		rx_buffer_repost(&rdm->io.rxq.buffers[cqe->id], &rdm->base.qp);
	if (unlikely(cqe->status)) {
		endpoint_fail_remote_write(&rdm->base, cqe->status);
		return;
	}
	if (unlikely(rdm->base.has_counters))
		dispatch_counted_write(rdm, cqe);
	else
		dispatch_write_entry(rdm, cqe);
}

#endif
