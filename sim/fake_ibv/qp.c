// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/qp.h"

#include "fake_ibv/hw_counters.h"
#include "core/cluster.h"
#include "fake_ibv/cq.h"

#include <stdlib.h>
#include <unistd.h>

#define PRIVILEGED_QKEY 0x80000000

static uint64_t supported_operations(const struct sim_profile *profile, bool datagram)
{
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (!datagram && profile->rdma_read)
		operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (!datagram && profile->rdma_write)
		operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return operations;
}

static bool is_supported(const struct sim_profile *profile, const struct ibv_qp_init_attr_ex *attr,
			 const struct efa_qp_attr *efa_attr)
{
	const bool datagram = attr->qp_type == IBV_QPT_UD;
	const unsigned int flags = profile->unsolicited_write ? EFA_QP_UNSOLICITED_WRITE : 0;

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
static bool is_valid(const struct sim_profile *profile, const struct ibv_qp_init_attr_ex *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;

	return attr->comp_mask & IBV_QP_INIT_ATTR_PD && attr->pd && attr->send_cq &&
	       attr->recv_cq && !attr->srq && cap->max_send_sge <= profile->send_sges &&
	       cap->max_recv_sge <= profile->receive_sges &&
	       cap->max_send_wr <= profile->send_queue &&
	       cap->max_recv_wr * larger(cap->max_recv_sge, 1) <= profile->receive_queue &&
	       cap->max_inline_data <= profile->inline_size;
}

static int allocate_queues(struct sim_qp *qp)
{
	const uint32_t sges = (uint32_t)larger(qp->cap.max_recv_sge, 1);
	struct sim_receive_queue *receive = &qp->receive;
	struct sim_send_queue *send = &qp->send;

	send->depth = next_power_of_two(qp->cap.max_send_wr);
	send->batch = calloc(send->depth, sizeof(*send->batch));
	send->sent = calloc(send->depth, sizeof(*send->sent));
	send->links.own_nic = qp->context->nic_id;
	schedule_init(qp);
	hw_counters_init(qp);

	receive->depth = next_power_of_two(qp->cap.max_recv_wr * sges) / sges;
	receive->mask = next_power_of_two(receive->depth) - 1;
	receive->stride = sizeof(struct sim_receive) + sges * sizeof(struct ibv_sge);
	receive->entries = calloc(receive->mask + 1, receive->stride);

	qp->cap.max_send_wr = send->depth;
	qp->cap.max_recv_wr = receive->depth;
	return send->batch && send->sent && receive->entries ? 0 : ENOMEM;
}

static int publish(struct sim_qp *qp, bool unsolicited_write)
{
	const int number = context_claim(qp->context, SIM_QP);
	struct sim_queue_state *shown;
	uint32_t serial;

	if (number < 0)
		return -number;
	qp->nic = context_nic(qp->context);
	qp->number = (uint16_t)number;
	qp->verbs.qp_base.qp_num = qp->verbs.qp_base.handle = qp->number;
	qp->slot = nic_table(qp->nic, SIM_QP) + number;
	qp->slot->pd = qp->pd;
	qp->slot->qp.part = (uint16_t)qp->context->profile->part;
	qp->slot->qp.datagram = qp->datagram;
	qp->slot->qp.unsolicited_write = unsolicited_write;
	atomic_store(&qp->slot->qp.qkey, 0);
	atomic_store(&qp->slot->open, false);
	serial = nic_publish(qp->nic, SIM_QP, qp->number);
	if (inbox_create(&qp->receive.inbox, qp->context->nic_id, serial,
			 qp->verbs.qp_base.recv_cq->channel))
		return ENOMEM;
	shown = qp_shown(qp);
	shown->node = nic_node(qp->context->nic_id);
	shown->nic = nic_index(qp->context->nic_id);
	shown->number = qp->number;
	shown->send_depth = qp->send.depth;
	shown->receive_depth = qp->receive.depth;
	shown->datagram = qp->datagram;
	return 0;
}

static void destroy(struct sim_qp *qp)
{
	const bool own = !context_inherited(qp->context);
	const struct sim_site site = context_site(qp->context, NULL);
	struct sim_effect effect;
	const bool lingers = own && sim_fault_fires(SIM_FAULT_QP_REUSE, &site, &effect);

	if (qp->slot)
		context_release(qp->context, SIM_QP, qp->number);
	if (own) {
		sim_lock(&qp->send.lock);
		if (lingers)
			schedule_visit(qp, reuse_keep);
		schedule_cancel(qp, false);
		sim_unlock(&qp->send.lock);
		efasim_event_cancel(&qp->send.event);
		hw_counters_finish(qp);
	}
	cq_detach(qp, own, lingers);
	if (sim_checking_any())
		loans_forget(qp);
	efasim_check_destroyed(qp);
	if (own && qp->slot)
		efasim_shared_remove(qp->receive.inbox.name);
	inbox_close(&qp->receive.inbox);
	links_close(&qp->send.links);
	pd_drop(qp->verbs.qp_base.pd);
	free(qp->send.batch);
	free(qp->send.sent);
	free(qp->receive.entries);
	free(qp);
}

struct ibv_qp *efasim_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				const struct efa_qp_attr *efa_attr, const char *call)
{
	const struct sim_profile *profile = context_of(context)->profile;
	struct sim_qp *qp;
	int error;

	if (injected(context, call))
		return NULL;
	if (!is_supported(profile, attr, efa_attr))
		return fail_with(EOPNOTSUPP);
	if (!is_valid(profile, attr))
		return fail_with(EINVAL);
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	qp->verbs.qp_base = (struct ibv_qp){
		.context = context,
		.qp_context = attr->qp_context,
		.pd = attr->pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.qp_type = attr->qp_type,
	};
	pd_hold(attr->pd);
	qp->context = context_of(context);
	qp->pd = pd_of(attr->pd)->number;
	qp->datagram = attr->qp_type == IBV_QPT_UD;
	qp->signal_all = attr->sq_sig_all;
	qp->rnr_retry = EFA_RETRY_FOR_EVER;
	qp->cap = attr->cap;
	qp->extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (qp->extended)
		qp_set_builders(qp, attr->send_ops_flags);
	error = allocate_queues(qp);
	if (!error)
		error = publish(qp, efa_attr->flags & EFA_QP_UNSOLICITED_WRITE);
	if (!error)
		error = cq_attach(qp);
	if (error) {
		destroy(qp);
		return fail_with(error);
	}
	attr->cap = qp->cap;
	efasim_check_made(qp, "a queue pair", call);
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
	const int error = injected(verbs->context, __func__);

	if (!error)
		destroy(qp_of(verbs));
	return error;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *verbs)
{
	return qp_of(verbs)->extended ? &qp_of(verbs)->verbs : NULL;
}

/* Any state but RESET may also go to RESET or ERR, with no attributes. */
static bool transition_is_legal(const struct sim_qp *qp, enum ibv_qp_state from,
				enum ibv_qp_state to, int mask)
{
	enum {
		ADDRESS = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY
	};
	static const struct {
		enum ibv_qp_state from, to;
		int needs, takes;
	} moves[] = {
		{ IBV_QPS_RESET, IBV_QPS_INIT, ADDRESS, 0 },
		{ IBV_QPS_INIT, IBV_QPS_INIT, 0, ADDRESS },
		{ IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
		{ IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN,
		  IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_RNR_RETRY },
		{ IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY },
		{ IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
		{ IBV_QPS_SQD, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY },
		{ IBV_QPS_SQD, IBV_QPS_SQD, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	};

	mask &= ~IBV_QP_STATE;
	if (qp->datagram && mask & IBV_QP_RNR_RETRY)
		return false;
	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return !mask;
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		if (moves[i].from == from && moves[i].to == to)
			return (mask & ~moves[i].takes) == moves[i].needs;
	return false;
}

static int check_modification(const struct sim_qp *qp, const struct ibv_qp_attr *attr, int mask,
			      enum ibv_qp_state to)
{
	const int supported = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY |
			      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN |
			      IBV_QP_RNR_RETRY;

	if (context_inherited(qp->context))
		return EACCES;
	if (mask & IBV_QP_PORT && attr->port_num != 1)
		return EINVAL;
	if (mask & IBV_QP_QKEY && attr->qkey & PRIVILEGED_QKEY && geteuid())
		return EPERM;
	if (mask & ~supported)
		return EOPNOTSUPP;
	if (!transition_is_legal(qp, qp_state(qp), to, mask) ||
	    (mask & IBV_QP_RNR_RETRY && attr->rnr_retry > EFA_RETRY_FOR_EVER))
		return EINVAL;
	return mask & IBV_QP_PKEY_INDEX && attr->pkey_index ? EOPNOTSUPP : 0;
}

static void enter_state(struct sim_qp *qp, enum ibv_qp_state state)
{
	const bool open = state == IBV_QPS_RTR || state == IBV_QPS_RTS || state == IBV_QPS_SQD;

	atomic_store(&qp->slot->open, open);
	sim_lock(&qp->send.lock);
	atomic_store(&qp->state, state);
	qp->verbs.qp_base.state = state;
	sim_show(&qp_shown(qp)->state, state);
	if (!open)
		schedule_cancel(qp, state == IBV_QPS_ERR);
	sim_unlock(&qp->send.lock);
	if (state == IBV_QPS_RESET)
		cq_forget_entries(qp);
	else if (state == IBV_QPS_ERR)
		cq_notify(cq_of(qp->verbs.qp_base.recv_cq));
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
	struct sim_qp *qp = qp_of(verbs);
	const enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp_state(qp);
	int error = injected(verbs->context, __func__);

	if (!error)
		error = check_modification(qp, attr, mask, to);
	if (error)
		return errno = error;
	if (mask & IBV_QP_QKEY)
		atomic_store(&qp->slot->qp.qkey, attr->qkey);
	if (mask & IBV_QP_SQ_PSN)
		qp->sq_psn = attr->sq_psn;
	if (mask & IBV_QP_RNR_RETRY)
		qp->rnr_retry = attr->rnr_retry;
	enter_state(qp, to);
	return 0;
}

int ibv_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init_attr)
{
	const int supported = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY |
			      IBV_QP_SQ_PSN | IBV_QP_CAP | IBV_QP_RNR_RETRY;
	const struct sim_qp *qp = qp_of(verbs);
	const int error = injected(verbs->context, __func__);

	if (error || mask & ~supported)
		return error ? error : EOPNOTSUPP;
	*attr = (struct ibv_qp_attr){
		.qp_state = qp_state(qp),
		.cur_qp_state = qp_state(qp),
		.qkey = atomic_load(&qp->slot->qp.qkey),
		.sq_psn = qp->sq_psn,
		.cap = qp->cap,
		.port_num = 1,
		.rnr_retry = qp->rnr_retry,
	};
	*init_attr =
		(struct ibv_qp_init_attr){ verbs->qp_context, verbs->send_cq, verbs->recv_cq, NULL,
					   qp->cap,	      verbs->qp_type, qp->signal_all };
	return 0;
}

/* A memcpy() promises no order, so the simulated device promises none either. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode operation, uint32_t flags)
{
	return 0;
}
