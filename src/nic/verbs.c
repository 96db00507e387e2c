// SPDX-License-Identifier: BSD-2-Clause
/*
 * The verbs back end, for where the device's rings cannot be used. The data path of qp.h works on
 * rings in ordinary memory, and this file plays the device's part by calling libibverbs.
 */
#include "nic/backend.h"
#include "nic/status.h"

/* A wr_id holds the request id and, above it, its queue's CQE flag. An unsolicited write has 0. */
#define WR_ID(queue_flag, id) ((uint64_t)(queue_flag) << 16 | (id))

#define RECEIVE_BATCH 32

struct verbs_state {
	void (*on_deferred)(struct qp *qp);
	void (*on_poll_error)(struct qp *qp);
	struct efadv_cq *efa_cq; /* NULL if the CQ reports no source GIDs */
	bool was_used; /* libefa now has counts of the rings, which nobody can take over */

	/* Requests that were rung but are not posted. They wait while libibverbs has no room. */
	uint8_t *first_wqe;
	struct recv_descriptor *first_descriptor;
	uint32_t wqes, descriptors;

	/*
	 * A ring with the wr_id of each request that libibverbs rejected, until a poll reports it.
	 */
	uint32_t *rejected;
	uint32_t first_rejected, rejected_count;

	struct cqe cqes[CQE_BATCH + 1]; /* the last one is never valid, so it ends a poll */
};

int verbs_open(struct qp *qp, const struct qp_request *request)
{
	const size_t entry_size =
		qp->inline_size > INLINE_SIZE || qp->inline_write_size ? WIDE_WQE_SIZE : WQE_SIZE;
	const size_t descriptors = (size_t)qp->receives * request->receive_sges;
	struct verbs_state *verbs = calloc(1, sizeof(*verbs));

	if (!verbs)
		return -FI_ENOMEM;
	qp->verbs = verbs;
	verbs->on_deferred = request->on_deferred;
	verbs->on_poll_error = request->on_poll_error;
	verbs->efa_cq = qp->reads_gid ? libefa.cq_from_ibv_cq_ex(qp->objects->cq) : NULL;
	verbs->first_wqe = malloc(qp->sends * entry_size);
	verbs->first_descriptor = malloc(descriptors * sizeof(struct recv_descriptor));
	verbs->rejected = malloc((qp->sends + qp->receives) * sizeof(*verbs->rejected));
	/* libefa itself keeps to the device's limit on a batch. */
	sq_init(&qp->sq, verbs->first_wqe, qp->sends, entry_size, qp->sends);
	rq_init(&qp->rq, verbs->first_descriptor, descriptors);
	cq_ring_init(&qp->cq, verbs->cqes, ARRAY_SIZE(verbs->cqes), NULL);
	return verbs->first_wqe && verbs->first_descriptor && verbs->rejected ? 0 : -FI_ENOMEM;
}

void verbs_close(struct qp *qp)
{
	free(qp->sq.start);
	free(qp->rq.start);
	free(qp->verbs->rejected);
	free(qp->verbs);
}

static bool verbs_has_deferred(const struct verbs_state *verbs)
{
	return verbs->wqes | verbs->descriptors | verbs->rejected_count;
}

static void verbs_note_rejected(struct qp *qp, uint64_t wr_id)
{
	struct verbs_state *verbs = qp->verbs;

	ASSERT(verbs->rejected_count < qp->sends + qp->receives);
	verbs->rejected[(verbs->first_rejected + verbs->rejected_count++) %
			(qp->sends + qp->receives)] = (uint32_t)wr_id;
}

static COLD void verbs_note_post_failure(struct qp *qp, const char *what, int error)
{
	log_sparsely("%s refused a batch of %s: %s", qp->pd->nic->name, what, strerror(error));
	if (qp->verbs->on_deferred)
		qp->verbs->on_deferred(qp);
}

static uint8_t *wqe_after(const struct sq *sq, uint8_t *wqe)
{
	return wqe + sq->entry_size == sq->end ? sq->start : wqe + sq->entry_size;
}

static struct ibv_sge verbs_sge(const struct sge *sge)
{
	return (struct ibv_sge){ .addr = sge->address, .length = sge->length, .lkey = sge->lkey };
}

static void verbs_build_send(struct ibv_qp_ex *builder, const struct wqe *wqe, struct ibv_ah *ah)
{
	const enum opcode opcode = wqe->control & WQE_OPCODE;
	const bool has_immediate = wqe->control & WQE_HAS_IMMEDIATE;
	const struct sge *remote = &wqe->rdma.remote;
	const struct sge *local = opcode == OPCODE_SEND ? wqe->sges : &wqe->rdma.local;

	builder->wr_id = WR_ID(CQE_OF_SQ, wqe->id);
	if (opcode == OPCODE_SEND && has_immediate)
		ibv_wr_send_imm(builder, immediate_swap(wqe->immediate));
	else if (opcode == OPCODE_SEND)
		ibv_wr_send(builder);
	else if (opcode == OPCODE_READ)
		ibv_wr_rdma_read(builder, remote->lkey, remote->address);
	else if (has_immediate)
		ibv_wr_rdma_write_imm(builder, remote->lkey, remote->address,
				      immediate_swap(wqe->immediate));
	else
		ibv_wr_rdma_write(builder, remote->lkey, remote->address);
	/* Inline data starts where the SGEs would. */
	if (wqe->control & WQE_IS_INLINE)
		ibv_wr_set_inline_data(builder, (void *)local, wqe->length);
	else if (wqe->length == 1)
		ibv_wr_set_sge(builder, local->lkey, local->address, local->length);
	else
		ibv_wr_set_sge_list(builder, 2,
				    (struct ibv_sge[]){ verbs_sge(local), verbs_sge(local + 1) });
	ibv_wr_set_ud_addr(builder, ah, wqe->qp, wqe->qkey);
}

/* Posts all of the waiting WQEs or none. Returns 0 or an errno. */
static int verbs_post_wqes(const struct qp *qp)
{
	struct ibv_qp_ex *builder = qp->objects->qp;
	uint8_t *wqe = qp->verbs->first_wqe;

	ibv_wr_start(builder);
	for (uint32_t left = qp->verbs->wqes; left; left--, wqe = wqe_after(&qp->sq, wqe)) {
		struct ibv_ah *ah = ah_by_number(qp->pd, ((const struct wqe *)wqe)->ah);

		if (unlikely(!ah)) {
			ibv_wr_abort(builder);
			return EINVAL;
		}
		verbs_build_send(builder, (const struct wqe *)wqe, ah);
	}
	return ibv_wr_complete(builder);
}

void verbs_post_sends(struct qp *qp, uint32_t wqes)
{
	struct verbs_state *verbs = qp->verbs;
	int error;

	verbs->was_used = true;
	verbs->wqes += wqes;
	ASSERT(verbs->wqes <= qp->sends);
	error = verbs_post_wqes(qp);
	if (unlikely(error)) {
		verbs_note_post_failure(qp, "requests", error);
		if (error == ENOMEM)
			return;
		for (uint8_t *wqe = verbs->first_wqe; verbs->wqes;
		     verbs->wqes--, wqe = wqe_after(&qp->sq, wqe))
			verbs_note_rejected(qp, WR_ID(CQE_OF_SQ, ((const struct wqe *)wqe)->id));
	}
	/* libibverbs has copied the WQEs, so the same few cache lines can be used again. */
	verbs->wqes = 0;
	verbs->first_wqe = qp->sq.next = qp->sq.start;
}

static struct recv_descriptor *descriptor_after(const struct rq *rq,
						struct recv_descriptor *descriptor)
{
	return descriptor + 1 == rq->end ? rq->start : descriptor + 1;
}

/* Chains the first RECEIVE_BATCH waiting receives in @wrs. Returns the end of the chain. */
static struct ibv_recv_wr *verbs_build_receives(const struct qp *qp, struct ibv_recv_wr *wrs,
						struct ibv_sge *sge)
{
	struct recv_descriptor *descriptor = qp->verbs->first_descriptor;
	uint32_t left = qp->verbs->descriptors;
	struct ibv_recv_wr *wr = wrs;

	do {
		bool is_last;

		*wr = (struct ibv_recv_wr){ .wr_id = WR_ID(CQE_OF_RQ, descriptor->id),
					    .next = wr + 1,
					    .sg_list = sge };
		do {
			*sge++ = (struct ibv_sge){ .addr = descriptor->address,
						   .length = descriptor->length,
						   .lkey = descriptor->control & LKEY_MASK };
			is_last = descriptor->control & DESCRIPTOR_LAST;
			descriptor = descriptor_after(&qp->rq, descriptor);
			wr->num_sge++;
			left--;
		} while (!is_last);
	} while (++wr < wrs + RECEIVE_BATCH && left);
	wr[-1].next = NULL;
	return wr;
}

void verbs_post_receives(struct qp *qp, uint32_t descriptors)
{
	struct verbs_state *verbs = qp->verbs;

	verbs->was_used = true;
	verbs->descriptors += descriptors;
	while (verbs->descriptors) {
		struct ibv_sge sges[RECEIVE_BATCH * MAX_RECEIVE_SGES];
		struct ibv_recv_wr wrs[RECEIVE_BATCH], *bad = wrs;
		const struct ibv_recv_wr *done = verbs_build_receives(qp, wrs, sges);
		const int error = ibv_post_recv(&qp->objects->qp->qp_base, wrs, &bad);
		size_t taken;

		if (unlikely(error)) {
			verbs_note_post_failure(qp, "receives", error);
			if (error != ENOMEM)
				verbs_note_rejected(qp, bad++->wr_id);
			done = bad;
		}
		taken = done == wrs ? 0 : (size_t)(done[-1].sg_list - sges + done[-1].num_sge);
		verbs->descriptors -= (uint32_t)taken;
		while (taken--)
			verbs->first_descriptor =
				descriptor_after(&qp->rq, verbs->first_descriptor);
		if (unlikely(error == ENOMEM))
			return;
	}
	verbs->first_descriptor = qp->rq.next = qp->rq.start;
}

static void verbs_read_receive_cqe(const struct verbs_state *verbs, struct ibv_cq_ex *cq,
				   struct cqe *cqe)
{
	const uint32_t length = ibv_wc_read_byte_len(cq);
	const uint16_t ah = (uint16_t)ibv_wc_read_slid(cq);
	union ibv_gid gid;

	cqe->length = (uint16_t)length;
	cqe->source = source_of(ah, (uint16_t)ibv_wc_read_src_qp(cq));
	if (ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM) {
		cqe->flags |= CQE_HAS_IMMEDIATE;
		cqe->immediate = immediate_swap(ibv_wc_read_imm_data(cq));
	}
	if (cqe_is_unsolicited(cqe) || ibv_wc_read_opcode(cq) == IBV_WC_RECV_RDMA_WITH_IMM) {
		cqe->flags |= CQE_OF_WRITE;
		cqe->length_high = (uint16_t)(length >> 16);
	} else if (ah == UNKNOWN_AH && verbs->efa_cq) {
		if (verbs->efa_cq->wc_read_sgid(verbs->efa_cq, &gid))
			memset(&gid, 0, sizeof(gid));
		memcpy(cqe->gid, gid.raw, sizeof(cqe->gid));
	}
}

static void cqe_init(struct cqe *cqe, uint64_t wr_id, uint32_t status)
{
	cqe->id = (uint16_t)wr_id;
	cqe->status = (uint8_t)smaller(status, UINT8_MAX);
	cqe->flags = (uint8_t)(CQE_PHASE | (wr_id ? wr_id >> 16 : CQE_OF_RQ | CQE_UNSOLICITED));
}

/* Polls into the CQEs from *@next up to @end, and advances *@next. Returns 0 or an errno. */
static int verbs_read_cqes(const struct qp *qp, struct cqe **next, const struct cqe *end)
{
	struct ibv_cq_ex *cq = qp->objects->cq;
	int error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });

	if (error)
		return error == ENOENT ? 0 : error;
	do {
		const uint32_t status = cq->status ? ibv_wc_read_vendor_err(cq) : STATUS_OK;
		struct cqe *cqe = (*next)++;

		/* A completion that verbs calls an error stays one, even without a vendor error. */
		cqe_init(cqe, cq->wr_id, cq->status && !status ? STATUS_INTERNAL : status);
		if (cqe_is_arrival(cqe))
			verbs_read_receive_cqe(qp->verbs, cq, cqe);
	} while (*next != end && !ibv_next_poll(cq));
	ibv_end_poll(cq);
	return 0;
}

/* Posts the requests for which libibverbs had no room, and makes CQEs for those it rejected. */
static COLD struct cqe *verbs_run_deferred(struct qp *qp, struct cqe *next, const struct cqe *end)
{
	struct verbs_state *verbs = qp->verbs;

	if (verbs->descriptors)
		qp_ring_rq(qp, qp->rq.unrung, false);
	if (verbs->wqes)
		qp_ring_sq(qp, qp->sq.unrung, false);
	for (; verbs->rejected_count && next != end; verbs->rejected_count--) {
		cqe_init(next++, verbs->rejected[verbs->first_rejected], STATUS_NOT_POSTED);
		verbs->first_rejected = (verbs->first_rejected + 1) % (qp->sends + qp->receives);
	}
	return next;
}

int verbs_poll(struct qp *qp)
{
	struct verbs_state *verbs = qp->verbs;
	struct cqe *next = verbs->cqes;
	int error;

	/* Rejected requests get half of a poll at most, so that they cannot starve real CQEs. */
	if (unlikely(verbs_has_deferred(verbs)))
		next = verbs_run_deferred(qp, next, verbs->cqes + CQE_BATCH / 2);
	error = verbs_read_cqes(qp, &next, verbs->cqes + CQE_BATCH);
	verbs->was_used |= next != verbs->cqes;
	next->flags = 0;
	qp->cq.next = verbs->cqes;
	qp->cq.countdown = 1;
	if (unlikely(error)) {
		log_sparsely("%s cannot poll a completion queue: %s", qp->pd->nic->name,
			     strerror(error));
		if (verbs->on_poll_error)
			verbs->on_poll_error(qp);
	}
	return next != verbs->cqes ? 1 : -error;
}

bool qp_has_deferred(const struct qp *qp)
{
	return qp->verbs && verbs_has_deferred(qp->verbs);
}

bool verbs_was_used(const struct qp *qp)
{
	return qp->verbs->was_used || qp_has_unrung(qp);
}
