// SPDX-License-Identifier: BSD-2-Clause
#include "nic/queue.h"

#include "compat/efadv.h"

#include <fcntl.h>

#define PRIVILEGED_QKEY 0x80000000

/* A write that consumes no receive still takes an entry, and nothing limits how many come. */
#define ROOM_FOR_UNSOLICITED 16384

static struct ibv_qp *create_qp(const struct queue *queue, struct ibv_pd *pd,
				const struct queue_request *request, struct ibv_qp_cap *granted)
{
	const struct nic *nic = queue->nic;
	struct efadv_qp_init_attr efa = {
		.flags = request->unsolicited_write ? QP_UNSOLICITED_WRITE : 0,
		.sl = request->low_latency ? SERVICE_LEVEL_LOW_LATENCY : 0,
	};
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = queue->cq,
		.recv_cq = queue->cq,
		.cap = { request->sends, request->receives, nic->send_sges, request->receive_sges,
			 nic->inline_size },
		.qp_type = request->datagram ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};
	struct ibv_qp *qp;

	if (!request->datagram && nic->can_read)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	if (!request->datagram && nic->can_write)
		attr.send_ops_flags |=
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	qp = request->datagram ? ibv_create_qp_ex(nic->context, &attr) :
				 efadv_create_qp_ex(nic->context, &attr, &efa, sizeof(efa));
	/* The traffic class is only a wish, and older firmware has just one. */
	if (!qp && efa.sl && !request->datagram) {
		efa.sl = 0;
		qp = efadv_create_qp_ex(nic->context, &attr, &efa, sizeof(efa));
	}
	*granted = attr.cap;
	return qp;
}

static int start(const struct queue *queue, const struct queue_request *request)
{
	const bool sets_retry = !request->datagram && queue->nic->can_set_rnr_retry;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = queue->qkey,
				    .port_num = 1,
				    .rnr_retry = request->rnr_retry };
	struct ibv_qp *qp = &queue->qp->qp_base;
	int error = ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	attr.qp_state = IBV_QPS_RTR;
	if (!error)
		error = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	if (!error)
		error = ibv_modify_qp(qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN |
					      (sets_retry ? IBV_QP_RNR_RETRY : 0));
	return error ? refuse(error, "%s cannot start a queue pair: %s", queue->nic->name,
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

static int create(struct queue *queue, struct ibv_pd *pd, struct queue_request request)
{
	const struct nic *nic = queue->nic;
	struct ibv_qp_cap granted;
	struct ibv_qp *qp;

	request.sends =
		(uint32_t)smaller(request.sends, smaller(nic->send_queue, nic->cq_entries / 2));
	request.receives = (uint32_t)smaller(request.receives,
					     smaller(nic->receive_queue / request.receive_sges,
						     nic->cq_entries - request.sends));
	if (request.can_wait) {
		queue->channel = ibv_create_comp_channel(nic->context);
		if (!queue->channel || fcntl(queue->channel->fd, F_SETFL, O_NONBLOCK))
			return refuse(errno, "cannot make a completion channel: %s",
				      strerror(errno));
	}
	queue->cq = ibv_create_cq(
		nic->context,
		(int)smaller(request.sends + request.receives +
				     (request.unsolicited_write ? ROOM_FOR_UNSOLICITED : 0),
			     nic->cq_entries),
		NULL, queue->channel, 0);
	if (!queue->cq)
		return explain(nic, "completion queue", nic->cqs);
	qp = create_qp(queue, pd, &request, &granted);
	if (!qp)
		return explain(nic, "queue pair", nic->qps);
	queue->qp = ibv_qp_to_qp_ex(qp);
	queue->qp->wr_flags = 0;
	queue->number = (uint16_t)qp->qp_num;
	queue->sends = (uint32_t)smaller(request.sends, granted.max_send_wr);
	queue->receives = (uint32_t)smaller(request.receives, granted.max_recv_wr);
	queue->entries = (uint32_t)queue->cq->cqe;
	queue->crowd = INT32_MAX;
	if (queue->entries < queue->sends + queue->receives)
		queue_note_unsolicited(queue);
	return start(queue, &request);
}

int queue_open(struct queue *queue, struct protection *protection,
	       const struct queue_request *request)
{
	int status;

	*queue = (struct queue){ .nic = protection->nic };
	/*
	 * The qkey tells this queue pair from an earlier one with its number. The stock provider
	 * sends every datagram to qkey 0, whatever the address says.
	 */
	if (!request->datagram)
		queue->qkey = random_number() % (PRIVILEGED_QKEY - 1) + 1;
	status = create(queue, protection->pd, *request);
	if (status)
		queue_close(queue);
	return status;
}

void queue_close(struct queue *queue)
{
	if (queue->nic && !nic_is_inherited(queue->nic)) {
		if (queue->qp)
			NIC_RELEASE(queue->nic, ibv_destroy_qp, &queue->qp->qp_base);
		if (queue->cq)
			NIC_RELEASE(queue->nic, ibv_destroy_cq, queue->cq);
		if (queue->channel)
			NIC_RELEASE(queue->nic, ibv_destroy_comp_channel, queue->channel);
	}
	*queue = (struct queue){ 0 };
}

bool queue_would_keep_order(struct protection *protection, bool of_writes)
{
	const struct queue_request request = { .sends = 1, .receives = 1, .receive_sges = 1 };
	struct queue trial;
	int found;

	if (queue_open(&trial, protection, &request))
		return false;
	found = ibv_query_qp_data_in_order(&trial.qp->qp_base,
					   of_writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
					   IN_ORDER_RETURN_CAPS);
	queue_close(&trial);
	return found & IN_ORDER_128_BYTES;
}

int queue_descriptor(const struct queue *queue)
{
	return queue->channel ? queue->channel->fd : -1;
}

int queue_arm(struct queue *queue)
{
	struct ibv_cq *cq;
	void *unused;

	if (!queue->channel)
		return -FI_ENOSYS;
	while (!ibv_get_cq_event(queue->channel, &cq, &unused))
		ibv_ack_cq_events(cq, 1);
	return -ibv_req_notify_cq(queue->cq, 0);
}
