// SPDX-License-Identifier: BSD-2-Clause
/* The commands about CQs and QPs. */
#include "device/channel.h"
#include "device/doorbells.h"
#include "device/watcher.h"
#include "fake_kernel/commands.h"
#include "fake_kernel/data_path.h"

int create_channel(const struct command *command)
{
	const int channel = sim_channel_open();

	((struct ib_uverbs_create_comp_channel_resp *)command->out)->fd = (uint32_t)channel;
	return channel < 0 ? errno : 0;
}

static int read_cq_request(const struct method_call *call, struct sim_cq_request *request)
{
	const bool has_channel = find_attribute(call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL);
	struct cq_question question = { 0 };

	attribute_get(call, UVERBS_ATTR_UHW_IN, &question, sizeof(question));
	if (question.comp_mask || question.sub_cqs != sim_device_sub_cqs(call->device))
		return EINVAL;
	if (question.flags & ~(CQ_HAS_CHANNEL | CQ_REPORTS_GID) ||
	    get_number(call, UVERBS_ATTR_CREATE_CQ_FLAGS) ||
	    find_attribute(call, CREATE_CQ_ADDRESS))
		return EOPNOTSUPP;
	*request = (struct sim_cq_request){
		.entries = (uint32_t)get_number(call, UVERBS_ATTR_CREATE_CQ_CQE),
		.entry_size = question.entry_size,
		.vector = (uint32_t)get_number(call, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
		.reports_gid = question.flags & CQ_REPORTS_GID,
		.channel = has_channel ? (int)get_number(call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL) :
					 -1,
		.event_name = get_number(call, UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
		.in_dmabuf = find_attribute(call, CREATE_CQ_LENGTH),
		.dmabuf = find_attribute(call, CREATE_CQ_DMABUF) ?
				  (int)get_number(call, CREATE_CQ_DMABUF) :
				  -1,
		.offset = get_number(call, CREATE_CQ_OFFSET),
		.length = get_number(call, CREATE_CQ_LENGTH),
	};
	return 0;
}

/*
 * Creating a CQ is a method, as the old command has no room for a dma-buf, and a library that is
 * refused this method never retries.
 */
int create_cq(const struct method_call *call)
{
	struct ib_uverbs_attr *handle = find_attribute(call, UVERBS_ATTR_CREATE_CQ_HANDLE);
	struct sim_cq_request request;
	const int error = handle ? read_cq_request(call, &request) : EINVAL;
	struct kernel_object *object = error ? NULL : object_create(OBJECT_CQ, call->device);
	struct cq_answer answer = { 0 };
	const struct sim_cq *cq;

	if (!object)
		return error ? error : errno;
	cq = object->cq.cq = sim_cq_create(call->device, &request,
					   call->function ? call->function : "ibv_create_cq");
	if (!cq) {
		object_destroy(object);
		return errno;
	}
	if (!request.in_dmabuf)
		answer = (struct cq_answer){ .comp_mask = cq->doorbell ? CQ_HAS_DOORBELL : 0,
					     .ring_key = cq->memory.offset,
					     .ring_size = cq->doorbell_offset,
					     .doorbell_key =
						     cq->memory.offset + cq->doorbell_offset };
	answer.number = (uint16_t)cq->number;
	handle->data = object->handle;
	attribute_put(call, UVERBS_ATTR_CREATE_CQ_RESP_CQE, &cq->depth, sizeof(cq->depth));
	attribute_put(call, UVERBS_ATTR_UHW_OUT, &answer, sizeof(answer));
	return 0;
}

int destroy_cq(const struct command *command)
{
	const struct ib_uverbs_destroy_cq *in = command->in;
	struct ib_uverbs_destroy_cq_resp *out = command->out;
	struct kernel_object *object = object_find(in->cq_handle, OBJECT_CQ, command->device);
	const int error =
		object ? sim_cq_destroy(object->cq.cq, &out->comp_events_reported) : ENOENT;

	if (!error)
		object_destroy(object);
	return error;
}

static int read_qp_request(const struct command *command, struct sim_qp_request *request)
{
	const struct ib_uverbs_create_qp *in = command->in;
	const struct qp_question *question = command->driver_in;
	const struct kernel_object *pd = object_find(in->pd_handle, OBJECT_PD, command->device);
	const struct kernel_object *sends =
		object_find(in->send_cq_handle, OBJECT_CQ, command->device);
	const struct kernel_object *receives =
		object_find(in->recv_cq_handle, OBJECT_CQ, command->device);

	if ((in->qp_type != IBV_QPT_UD && in->qp_type != IBV_QPT_DRIVER) || question->driver_type ||
	    question->flags & ~QP_UNSOLICITED_WRITE)
		return EOPNOTSUPP;
	if (!pd || !sends || !receives || in->is_srq || question->comp_mask || !in->max_send_wr)
		return EINVAL;
	*request = (struct sim_qp_request){
		.pd = pd->pd,
		.send_cq = sends->cq.cq,
		.receive_cq = receives->cq.cq,
		.datagram = in->qp_type == IBV_QPT_UD,
		.unsolicited_write = question->flags & QP_UNSOLICITED_WRITE,
		.send_depth = in->max_send_wr,
		.wqe_size = question->send_ring_bytes / in->max_send_wr,
		.descriptors = question->receive_ring_bytes / sizeof(struct efa_descriptor),
		.receive_depth = in->max_recv_wr,
		.send_sges = in->max_send_sge,
		.receive_sges = in->max_recv_sge,
		.inline_size = in->max_inline_data,
	};
	return 0;
}

static struct qp_answer describe_rings(const struct sim_qp *qp)
{
	const uint64_t doorbells =
		doorbell_table.memory.offset + qp->index * sizeof(union sim_doorbells);
	const uint64_t page = round_down(doorbells, efasim_page_size());

	return (struct qp_answer){
		.send_doorbell_offset =
			(uint32_t)(doorbells - page + offsetof(union sim_doorbells, send)),
		.receive_doorbell_offset =
			(uint32_t)(doorbells - page + offsetof(union sim_doorbells, receive)),
		.send_doorbell_key = page,
		.receive_doorbell_key = page,
		.send_ring_key = qp->rings.memory.offset,
		.receive_ring_key = qp->rings.memory.offset + qp->rings.receive_offset,
		.receive_ring_size = qp->rings.memory.size - qp->rings.receive_offset,
		.receive_sub_cq = (uint16_t)(sim_device_sub_cqs(qp->device) - 1),
	};
}

#define COPY_CAPACITIES(out, made)                                                            \
	((out)->max_send_wr = (made)->send_depth, (out)->max_recv_wr = (made)->receive_depth, \
	 (out)->max_send_sge = (made)->send_sges, (out)->max_recv_sge = (made)->receive_sges, \
	 (out)->max_inline_data = (made)->inline_size)

int create_qp(const struct command *command)
{
	const struct ib_uverbs_create_qp *in = command->in;
	struct ib_uverbs_create_qp_resp *out = command->out;
	struct sim_qp_request request;
	const int error = read_qp_request(command, &request);
	struct kernel_object *object =
		error ? fail_with(error) : object_create(OBJECT_QP, command->device);

	if (!object)
		return errno;
	object->qp.qp = sim_qp_create(&request, command->call);
	if (!object->qp.qp) {
		object_destroy(object);
		return errno;
	}
	object->qp.verbs = (void *)(uintptr_t)in->user_handle; // NOLINT(performance-no-int-to-ptr)
	object->qp.signal_all = in->sq_sig_all;
	sim_rings_are_mapped();
	out->qp_handle = object->handle;
	out->qpn = object->qp.qp->number;
	COPY_CAPACITIES(out, &request);
	*(struct qp_answer *)command->driver_out = describe_rings(object->qp.qp);
	return 0;
}

/* The library has finished the QP by its first change of state, and nothing is posted before. */
int modify_qp(const struct command *command)
{
	const struct ib_uverbs_modify_qp *in = command->in;
	struct kernel_object *object = object_find(in->qp_handle, OBJECT_QP, command->device);

	if (!object)
		return EINVAL;
	wrap_qp(&object->qp);
	return sim_qp_modify(object->qp.qp,
			     &(struct sim_qp_attributes){ in->qp_state, in->qkey, in->sq_psn,
							  in->pkey_index, in->port_num,
							  in->rnr_retry },
			     in->attr_mask);
}

int query_qp(const struct command *command)
{
	const struct ib_uverbs_query_qp *in = command->in;
	struct ib_uverbs_query_qp_resp *out = command->out;
	const struct kernel_object *object = object_find(in->qp_handle, OBJECT_QP, command->device);
	struct sim_qp_attributes now;
	const int error = object ? sim_qp_query(object->qp.qp, &now, in->attr_mask) : EINVAL;

	if (error)
		return error;
	out->qp_state = out->cur_qp_state = (uint8_t)now.state;
	out->qkey = now.qkey;
	out->sq_psn = now.sq_psn;
	out->port_num = now.port;
	out->rnr_retry = now.rnr_retry;
	out->sq_sig_all = object->qp.signal_all;
	COPY_CAPACITIES(out, &object->qp.qp->made);
	return 0;
}

int destroy_qp(const struct command *command)
{
	const struct ib_uverbs_destroy_qp *in = command->in;
	struct kernel_object *object = object_find(in->qp_handle, OBJECT_QP, command->device);

	if (!object)
		return ENOENT;
	sim_qp_destroy(object->qp.qp);
	object_destroy(object);
	return 0;
}
