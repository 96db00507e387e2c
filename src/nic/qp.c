// SPDX-License-Identifier: BSD-2-Clause
#include "nic/qp.h"

#include "compat/efadv.h"

#include <fcntl.h>

#define PRIVILEGED_QKEY 0x80000000

/* A write that consumes no receive still takes an entry, and nothing limits how many come. */
#define ROOM_FOR_UNSOLICITED 16384

static struct ibv_qp *create_qp(const struct qp *qp, struct ibv_pd *pd,
				const struct qp_request *request, struct ibv_qp_cap *granted)
{
	const struct nic *nic = qp->nic;
	struct efadv_qp_init_attr efa = {
		.flags = request->unsolicited_write ? QP_UNSOLICITED_WRITE : 0,
		.sl = request->low_latency ? SERVICE_LEVEL_LOW_LATENCY : 0,
	};
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = qp->cq,
		.recv_cq = qp->cq,
		.cap = { request->sends, request->receives, nic->send_sges, request->receive_sges,
			 nic->inline_size },
		.qp_type = request->datagram ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};
	struct ibv_qp *made;

	if (!request->datagram && nic->can_read)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	if (!request->datagram && nic->can_write)
		attr.send_ops_flags |=
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	made = request->datagram ? ibv_create_qp_ex(nic->context, &attr) :
				   efadv_create_qp_ex(nic->context, &attr, &efa, sizeof(efa));
	/* The traffic class is only a wish, and older firmware has just one. */
	if (!made && efa.sl && !request->datagram) {
		efa.sl = 0;
		made = efadv_create_qp_ex(nic->context, &attr, &efa, sizeof(efa));
	}
	*granted = attr.cap;
	return made;
}

static int start(const struct qp *qp, const struct qp_request *request)
{
	const bool sets_retry = !request->datagram && qp->nic->can_set_rnr_retry;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = qp->qkey,
				    .port_num = 1,
				    .rnr_retry = request->rnr_retry };
	struct ibv_qp *made = &qp->ibv->qp_base;
	int error = ibv_modify_qp(made, &attr,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	attr.qp_state = IBV_QPS_RTR;
	if (!error)
		error = ibv_modify_qp(made, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	if (!error)
		error = ibv_modify_qp(made, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN |
					      (sets_retry ? IBV_QP_RNR_RETRY : 0));
	return error ? refuse(error, "%s cannot start a queue pair: %s", qp->nic->name,
			      strerror(error)) :
		       0;
}

static int explain(const struct nic *nic, const char *what, uint32_t limit)
{
	const int error = errno ? errno : EIO;

	if (error == ENOMEM)
		tell_user(
			"%s is out of %ss. It has %u for all processes together, and each endpoint "
			"takes one: open fewer, or spread them over more NICs",
			nic->name, what, limit);
	else
		log_warning("%s cannot make a %s: %s", nic->name, what, strerror(error));
	return -error;
}

static int create(struct qp *qp, struct ibv_pd *pd, struct qp_request request)
{
	const struct nic *nic = qp->nic;
	struct ibv_qp_cap granted;
	struct ibv_qp *made;

	request.sends =
		(uint32_t)smaller(request.sends, smaller(nic->send_queue, nic->cq_entries / 2));
	request.receives = (uint32_t)smaller(request.receives,
					     smaller(nic->receive_queue / request.receive_sges,
						     nic->cq_entries - request.sends));
	if (request.can_wait) {
		qp->channel = ibv_create_comp_channel(nic->context);
		if (!qp->channel || fcntl(qp->channel->fd, F_SETFL, O_NONBLOCK))
			return refuse(errno, "cannot make a completion channel: %s",
				      strerror(errno));
	}
	qp->cq = ibv_create_cq(
		nic->context,
		(int)smaller(request.sends + request.receives +
				     (request.unsolicited_write ? ROOM_FOR_UNSOLICITED : 0),
			     nic->cq_entries),
		NULL, qp->channel, 0);
	if (!qp->cq)
		return explain(nic, "completion queue", nic->cqs);
	made = create_qp(qp, pd, &request, &granted);
	if (!made)
		return explain(nic, "queue pair", nic->qps);
	qp->ibv = ibv_qp_to_qp_ex(made);
	qp->ibv->wr_flags = 0;
	qp->number = (uint16_t)made->qp_num;
	qp->sends = (uint32_t)smaller(request.sends, granted.max_send_wr);
	qp->receives = (uint32_t)smaller(request.receives, granted.max_recv_wr);
	qp->entries = (uint32_t)qp->cq->cqe;
	qp->overrun_threshold = INT32_MAX;
	if (qp->entries < qp->sends + qp->receives)
		qp_note_unsolicited(qp);
	return start(qp, &request);
}

int qp_open(struct qp *qp, struct pd *pd, const struct qp_request *request)
{
	int status;

	*qp = (struct qp){ .nic = pd->nic };
	/*
	 * The qkey tells this queue pair from an earlier one with its number. The stock provider
	 * sends every datagram to qkey 0, whatever the address says.
	 */
	if (!request->datagram)
		qp->qkey = random_number() % (PRIVILEGED_QKEY - 1) + 1;
	status = create(qp, pd->ibv, *request);
	if (status)
		qp_close(qp);
	return status;
}

void qp_close(struct qp *qp)
{
	if (qp->nic && !nic_is_inherited(qp->nic)) {
		if (qp->ibv)
			NIC_RELEASE(qp->nic, ibv_destroy_qp, &qp->ibv->qp_base);
		if (qp->cq)
			NIC_RELEASE(qp->nic, ibv_destroy_cq, qp->cq);
		if (qp->channel)
			NIC_RELEASE(qp->nic, ibv_destroy_comp_channel, qp->channel);
	}
	*qp = (struct qp){ 0 };
}

bool qp_would_keep_order(struct pd *pd, bool of_writes)
{
	const struct qp_request request = { .sends = 1, .receives = 1, .receive_sges = 1 };
	struct qp trial;
	int found;

	if (qp_open(&trial, pd, &request))
		return false;
	found = ibv_query_qp_data_in_order(&trial.ibv->qp_base,
					   of_writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
					   IN_ORDER_RETURN_CAPS);
	qp_close(&trial);
	return found & IN_ORDER_128_BYTES;
}

int qp_descriptor(const struct qp *qp)
{
	return qp->channel ? qp->channel->fd : -1;
}

int qp_arm(struct qp *qp)
{
	struct ibv_cq *cq;
	void *unused;

	if (!qp->channel)
		return -FI_ENOSYS;
	while (!ibv_get_cq_event(qp->channel, &cq, &unused))
		ibv_ack_cq_events(cq, 1);
	return -ibv_req_notify_cq(qp->cq, 0);
}
