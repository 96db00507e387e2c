// SPDX-License-Identifier: BSD-2-Clause
/* Creates a QP and its CQ. That is done through verbs, whichever back end then drives them. */
#include "base/params.h"
#include "nic/backend.h"

#include <fcntl.h>

#define PRIVILEGED_QKEY 0x80000000

/* An unsolicited write consumes no receive but does take a CQE, and nothing limits their number. */
#define ROOM_FOR_UNSOLICITED 16384

/*
 * At this depth, the request ids of both queues fit in 16 bits together, and a doorbell's 16-bit
 * counter is unambiguous.
 */
#define MAX_QUEUE_DEPTH 32768

static struct ibv_cq *qp_cq_for(const struct qp *qp, const struct shared_cq *shared)
{
	return ibv_cq_ex_to_cq(shared ? shared->objects.cq : qp->objects->cq);
}

static struct ibv_qp *qp_create_ibv_qp(const struct qp *qp, const struct qp_request *request,
				       struct ibv_qp_cap *granted)
{
	const struct nic *nic = qp->pd->nic;
	struct efadv_qp_init_attr efa = {
		.flags = (request->unsolicited_write ? QP_UNSOLICITED_WRITE : 0) |
			 (qp->inline_write_size ? QP_INLINE_WRITE : 0),
		.sl = request->low_latency ? SERVICE_LEVEL_LOW_LATENCY : 0,
	};
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = qp_cq_for(qp, request->send_cq),
		.recv_cq = qp_cq_for(qp, request->receive_cq),
		.cap = { .max_send_wr = request->sends,
			 .max_recv_wr = request->receives,
			 .max_send_sge = nic->send_sges,
			 .max_recv_sge = request->receive_sges,
			 .max_inline_data = qp->inline_size },
		.qp_type = request->datagram ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = qp->objects->parent_domain ? qp->objects->parent_domain : qp->pd->ibv,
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
	/* The traffic class is only a preference, and older firmware has just one. */
	if (!made && efa.sl && !request->datagram) {
		efa.sl = 0;
		made = efadv_create_qp_ex(nic->context, &attr, &efa, sizeof(efa));
	}
	*granted = attr.cap;
	return made;
}

/*
 * libefa takes no lock for a QP and a CQ that share a thread domain, and our caller serialises them
 * anyway. Before rdma-core 59 there are no thread domains, so libefa takes its locks.
 */
static void qp_create_thread_domain(struct qp *qp)
{
	struct ibv_context *context = qp->pd->nic->context;
	struct qp_objects *objects = qp->objects;

	objects->td = ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 });
	if (objects->td)
		objects->parent_domain = ibv_alloc_parent_domain(
			context, &(struct ibv_parent_domain_init_attr){ .pd = qp->pd->ibv,
									.td = objects->td });
}

static int qp_move_to_rts(const struct qp *qp, const struct qp_request *request)
{
	const struct nic *nic = qp->pd->nic;
	const bool sets_retry = !request->datagram && nic->can_set_rnr_retry;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = qp->qkey,
				    .port_num = 1,
				    .rnr_retry = request->rnr_retry };
	struct ibv_qp *made = &qp->objects->qp->qp_base;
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
	return error ? log_error(error, "%s cannot start a queue pair: %s", nic->name,
				 strerror(error)) :
		       0;
}

static void qp_limit_depths(const struct nic *nic, struct qp_request *request)
{
	const uint32_t max_sends = request->wide ? nic->wide_send_queue : nic->send_queue;

	request->sends = (uint32_t)smaller(smaller(request->sends, MAX_QUEUE_DEPTH),
					   smaller(max_sends, nic->cq_entries / 2));
	request->receives = (uint32_t)smaller(
		smaller(request->receives,
			smaller(nic->receive_queue, MAX_QUEUE_DEPTH) / request->receive_sges),
		nic->cq_entries - request->sends);
}

static int qp_create_own_cq(struct qp *qp, const struct qp_request *request)
{
	const struct nic *nic = qp->pd->nic;
	const uint32_t entries = request->sends + request->receives +
				 (request->unsolicited_write ? ROOM_FOR_UNSOLICITED : 0);
	struct qp_objects *objects = qp->objects;

	qp_create_thread_domain(qp);
	objects->cq = objects_create_cq(nic, objects, (uint32_t)smaller(entries, nic->cq_entries),
					(struct efadv_cq_init_attr){ 0 });
	if (!objects->cq)
		return objects_log_failure(nic, "completion queue", nic->cqs);
	qp->entries = (uint32_t)objects->cq->cqe;
	return 0;
}

/* The device takes counters only before the QP is ready to receive. */
static int qp_attach_counters(const struct qp *qp, const struct qp_request *request)
{
	for (int count = 0; count < COUNTS; count++) {
		struct comp_cntr_attach_attr attr = { .op_mask = 1U << count };
		const int error =
			request->counters[count] ?
				libefa.qp_attach_comp_cntr(&qp->objects->qp->qp_base,
							   verbs_counter(request->counters[count]),
							   (void *)&attr) :
				0;

		if (error)
			return log_error(error,
					 "%s cannot attach a hardware counter to a queue pair: %s",
					 qp->pd->nic->name, strerror(error));
	}
	return 0;
}

/*
 * A NIC has interrupts for its CQs only if it has a vector beside that of its admin queue. Without
 * a channel the QP still works, and a thread that waits for it wakes to poll.
 */
static void qp_create_channel(struct qp *qp)
{
	const struct nic *nic = qp->pd->nic;
	struct qp_objects *objects = qp->objects;

	if (nic->context->num_comp_vectors > 1)
		objects->channel = ibv_create_comp_channel(nic->context);
	qp->can_wait = objects->channel && !fcntl(objects->channel->fd, F_SETFL, O_NONBLOCK);
	if (!qp->can_wait)
		log_warning("%s gives no completion channel, so a blocking wait polls it",
			    nic->name);
}

static int qp_create_objects(struct qp *qp, const struct qp_request *request)
{
	const struct nic *nic = qp->pd->nic;
	struct qp_objects *objects = qp->objects;
	struct ibv_qp_cap granted;
	struct ibv_qp *made;
	int status;

	if (request->can_wait)
		qp_create_channel(qp);
	status = request->send_cq ? 0 : qp_create_own_cq(qp, request);
	if (status)
		return status;
	made = qp_create_ibv_qp(qp, request, &granted);
	if (!made)
		return objects_log_failure(nic, "queue pair", nic->qps);
	objects->qp = ibv_qp_to_qp_ex(made);
	objects->qp->wr_flags = 0;
	qp->number = (uint16_t)made->qp_num;
	qp->sends = (uint32_t)smaller(request->sends, granted.max_send_wr);
	qp->receives = (uint32_t)smaller(request->receives, granted.max_recv_wr);
	ASSERT(qp->sends + qp->receives <= UINT16_MAX + 1);
	qp->full_poll = (int)smaller(qp->entries, CQE_BATCH);
	qp->overrun_threshold = qp->entries < qp->sends + qp->receives ? qp->full_poll : INT32_MAX;
	status = qp_attach_counters(qp, request);
	return status ? status : qp_move_to_rts(qp, request);
}

static int qp_open_back_end(struct qp *qp, const struct qp_request *request)
{
	if (!request->send_cq)
		return params.use_data_path_direct && rings_open(qp) ? 0 : verbs_open(qp, request);
	if (!rings_open_work_queues(qp))
		return log_error(FI_EOPNOTSUPP,
				 "the rings of %s have a layout that is not known here",
				 qp->pd->nic->name);
	return inboxes_open(qp, request->send_cq, request->receive_cq);
}

int qp_open(struct qp *qp, struct pd *pd, const struct qp_request *wanted)
{
	const struct nic *nic = pd->nic;
	struct qp_request request = *wanted;
	int status;

	qp_limit_depths(nic, &request);
	*qp = (struct qp){
		.pd = pd,
		.objects = calloc(1, sizeof(*qp->objects)),
		.reads_gid = nic->can_report_gid,
		.inline_size = request.wide ? nic->wide_inline_size : nic->inline_size,
		.inline_write_size = request.wide && nic->can_write ? nic->wide_inline_size : 0,
	};
	/*
	 * The qkey tells this QP from an earlier one with the same number. A datagram QP keeps qkey
	 * 0, because the stock provider sends every datagram there, whatever the address says.
	 */
	if (!request.datagram)
		qp->qkey = random_number() % (PRIVILEGED_QKEY - 1) + 1;
	status = qp->objects ? qp_create_objects(qp, &request) : -FI_ENOMEM;
	if (!status)
		status = qp_open_back_end(qp, &request);
	if (status)
		qp_close(qp);
	else
		log_info("QP %u of %s is driven through %s, with %zu-byte WQEs", qp->number,
			 nic->name, qp->verbs ? "verbs" : "its rings", qp->sq.entry_size);
	return status;
}

void qp_close(struct qp *qp)
{
	if (qp->objects)
		objects_destroy(qp->pd->nic, qp->objects);
	if (qp->inboxes)
		inboxes_close(qp);
	if (qp->verbs)
		verbs_close(qp);
	free(qp->objects);
	*qp = (struct qp){ 0 };
}

bool qp_would_keep_order(struct pd *pd, bool of_writes)
{
	const struct qp_request request = { .sends = 1, .receives = 1, .receive_sges = 1 };
	const enum ibv_wr_opcode opcode = of_writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND;
	struct qp trial;
	int found;

	if (!libefa.query_qp_data_in_order || qp_open(&trial, pd, &request))
		return false;
	/*
	 * Off x86, libibverbs denies any order unless it is asked about the device alone. A release
	 * that is older than that flag denies any order if it is given.
	 */
	found = libefa.query_qp_data_in_order(&trial.objects->qp->qp_base, opcode,
					      IN_ORDER_RETURN_CAPS | IN_ORDER_DEVICE_ONLY) |
		libefa.query_qp_data_in_order(&trial.objects->qp->qp_base, opcode,
					      IN_ORDER_RETURN_CAPS);
	qp_close(&trial);
	return found & IN_ORDER_128_BYTES;
}

int qp_descriptor(const struct qp *qp)
{
	return qp->can_wait ? qp->objects->channel->fd : -1;
}

bool qp_arm(struct qp *qp)
{
	unsigned int events = 0;
	struct ibv_cq *cq;
	void *unused;

	if (!qp->can_wait)
		return false;
	for (; !ibv_get_cq_event(qp->objects->channel, &cq, &unused); events++)
		ibv_ack_cq_events(cq, 1);
	if (qp->inboxes)
		return false;
	if (qp->verbs)
		return !ibv_req_notify_cq(ibv_cq_ex_to_cq(qp->objects->cq), 0);
	rings_arm(qp, events);
	return true;
}

int qp_poll_slow(struct qp *qp)
{
	if (qp->verbs)
		return verbs_poll(qp);
	return unlikely(qp->inboxes) ? inboxes_poll(qp) : rings_poll_slow(qp);
}

const uint8_t *qp_watch(struct qp *qp, uint8_t *now)
{
	if (qp->verbs || qp->inboxes)
		return NULL;
	/* An overrun may leave the byte unchanged, so the next empty poll checks for one. */
	qp->cq.countdown = 1;
	*now = cqe_load_flags(qp->cq.next);
	return (*now ^ qp->cq.phase) & CQE_PHASE ? &qp->cq.next->flags : NULL;
}

/* The CQE of a write has the upper half of its length where that of a send has the GID. */
uint32_t qp_source_by_gid(const struct qp *qp, const struct cqe *cqe)
{
	if (!qp->reads_gid || cqe_is_write(cqe))
		return cqe->source;
	return source_of(ah_number_of(qp->pd, cqe->gid), (uint16_t)(cqe->source >> 16));
}
