// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/qp.h"

#include "device/doorbells.h"
#include "device/watcher.h"
#include "fake_ibv/cq.h"
#include "intercept/fabric.h"

#include <stdlib.h>

static uint64_t supported_operations(const struct sim_profile *profile, bool datagram)
{
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (!datagram && profile->rdma_read)
		operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (!datagram && profile->rdma_write)
		operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return operations;
}

static bool qp_attr_is_supported(const struct sim_profile *profile,
				 const struct ibv_qp_init_attr_ex *attr,
				 const struct efa_qp_attr *efa_attr)
{
	const bool datagram = attr->qp_type == IBV_QPT_UD;
	const unsigned int flags = (profile->unsolicited_write ? EFA_QP_UNSOLICITED_WRITE : 0) |
				   (profile->rdma_write ? EFA_QP_INLINE_WRITE : 0);

	if (!datagram &&
	    (attr->qp_type != IBV_QPT_DRIVER || efa_attr->driver_type != EFA_DRIVER_QP_SRD))
		return false;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS &&
	    attr->send_ops_flags & ~supported_operations(profile, datagram))
		return false;
	return !(attr->comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) &&
	       !(efa_attr->flags & ~flags) && !(efa_attr->wr_flags & ~EFA_WR_HINTS);
}

/* The receive queue's limit is in descriptors, and a receive takes one for each SGE. */
static bool qp_attr_is_valid(const struct sim_profile *profile,
			     const struct ibv_qp_init_attr_ex *attr, uint32_t wqe_size)
{
	const struct ibv_qp_cap *cap = &attr->cap;

	if (!cap->max_recv_sge)
		efasim_say(
			"a queue pair needs a max_recv_sge of 1 or more; 0 crashes the real libefa");
	return attr->comp_mask & IBV_QP_INIT_ATTR_PD && attr->pd && attr->send_cq &&
	       attr->recv_cq && !attr->srq && cap->max_recv_sge &&
	       cap->max_send_wr <= deepest_send_queue(profile, wqe_size) &&
	       cap->max_recv_wr <= profile->receive_queue / cap->max_recv_sge;
}

static bool allocate_table(struct request_table *table, uint32_t depth)
{
	table->depth = depth;
	table->mask = next_power_of_two(depth) - 1;
	table->wr_ids = calloc(table->mask + 1, sizeof(*table->wr_ids));
	table->free = calloc(table->mask + 1, sizeof(*table->free));
	return table->wr_ids && table->free;
}

static struct standin_qp_number *number_of(const struct standin_qp *qp)
{
	return &context_of(qp->verbs.qp_base.context)->qps[qp->verbs.qp_base.qp_num];
}

/*
 * Forgets all requests in flight, so that their CQEs are refused. Unless the QP @lives, all later
 * CQEs are refused too.
 */
static void start_generation(struct standin_qp *qp, bool lives)
{
	struct request_table *tables[] = { &qp->sends, &qp->receives };
	struct standin_cq *send_cq = cq_of(qp->verbs.qp_base.send_cq);
	struct standin_cq *receive_cq = cq_of(qp->verbs.qp_base.recv_cq);
	struct standin_cq *first = send_cq < receive_cq ? send_cq : receive_cq;
	struct standin_cq *second = send_cq < receive_cq ? receive_cq : send_cq;
	struct standin_qp_number *number = number_of(qp);

	sim_lock(&first->lock.lock);
	if (second != first)
		sim_lock(&second->lock.lock);
	number->qp = lives ? qp : NULL;
	number->generation += lives;
	for (size_t i = 0; lives && i < ARRAY_SIZE(tables); i++) {
		struct request_table *table = tables[i];

		table->generation = (uint16_t)(number->generation * (table->mask + 1));
		table->taken = table->returned = 0;
		for (uint32_t index = 0; index < table->depth; index++)
			table->free[index] = (uint16_t)index;
	}
	sim_unlock(&second->lock.lock);
	if (second != first)
		sim_unlock(&first->lock.lock);
}

static void standin_qp_free(struct standin_qp *qp)
{
	free(qp->batch);
	free(qp->sends.wr_ids);
	free(qp->sends.free);
	free(qp->receives.wr_ids);
	free(qp->receives.free);
	free(qp);
}

static bool shares_thread_domain(const struct ibv_pd *pd, const struct ibv_cq *cq)
{
	return pd_of(pd)->td && cq_of(cq)->parent_domain == pd;
}

static void qp_describe(struct standin_qp *qp, struct ibv_context *context,
			const struct ibv_qp_init_attr_ex *attr)
{
	qp->verbs.qp_base = (struct ibv_qp){
		.context = context,
		.qp_context = attr->qp_context,
		.pd = attr->pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.handle = qp->qp->number,
		.qp_num = qp->qp->number,
		.qp_type = attr->qp_type,
	};
	qp->signal_all = attr->sq_sig_all;
	qp->cap = attr->cap;
	qp->cap.max_send_wr = qp->sends.depth;
	qp->cap.max_recv_wr = qp->receives.depth;
	qp->extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (qp->extended)
		qp_set_builders(qp, attr->send_ops_flags);
	if (shares_thread_domain(attr->pd, attr->send_cq))
		qp->send_lock.elided_for = "a send queue";
	if (shares_thread_domain(attr->pd, attr->recv_cq))
		qp->receive_lock.elided_for = "a receive queue";
}

static struct sim_qp_request request_for(const struct sim_profile *profile,
					 const struct ibv_qp_init_attr_ex *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;
	const uint32_t descriptors = next_power_of_two(cap->max_recv_wr * cap->max_recv_sge);

	return (struct sim_qp_request){
		.pd = pd_of(attr->pd)->pd,
		.send_cq = cq_of(attr->send_cq)->cq,
		.receive_cq = cq_of(attr->recv_cq)->cq,
		.datagram = attr->qp_type == IBV_QPT_UD,
		.send_depth = next_power_of_two(
			(uint32_t)larger(cap->max_send_wr, profile->min_send_queue)),
		.descriptors = descriptors,
		.receive_depth = descriptors / cap->max_recv_sge,
		.send_sges = cap->max_send_sge,
		.receive_sges = cap->max_recv_sge,
		.inline_size = cap->max_inline_data,
	};
}

struct ibv_qp *efasim_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				const struct efa_qp_attr *efa_attr, const char *call)
{
	const struct sim_profile *profile = context_of(context)->profile;
	const bool writes_inline = efa_attr->flags & EFA_QP_INLINE_WRITE;
	const uint32_t wqe_size = wqe_size_for(attr->cap.max_inline_data, writes_inline);
	struct sim_qp_request request;
	struct standin_qp *qp;

	if (injected(context, call))
		return NULL;
	if (!qp_attr_is_supported(profile, attr, efa_attr))
		return fail_with(EOPNOTSUPP);
	if (!qp_attr_is_valid(profile, attr, wqe_size))
		return fail_with(EINVAL);
	request = request_for(profile, attr);
	request.wqe_size = wqe_size;
	request.unsolicited_write = efa_attr->flags & EFA_QP_UNSOLICITED_WRITE;
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	qp->writes_inline = writes_inline;
	qp->batch = calloc(request.send_depth, sizeof(*qp->batch));
	if (qp->batch && allocate_table(&qp->sends, request.send_depth) &&
	    allocate_table(&qp->receives, request.receive_depth))
		qp->qp = sim_qp_create(&request, call);
	if (!qp->qp) {
		standin_qp_free(qp);
		return NULL;
	}
	qp_describe(qp, context, attr);
	start_generation(qp, true);
	pd_hold(attr->pd);
	attr->cap = qp->cap;
	return &qp->verbs.qp_base;
}

struct ibv_qp *qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	if (attr->qp_type != IBV_QPT_UD)
		return fail_with(EOPNOTSUPP);
	return efasim_create_qp(context, attr, &(struct efa_qp_attr){ 0 }, "ibv_create_qp_ex");
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (attr->qp_type != IBV_QPT_UD)
		return fail_with(EOPNOTSUPP);
	return efasim_create_plain_qp(pd, attr, &(struct efa_qp_attr){ 0 }, __func__);
}

struct ibv_qp *efasim_create_plain_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				      const struct efa_qp_attr *efa_attr, const char *call)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = efasim_create_qp(pd->context, &extended, efa_attr, call);

	attr->cap = extended.cap;
	return qp;
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct standin_qp *qp = qp_of(verbs);
	const int error = injected(verbs->context, __func__);

	if (error)
		return error;
	start_generation(qp, false);
	if (sim_qp_destroy(qp->qp))
		number_of(qp)->inherits = true;
	pd_drop(verbs->pd);
	standin_qp_free(qp);
	return 0;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *verbs)
{
	return qp_of(verbs)->extended ? &qp_of(verbs)->verbs : NULL;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
	const struct sim_qp_attributes wanted = { (enum sim_qp_state)attr->qp_state,
						  attr->qkey,
						  attr->sq_psn,
						  attr->pkey_index,
						  attr->port_num,
						  attr->rnr_retry };
	int error = injected(verbs->context, __func__);

	if (!error)
		error = sim_qp_modify(qp_of(verbs)->qp, &wanted, (unsigned int)mask);
	if (error)
		return errno = error;
	if (mask & IBV_QP_STATE)
		verbs->state = attr->qp_state;
	if (mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET)
		start_generation(qp_of(verbs), true);
	return 0;
}

int ibv_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init_attr)
{
	const struct standin_qp *qp = qp_of(verbs);
	int error = injected(verbs->context, __func__);
	struct sim_qp_attributes now;

	if (!error)
		error = sim_qp_query(qp->qp, &now, (unsigned int)mask);
	if (error)
		return error;
	*attr = (struct ibv_qp_attr){
		.qp_state = (enum ibv_qp_state)now.state,
		.cur_qp_state = (enum ibv_qp_state)now.state,
		.qkey = now.qkey,
		.sq_psn = now.sq_psn,
		.cap = qp->cap,
		.port_num = now.port,
		.rnr_retry = now.rnr_retry,
	};
	*init_attr =
		(struct ibv_qp_init_attr){ verbs->qp_context, verbs->send_cq, verbs->recv_cq, NULL,
					   qp->cap,	      verbs->qp_type, qp->signal_all };
	return 0;
}

/* Without the flag the question is about whole messages, which are never in order. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode operation, uint32_t flags)
{
#if !defined(__x86_64__) && !defined(__i386__)
	/* libibverbs vouches for no other CPU. */
	if (!(flags & VERBS_ORDER_OF_DEVICE))
		return 0;
#endif
	if ((flags & ~VERBS_ORDER_OF_DEVICE) != VERBS_ORDER_AS_BITS ||
	    !context_of(qp->context)->profile->ordered_128)
		return 0;
	sim_promise_order();
	return VERBS_ORDER_128_BYTES;
}

/* A device with a least depth cannot take one doorbell for its whole ring. */
static uint32_t largest_batch(const struct sim_qp *qp)
{
	const struct sim_profile *profile = qp->device->profile;
	const uint64_t batch = profile->send_batch ?
				       profile->send_batch * EFA_WQE_SIZE / qp->made.wqe_size :
				       UINT16_MAX;

	return (uint32_t)(profile->min_send_queue ? smaller(batch, qp->made.send_depth - 1) :
						    batch);
}

int efasim_expose_qp(const struct ibv_qp *verbs, const void *caller, struct efa_wq_attr *send,
		     struct efa_wq_attr *receive)
{
	struct sim_qp *qp = qp_of(verbs)->qp;
	int error = injected(verbs->context, "efadv_query_qp_wqs");

	if (!error)
		error = sim_device_inherited(qp->device) ?
				EACCES :
				sim_check_ring_caller(qp->made.send_cq, caller);
	if (error)
		return error;
	sim_qp_expose(qp);
	*send = (struct efa_wq_attr){ .entries = qp->rings.memory.bytes,
				      .entry_size = qp->made.wqe_size,
				      .depth = qp->made.send_depth,
				      .doorbell = &sim_qp_doorbells(qp)->send,
				      .max_batch = largest_batch(qp) };
	*receive =
		(struct efa_wq_attr){ .entries = qp->rings.memory.bytes + qp->rings.receive_offset,
				      .entry_size = sizeof(struct efa_descriptor),
				      .depth = qp->made.descriptors,
				      .doorbell = &sim_qp_doorbells(qp)->receive,
				      .max_batch = qp->made.descriptors };
	return 0;
}
