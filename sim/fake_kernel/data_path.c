// SPDX-License-Identifier: BSD-2-Clause
#include "fake_kernel/data_path.h"

#include "device/rings.h"

/* These are libefa's own operations, which are the same for every context. */
static struct ibv_context_ops real;

static struct kernel_cq *cq_of(const struct ibv_cq *verbs)
{
	return &object_at(verbs->handle)->cq;
}

static struct kernel_qp *qp_of(const struct ibv_qp *verbs)
{
	return &object_at(verbs->handle)->qp;
}

static void queue_enter(struct unlocked_queue *queue, const char *call)
{
	if (queue->name)
		sim_guard_enter(&queue->guard, queue->name, call);
}

static void queue_leave(struct unlocked_queue *queue)
{
	if (queue->name)
		sim_guard_leave(&queue->guard);
}

/* A fault takes each request of a list for one call, so they are posted one at a time then. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_POST(name, type, queue, call)                                                  \
	static int name(struct ibv_qp *verbs, type *wr, type **bad)                           \
	{                                                                                     \
		struct kernel_qp *qp = qp_of(verbs);                                          \
		int error = 0;                                                                \
                                                                                              \
		sim_qp_note_verbs(qp->qp);                                                    \
		queue_enter(&qp->queue, call);                                                \
		for (; wr && !error && sim_faults_set(1U << SIM_FAULT_FAIL); wr = wr->next) { \
			type one = *wr;                                                       \
                                                                                              \
			one.next = NULL;                                                      \
			error = injected(verbs->context, call);                               \
			if (error || (error = real.name(verbs, &one, bad)))                   \
				*bad = wr;                                                    \
		}                                                                             \
		if (wr && !error)                                                             \
			error = real.name(verbs, wr, bad);                                    \
		queue_leave(&qp->queue);                                                      \
		sim_after_post(call);                                                         \
		return error;                                                                 \
	}

DEFINE_POST(post_send, struct ibv_send_wr, sends, "ibv_post_send")
DEFINE_POST(post_recv, struct ibv_recv_wr, receives, "ibv_post_recv")
// NOLINTEND(bugprone-macro-parentheses)

static void start_batch(struct ibv_qp_ex *verbs)
{
	struct kernel_qp *qp = qp_of(&verbs->qp_base);

	sim_qp_note_verbs(qp->qp);
	queue_enter(&qp->sends, "ibv_wr_start");
	qp->wr_start(verbs);
}

static void abort_batch(struct ibv_qp_ex *verbs)
{
	struct kernel_qp *qp = qp_of(&verbs->qp_base);

	qp->wr_abort(verbs);
	queue_leave(&qp->sends);
}

static int complete_batch(struct ibv_qp_ex *verbs)
{
	struct kernel_qp *qp = qp_of(&verbs->qp_base);
	int error = injected(verbs->qp_base.context, "ibv_wr_complete");

	if (error)
		qp->wr_abort(verbs);
	else
		error = qp->wr_complete(verbs);
	queue_leave(&qp->sends);
	sim_after_post("ibv_wr_complete");
	return error;
}

/* The library leaves the doorbell alone after some polls, so the entries are counted here too. */
static void note_consumed(struct kernel_cq *cq, int count)
{
	uint32_t known = atomic_fetch_add(&cq->consumed, (uint32_t)count) + (uint32_t)count;
	const uint32_t latest = sim_cq_consumed(cq->cq, known);

	atomic_compare_exchange_strong(&cq->consumed, &known, latest);
}

static void end_polling(struct kernel_cq *cq, int count, bool found)
{
	if (count)
		note_consumed(cq, count);
	queue_leave(&cq->queue);
	sim_after_verbs_poll(found);
}

static int poll_cq(struct ibv_cq *verbs, int room, struct ibv_wc *entries)
{
	struct kernel_cq *cq = cq_of(verbs);
	int count = -injected(verbs->context, "ibv_poll_cq");

	if (count)
		return count;
	sim_before_poll(cq->cq, "ibv_poll_cq");
	queue_enter(&cq->queue, "ibv_poll_cq");
	count = real.poll_cq(verbs, room, entries);
	end_polling(cq, count < 0 ? 1 : count,
		    count > 0 && entries[count - 1].vendor_err != EFA_REMOTE_RNR);
	return count;
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	struct kernel_cq *cq = cq_of(ibv_cq_ex_to_cq(verbs));
	int error = injected(verbs->context, "ibv_start_poll");

	if (error)
		return error;
	sim_before_poll(cq->cq, "ibv_start_poll");
	queue_enter(&cq->queue, "ibv_start_poll");
	error = cq->start_poll(verbs, attr);
	if (error)
		end_polling(cq, error != ENOENT && !attr->comp_mask, false);
	else
		cq->batch = 1;
	return error;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	struct kernel_cq *cq = cq_of(ibv_cq_ex_to_cq(verbs));
	const int error = cq->next_poll(verbs);

	cq->batch += error != ENOENT;
	return error;
}

static void end_poll(struct ibv_cq_ex *verbs)
{
	struct kernel_cq *cq = cq_of(ibv_cq_ex_to_cq(verbs));
	const bool found = verbs->status != IBV_WC_RNR_RETRY_EXC_ERR;
	const int count = cq->batch;

	cq->end_poll(verbs);
	end_polling(cq, count, found);
}

static int arm_cq(struct ibv_cq *verbs, int solicited_only)
{
	int error = injected(verbs->context, "ibv_req_notify_cq");

	if (!error)
		error = real.req_notify_cq(verbs, solicited_only);
	if (!error)
		sim_cq_arm(cq_of(verbs)->cq);
	return error;
}

void wrap_data_path(struct ibv_context *context)
{
	engine_lock();
	if (!real.poll_cq)
		real = context->ops;
	if (context->ops.poll_cq != poll_cq) {
		context->ops.post_send = post_send;
		context->ops.post_recv = post_recv;
		context->ops.poll_cq = poll_cq;
		context->ops.req_notify_cq = arm_cq;
	}
	engine_unlock();
}

/* Each of libefa's CQs is an extended one. */
void wrap_cq(struct ibv_cq *verbs)
{
	struct ibv_cq_ex *extended = (struct ibv_cq_ex *)verbs;
	struct kernel_cq *cq = cq_of(verbs);

	wrap_data_path(verbs->context);
	engine_lock();
	if (!cq->start_poll && extended->start_poll) {
		cq->start_poll = extended->start_poll;
		cq->next_poll = extended->next_poll;
		extended->next_poll = next_poll;
		cq->end_poll = extended->end_poll;
		extended->start_poll = start_poll;
		extended->end_poll = end_poll;
	}
	engine_unlock();
}

/* The operations of a QP that is not extended are there too, and are null. */
void wrap_qp(struct kernel_qp *qp)
{
	struct ibv_qp_ex *extended = OWNER_OF(qp->verbs, struct ibv_qp_ex, qp_base);

	if (qp->is_wrapped)
		return;
	qp->is_wrapped = true;
	wrap_cq(qp->verbs->send_cq);
	wrap_cq(qp->verbs->recv_cq);
	if (cq_of(qp->verbs->send_cq)->threaded_parent == qp->verbs->pd)
		qp->sends.name = "a send queue";
	if (cq_of(qp->verbs->recv_cq)->threaded_parent == qp->verbs->pd)
		qp->receives.name = "a receive queue";
	if (!extended->wr_complete)
		return;
	qp->wr_start = extended->wr_start;
	qp->wr_complete = extended->wr_complete;
	qp->wr_abort = extended->wr_abort;
	extended->wr_start = start_batch;
	extended->wr_complete = complete_batch;
	extended->wr_abort = abort_batch;
}
