// SPDX-License-Identifier: BSD-2-Clause
/* The rings back end: the data path of qp.h works on the device's own rings and doorbells. */
#include "nic/backend.h"

#define EMPTY_POLLS_PER_LAP_CHECK 64

bool rings_exist(const struct nic *nic)
{
	/*
	 * The first generation of NICs splits a CQ into sub-CQs, of which libefa exposes only one.
	 */
	return HAS_DEVICE_BARRIERS && nic->part != FIRST_GENERATION_PART && libefa.query_cq &&
	       libefa.query_qp_wqs;
}

bool rings_open_work_queues(struct qp *qp)
{
	const bool needs_wide = qp->inline_size > INLINE_SIZE || qp->inline_write_size;
	struct efadv_wq_attr sq = { 0 }, rq = { 0 };

	if (libefa.query_qp_wqs(&qp->objects->qp->qp_base, &sq, &rq, sizeof(sq)) ||
	    (sq.entry_size != WIDE_WQE_SIZE && (sq.entry_size != WQE_SIZE || needs_wide)) ||
	    rq.entry_size != sizeof(struct recv_descriptor))
		return false;
	sq_init(&qp->sq, sq.buffer, sq.num_entries, sq.entry_size, sq.max_batch);
	qp->sq.doorbell = sq.doorbell;
	rq_init(&qp->rq, rq.buffer, rq.num_entries);
	qp->rq.doorbell = rq.doorbell;
	return true;
}

static bool query_cq(struct ibv_cq_ex *cq, struct efadv_cq_attr *attr)
{
	return !libefa.query_cq(ibv_cq_ex_to_cq(cq), attr, sizeof(*attr)) &&
	       attr->entry_size == sizeof(struct cqe);
}

bool rings_open_cq(struct cq_ring *ring, struct ibv_cq_ex *cq)
{
	struct efadv_cq_attr attr = { 0 };

	if (!query_cq(cq, &attr))
		return false;
	if (attr.buffer)
		cq_ring_init(ring, attr.buffer, attr.num_entries, attr.doorbell);
	return true;
}

bool rings_open(struct qp *qp)
{
	struct efadv_cq_attr cq = { 0 };

	/* A CQ is armed through its doorbell, which rdma-core 59 does not give out. */
	if (!rings_exist(qp->pd->nic) || !query_cq(qp->objects->cq, &cq) ||
	    (qp->can_wait && !cq.doorbell) || !rings_open_work_queues(qp))
		return false;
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
 * A device with no CQ doorbell overwrites CQEs that have not been read. The next CQE then has the
 * following lap's phase, and the CQ would look empty until the device had gone round again.
 */
bool rings_skip_overrun(struct cq_ring *cq)
{
	bool has_skipped = false;

	if (likely(!last_cqe_was_overwritten(cq)))
		return false;
	barrier_after_phase();
	for (ptrdiff_t left = cq->end - cq->start; left && !cq_ring_has_next(cq); left--) {
		cq_ring_pass(cq, cq->next);
		cq_ring_count(cq, 1);
		has_skipped = true;
	}
	return has_skipped;
}

int rings_poll_slow(struct qp *qp)
{
	qp->cq.countdown = EMPTY_POLLS_PER_LAP_CHECK;
	if (likely(!rings_skip_overrun(&qp->cq)))
		return 0;
	qp->was_lapped = true;
	qp->overrun_threshold = 0;
	return cq_ring_has_next(&qp->cq);
}
