// SPDX-License-Identifier: BSD-2-Clause
/* The rings back end: the data path of qp.h works on the device's own rings and doorbells. */
#include "base/params.h"
#include "nic/backend.h"

#define EMPTY_POLLS_PER_LAP_CHECK 64

static bool may_use_rings(const struct nic *nic)
{
	/*
	 * The first generation of NICs splits a CQ into sub-CQs, of which libefa exposes only one.
	 */
	return HAS_DEVICE_BARRIERS && params.use_data_path_direct &&
	       nic->part != FIRST_GENERATION_PART && libefa.query_cq && libefa.query_qp_wqs;
}

static bool layouts_are_known(const struct qp *qp, const struct efadv_wq_attr *sq,
			      const struct efadv_wq_attr *rq, const struct efadv_cq_attr *cq)
{
	const bool needs_wide = qp->inline_size > INLINE_SIZE || qp->inline_write_size;

	return (sq->entry_size == WIDE_WQE_SIZE || (sq->entry_size == WQE_SIZE && !needs_wide)) &&
	       rq->entry_size == sizeof(struct recv_descriptor) &&
	       cq->entry_size == sizeof(struct cqe);
}

bool rings_open(struct qp *qp)
{
	struct efadv_wq_attr sq = { 0 }, rq = { 0 };
	struct efadv_cq_attr cq = { 0 };

	if (!may_use_rings(qp->pd->nic) ||
	    libefa.query_cq(ibv_cq_ex_to_cq(qp->objects->cq), &cq, sizeof(cq)) ||
	    libefa.query_qp_wqs(&qp->objects->qp->qp_base, &sq, &rq, sizeof(sq)) ||
	    !layouts_are_known(qp, &sq, &rq, &cq))
		return false;
	/* A CQ is armed through its doorbell, which rdma-core 59 does not give out. */
	if (qp->can_wait && !cq.doorbell)
		return false;
	sq_init(&qp->sq, sq.buffer, sq.num_entries, sq.entry_size, sq.max_batch);
	qp->sq.doorbell = sq.doorbell;
	rq_init(&qp->rq, rq.buffer, rq.num_entries);
	qp->rq.doorbell = rq.doorbell;
	cq_ring_init(&qp->cq, cq.buffer, cq.num_entries, cq.doorbell);
	return true;
}

void rings_arm(struct qp *qp, unsigned int events_taken)
{
	struct cq_ring *cq = &qp->cq;

	cq->consumed =
		(cq->consumed + (events_taken << CQ_DOORBELL_EVENTS_SHIFT)) & ~CQ_DOORBELL_ARM;
	doorbell_write(cq->doorbell, cq->consumed | CQ_DOORBELL_ARM);
	/* The caller polls next, and that load must not pass the store that arms the CQ. */
	atomic_thread_fence(memory_order_seq_cst);
	cq->countdown = 1;
}

/* Whether the device has written a whole lap ahead, which flips the phase of the last CQE read. */
static bool last_cqe_was_overwritten(const struct cq_ring *cq)
{
	const bool wraps = cq->next == cq->start;
	const struct cqe *last = (wraps ? cq->end : cq->next) - 1;

	return (cqe_load_flags(last) ^ cq->phase ^ wraps) & CQE_PHASE;
}

/*
 * Checks for an overrun. A device with no CQ doorbell overwrites CQEs that have not been read. The
 * next CQE then has the following lap's phase, and the CQ would look empty until the device had
 * gone round again. So this skips to the oldest CQE that is left.
 */
int rings_poll_slow(struct qp *qp)
{
	struct cq_ring *cq = &qp->cq;

	cq->countdown = EMPTY_POLLS_PER_LAP_CHECK;
	if (likely(!last_cqe_was_overwritten(cq)))
		return 0;
	barrier_after_phase();
	for (uint32_t left = qp->entries; left && !cq_ring_has_next(cq); left--) {
		cq_ring_pass(cq, cq->next);
		cq_ring_count(cq, 1);
		qp->was_lapped = true;
		qp->overrun_threshold = 0;
	}
	return cq_ring_has_next(cq);
}
