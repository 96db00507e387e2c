// SPDX-License-Identifier: BSD-2-Clause
/*
 * Taking work requests. Only what the real library checks is checked here; keys, lengths and
 * addresses are the device's business, and fail in a completion.
 */
#include "fake_ibv/qp.h"

static struct sim_qp *qp_of_builder(const struct ibv_qp_ex *verbs)
{
	return qp_of(&verbs->qp_base);
}

static int check_room(const struct sim_qp *qp, unsigned int flags)
{
	const struct sim_send_queue *send = &qp->send;
	const uint32_t reaped = atomic_load_explicit(&send->reaped, memory_order_acquire);

	if (qp_state(qp) != IBV_QPS_RTS && qp_state(qp) != IBV_QPS_SQD)
		return EINVAL;
	if (!(flags & IBV_SEND_SIGNALED || qp->signal_all) ||
	    flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE))
		return EINVAL;
	return (uint32_t)send->posted + send->batch_size - reaped == send->depth ? ENOMEM : 0;
}

/* Adds a request to the batch. After an error the whole batch is void, and this returns NULL. */
static struct sim_work *begin(struct sim_qp *qp, uint64_t wr_id, unsigned int flags,
			      enum sim_operation operation)
{
	struct sim_send_queue *send = &qp->send;
	struct sim_work *work;

	if (!send->batch_error)
		send->batch_error = check_room(qp, flags);
	if (unlikely(send->batch_error))
		return NULL;
	work = &send->batch[send->batch_size++];
	memset(work, 0, offsetof(struct sim_work, sges));
	work->wr_id = wr_id;
	work->operation = (uint8_t)operation;
	return work;
}

/* The request that is being built, if @valid; otherwise the batch becomes void. */
static struct sim_work *current(struct sim_qp *qp, bool valid)
{
	struct sim_send_queue *send = &qp->send;

	if (unlikely(!valid || !send->batch_size) && !send->batch_error)
		send->batch_error = EINVAL;
	return unlikely(send->batch_error) ? NULL : &send->batch[send->batch_size - 1];
}

static struct sim_work *begin_built(struct ibv_qp_ex *verbs, enum sim_operation operation)
{
	return begin(qp_of_builder(verbs), verbs->wr_id, verbs->wr_flags, operation);
}

static void set_immediate(struct sim_work *work, __be32 immediate)
{
	if (work) {
		work->has_immediate = true;
		work->immediate = immediate;
	}
}

static struct sim_work *begin_rdma(struct ibv_qp_ex *verbs, enum sim_operation operation,
				   uint32_t rkey, uint64_t address)
{
	struct sim_work *work = begin_built(verbs, operation);

	if (work) {
		work->rkey = rkey;
		work->remote_address = address;
	}
	return work;
}

static void build_send(struct ibv_qp_ex *verbs)
{
	begin_built(verbs, SIM_SEND);
}

static void build_send_with_immediate(struct ibv_qp_ex *verbs, __be32 immediate)
{
	set_immediate(begin_built(verbs, SIM_SEND), immediate);
}

static void build_read(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t address)
{
	begin_rdma(verbs, SIM_READ, rkey, address);
}

static void build_write(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t address)
{
	begin_rdma(verbs, SIM_WRITE, rkey, address);
}

static void build_write_with_immediate(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t address,
				       __be32 immediate)
{
	set_immediate(begin_rdma(verbs, SIM_WRITE, rkey, address), immediate);
}

static void set_address(struct ibv_qp_ex *verbs, struct ibv_ah *ah, uint32_t qp_number,
			uint32_t qkey)
{
	struct sim_work *work = current(qp_of_builder(verbs), ah);

	if (work) {
		const struct sim_route *route = route_of(ah);

		work->destination = route->destination;
		work->ah_key = route->key;
		work->ah_number = route->number;
		work->qp_number = (uint16_t)qp_number;
		work->qkey = qkey;
	}
}

static void set_sges(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *sges)
{
	struct sim_qp *qp = qp_of_builder(verbs);
	struct sim_work *work = current(qp, true);

	if (!work ||
	    !current(qp, count <= (work->operation == SIM_SEND ? qp->cap.max_send_sge : 1)))
		return;
	work->sge_count = (uint8_t)count;
	work->length = 0;
	for (size_t i = 0; i < count; i++) {
		work->sges[i] = sges[i];
		work->length += sges[i].length;
	}
}

static void set_sge(struct ibv_qp_ex *verbs, uint32_t lkey, uint64_t address, uint32_t length)
{
	struct sim_work *work = current(qp_of_builder(verbs), true);

	if (work) {
		work->sges[0] = (struct ibv_sge){ address, length, lkey };
		work->sge_count = 1;
		work->length = length;
	}
}

static void add_inline(struct sim_qp *qp, const void *data, size_t length)
{
	struct sim_work *work = current(qp, true);

	if (!work || !current(qp, work->operation == SIM_SEND &&
					  length <= qp->cap.max_inline_data - work->length))
		return;
	if (length)
		memcpy(work->inline_data + work->length, data, length);
	work->length += length;
	work->is_inline = true;
}

static void set_inline(struct ibv_qp_ex *verbs, void *data, size_t length)
{
	add_inline(qp_of_builder(verbs), data, length);
}

static void set_inline_list(struct ibv_qp_ex *verbs, size_t count, const struct ibv_data_buf *list)
{
	for (size_t i = 0; i < count; i++)
		add_inline(qp_of_builder(verbs), list[i].addr, list[i].length);
}

static void set_hints(struct efa_qp_extension *extension, uint32_t hints)
{
}

static void start_batch(struct ibv_qp_ex *verbs)
{
	sim_lock(&qp_of_builder(verbs)->send.lock);
}

static void end_batch(struct ibv_qp_ex *verbs)
{
	struct sim_send_queue *send = &qp_of_builder(verbs)->send;

	send->batch_size = 0;
	send->batch_error = 0;
	sim_unlock(&send->lock);
}

static int submit_batch(struct sim_qp *qp, const char *call)
{
	struct sim_send_queue *send = &qp->send;
	const int error =
		send->batch_error ? send->batch_error : injected(qp->verbs.qp_base.context, call);

	for (uint32_t i = 0; !error && i < send->batch_size; i++) {
		send->batch[i].id = send->posted++;
		sim_show(&qp_shown(qp)->sends_posted, (uint32_t)send->posted);
		schedule_submit(qp, &send->batch[i], call);
	}
	send->batch_size = 0;
	return error;
}

static int complete_batch(struct ibv_qp_ex *verbs)
{
	const int error = submit_batch(qp_of_builder(verbs), "ibv_wr_complete");

	end_batch(verbs);
	return error;
}

/* As on the device, a builder that was not asked for is a null pointer. */
void qp_set_builders(struct sim_qp *qp, uint64_t operations)
{
	struct ibv_qp_ex *verbs = &qp->verbs;

	verbs->wr_start = start_batch;
	verbs->wr_complete = complete_batch;
	verbs->wr_abort = end_batch;
	verbs->wr_set_ud_addr = set_address;
	verbs->wr_set_sge = set_sge;
	verbs->wr_set_sge_list = set_sges;
	verbs->wr_set_inline_data = set_inline;
	verbs->wr_set_inline_data_list = set_inline_list;
	qp->extension.set_hints = set_hints;
	if (operations & IBV_QP_EX_WITH_SEND)
		verbs->wr_send = build_send;
	if (operations & IBV_QP_EX_WITH_SEND_WITH_IMM)
		verbs->wr_send_imm = build_send_with_immediate;
	if (operations & IBV_QP_EX_WITH_RDMA_READ)
		verbs->wr_rdma_read = build_read;
	if (operations & IBV_QP_EX_WITH_RDMA_WRITE)
		verbs->wr_rdma_write = build_write;
	if (operations & IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM)
		verbs->wr_rdma_write_imm = build_write_with_immediate;
}

static void build_from_list(struct sim_qp *qp, const struct ibv_send_wr *wr)
{
	struct sim_work *work = begin(qp, wr->wr_id, wr->send_flags, SIM_SEND);

	if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		set_immediate(work, wr->imm_data);
	else
		current(qp, wr->opcode == IBV_WR_SEND);
	set_address(&qp->verbs, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		set_sges(&qp->verbs, (size_t)wr->num_sge, wr->sg_list);
		return;
	}
	for (int i = 0; i < wr->num_sge; i++) {
		// NOLINTNEXTLINE(performance-no-int-to-ptr)
		add_inline(qp, (const void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
	}
}

/* Unlike a batch, a list keeps the requests that come before a bad one. */
int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct sim_qp *qp = qp_of(verbs);
	int error = 0;

	start_batch(&qp->verbs);
	for (; wr && !error; wr = wr->next) {
		build_from_list(qp, wr);
		error = submit_batch(qp, "ibv_post_send");
		if (error)
			*bad = wr;
	}
	end_batch(&qp->verbs);
	return error;
}
