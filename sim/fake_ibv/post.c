// SPDX-License-Identifier: BSD-2-Clause
/*
 * Taking work requests. Only what the real library checks is checked here; keys, lengths and
 * addresses are the device's business, and fail in a completion.
 */
#include "fake_ibv/qp.h"

#include <endian.h>

static struct standin_qp *qp_of_builder(const struct ibv_qp_ex *verbs)
{
	return qp_of(&verbs->qp_base);
}

static int check_room(const struct standin_qp *qp, unsigned int flags)
{
	const enum ibv_qp_state state = qp->verbs.qp_base.state;

	if (state != IBV_QPS_RTS && state != IBV_QPS_SQD)
		return EINVAL;
	if (!(flags & IBV_SEND_SIGNALED || qp->signal_all) ||
	    flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE))
		return EINVAL;
	return requests_in_flight(&qp->sends) == qp->sends.depth ? ENOMEM : 0;
}

/* Adds a request to the batch. After an error the whole batch is void, and this returns NULL. */
static struct sim_wr *wr_begin(struct standin_qp *qp, uint64_t wr_id, unsigned int flags,
			       enum sim_operation operation)
{
	struct sim_wr *work;

	if (!qp->batch_error)
		qp->batch_error = check_room(qp, flags);
	if (unlikely(qp->batch_error))
		return NULL;
	work = &qp->batch[qp->batch_size++];
	memset(work, 0, offsetof(struct sim_wr, sges));
	work->request_id = request_add(&qp->sends, wr_id);
	work->operation = (uint8_t)operation;
	return work;
}

/* Returns the request that is being built, if @valid; otherwise voids the batch. */
static struct sim_wr *wr_current(struct standin_qp *qp, bool valid)
{
	if (unlikely(!valid || !qp->batch_size) && !qp->batch_error)
		qp->batch_error = EINVAL;
	return unlikely(qp->batch_error) ? NULL : &qp->batch[qp->batch_size - 1];
}

static struct sim_wr *begin_built(struct ibv_qp_ex *verbs, enum sim_operation operation)
{
	return wr_begin(qp_of_builder(verbs), verbs->wr_id, verbs->wr_flags, operation);
}

static void set_immediate(struct sim_wr *work, __be32 immediate)
{
	if (work) {
		work->has_immediate = true;
		work->immediate = be32toh(immediate);
	}
}

static struct sim_wr *begin_rdma(struct ibv_qp_ex *verbs, enum sim_operation operation,
				 uint32_t rkey, uint64_t address)
{
	struct sim_wr *work = begin_built(verbs, operation);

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
	struct sim_wr *work = wr_current(qp_of_builder(verbs), ah);

	if (work) {
		work->ah = ah_of(ah)->number;
		work->dest_qp = (uint16_t)qp_number;
		work->qkey = qkey;
	}
}

static void set_sges(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *sges)
{
	struct standin_qp *qp = qp_of_builder(verbs);
	struct sim_wr *work = wr_current(qp, true);

	if (!work ||
	    !wr_current(qp, count <= (work->operation == SIM_SEND ? qp->cap.max_send_sge : 1)))
		return;
	work->sge_count = (uint8_t)count;
	work->length = 0;
	for (size_t i = 0; i < count; i++) {
		work->sges[i] = (struct efa_sge){ sges[i].length, sges[i].lkey & EFA_KEY_MASK,
						  sges[i].addr };
		work->length += sges[i].length;
	}
}

static void set_sge(struct ibv_qp_ex *verbs, uint32_t lkey, uint64_t address, uint32_t length)
{
	struct sim_wr *work = wr_current(qp_of_builder(verbs), true);

	if (work) {
		work->sges[0] = (struct efa_sge){ length, lkey & EFA_KEY_MASK, address };
		work->sge_count = 1;
		work->length = length;
	}
}

/* Starts a request's inline data, and overwrites what an earlier call gave. */
static void begin_inline(struct standin_qp *qp)
{
	struct sim_wr *work = wr_current(qp, true);

	if (work) {
		work->is_inline = true;
		work->length = work->sge_count = 0;
	}
}

static void add_inline(struct standin_qp *qp, const void *data, size_t length)
{
	struct sim_wr *work = wr_current(qp, true);

	if (!work || !wr_current(qp, (work->operation == SIM_SEND ||
				      (work->operation == SIM_WRITE && qp->writes_inline)) &&
					     length <= qp->cap.max_inline_data - work->length))
		return;
	if (length)
		memcpy(work->inline_data + work->length, data, length);
	work->length += length;
}

static void set_inline_list(struct ibv_qp_ex *verbs, size_t count, const struct ibv_data_buf *list)
{
	begin_inline(qp_of_builder(verbs));
	for (size_t i = 0; i < count; i++)
		add_inline(qp_of_builder(verbs), list[i].addr, list[i].length);
}

static void set_inline(struct ibv_qp_ex *verbs, void *data, size_t length)
{
	set_inline_list(verbs, 1, &(struct ibv_data_buf){ data, length });
}

static void set_hints(struct efa_qp_extension *extension, uint32_t hints)
{
}

static void start_batch(struct ibv_qp_ex *verbs)
{
	standin_lock(&qp_of_builder(verbs)->send_lock, "ibv_wr_start");
}

/* Takes back whatever has not been submitted. */
static void end_batch(struct ibv_qp_ex *verbs)
{
	struct standin_qp *qp = qp_of_builder(verbs);

	if (unlikely(qp->batch_size))
		qp->sends.taken -= qp->batch_size;
	qp->batch_size = 0;
	qp->batch_error = 0;
	standin_unlock(&qp->send_lock);
}

static int submit_batch(struct standin_qp *qp, const char *call)
{
	const int error =
		qp->batch_error ? qp->batch_error : injected(qp->verbs.qp_base.context, call);

	if (error)
		return error;
	sim_qp_post_sends(qp->qp, qp->batch, qp->batch_size, call);
	qp->batch_size = 0;
	return 0;
}

static int complete_batch(struct ibv_qp_ex *verbs)
{
	const int error = submit_batch(qp_of_builder(verbs), "ibv_wr_complete");

	end_batch(verbs);
	return error;
}

/* As on the device, a builder that was not asked for is a null pointer. */
void qp_set_builders(struct standin_qp *qp, uint64_t operations)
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

static void build_from_list(struct standin_qp *qp, const struct ibv_send_wr *wr)
{
	struct sim_wr *work = wr_begin(qp, wr->wr_id, wr->send_flags, SIM_SEND);

	if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		set_immediate(work, wr->imm_data);
	else
		wr_current(qp, wr->opcode == IBV_WR_SEND);
	set_address(&qp->verbs, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		set_sges(&qp->verbs, (size_t)wr->num_sge, wr->sg_list);
		return;
	}
	begin_inline(qp);
	for (int i = 0; i < wr->num_sge; i++) {
		// NOLINTNEXTLINE(performance-no-int-to-ptr)
		add_inline(qp, (const void *)(uintptr_t)wr->sg_list[i].addr, wr->sg_list[i].length);
	}
}

/* Unlike a batch, a list keeps the requests that come before a bad one. */
int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct standin_qp *qp = qp_of(verbs);
	int error = 0;

	standin_lock(&qp->send_lock, "ibv_post_send");
	for (; wr && !error; wr = wr->next) {
		build_from_list(qp, wr);
		error = submit_batch(qp, "ibv_post_send");
		if (error)
			*bad = wr;
	}
	end_batch(&qp->verbs);
	return error;
}

/* A receive without SGEs keeps its slot for good, and the device never hears of it. */
static int add_receive(struct standin_qp *qp, const struct ibv_recv_wr *wr)
{
	const enum ibv_qp_state state = qp->verbs.qp_base.state;
	const int error = injected(qp->verbs.qp_base.context, "ibv_post_recv");
	const uint32_t count = (uint32_t)wr->num_sge;
	struct efa_descriptor descriptors[SIM_MAX_SGES];
	uint16_t request_id;

	if (unlikely(error))
		return error;
	if (state == IBV_QPS_RESET || state == IBV_QPS_ERR || count > qp->cap.max_recv_sge)
		return EINVAL;
	if (requests_in_flight(&qp->receives) == qp->receives.depth)
		return ENOMEM;
	request_id = request_add(&qp->receives, wr->wr_id);
	for (uint32_t i = 0; i < count; i++)
		descriptors[i] =
			(struct efa_descriptor){ wr->sg_list[i].addr, request_id,
						 (uint16_t)smaller(wr->sg_list[i].length,
								   UINT16_MAX),
						 (wr->sg_list[i].lkey & EFA_KEY_MASK) |
							 (i + 1 == count ? EFA_RECEIVE_LAST : 0) };
	if (count)
		sim_qp_post_receive(qp->qp, descriptors, count, "ibv_post_recv");
	return 0;
}

int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct standin_qp *qp = qp_of(verbs);
	int error = 0;

	standin_lock(&qp->receive_lock, "ibv_post_recv");
	for (; wr && !error; wr = wr->next) {
		error = add_receive(qp, wr);
		if (error)
			*bad = wr;
	}
	standin_unlock(&qp->receive_lock);
	return error;
}
