// SPDX-License-Identifier: BSD-2-Clause
/* Reading completions, one struct at a time or one field at a time. */
#include "fake_ibv/cq.h"

#include <endian.h>

static enum ibv_wc_status verbs_status(enum efa_status status)
{
	static const enum ibv_wc_status statuses[] = {
		[EFA_OK] = IBV_WC_SUCCESS,
		[EFA_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[EFA_INTERNAL_ERROR] = IBV_WC_LOC_QP_OP_ERR,
		[EFA_UNSUPPORTED_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
		[EFA_BAD_AH] = IBV_WC_LOC_QP_OP_ERR,
		[EFA_BAD_LKEY] = IBV_WC_LOC_PROT_ERR,
		[EFA_BAD_LENGTH] = IBV_WC_LOC_LEN_ERR,
		[EFA_REMOTE_BAD_ADDRESS] = IBV_WC_REM_ACCESS_ERR,
		[EFA_REMOTE_ABORT] = IBV_WC_REM_ABORT_ERR,
		[EFA_REMOTE_BAD_QP] = IBV_WC_REM_INV_RD_REQ_ERR,
		[EFA_REMOTE_RNR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[EFA_REMOTE_BAD_LENGTH] = IBV_WC_REM_INV_REQ_ERR,
		[EFA_REMOTE_BAD_STATUS] = IBV_WC_BAD_RESP_ERR,
		[EFA_UNRESPONSIVE] = IBV_WC_RESP_TIMEOUT_ERR,
		[EFA_REMOTE_UNKNOWN_PEER] = IBV_WC_REM_OP_ERR,
		[EFA_UNREACHABLE] = IBV_WC_RESP_TIMEOUT_ERR,
		[EFA_REMOTE_FEATURE_MISMATCH] = IBV_WC_REM_INV_REQ_ERR,
	};

	if (status && (status >= ARRAY_SIZE(statuses) || !statuses[status]))
		return IBV_WC_GENERAL_ERR;
	return statuses[status];
}

static bool is_send(const struct efa_cqe *cqe)
{
	return cqe->flags & EFA_CQE_SEND_QUEUE;
}

/* The library has no opcode for a read, and calls it a send. */
static enum ibv_wc_opcode opcode_of(const struct efa_cqe *cqe)
{
	if (efa_cqe_operation(cqe) == SIM_WRITE)
		return is_send(cqe) ? IBV_WC_RDMA_WRITE : IBV_WC_RECV_RDMA_WITH_IMM;
	return is_send(cqe) ? IBV_WC_SEND : IBV_WC_RECV;
}

static uint32_t length_of(const struct efa_cqe *cqe)
{
	if (is_send(cqe))
		return 0;
	return cqe->length |
	       (efa_cqe_operation(cqe) == SIM_WRITE ? (uint32_t)cqe->length_high << 16 : 0);
}

static inline const struct efa_cqe *take_cqe(struct standin_cq *cq)
{
	const uint32_t depth = (uint32_t)cq->verbs.cqe;

	for (uint32_t left = cq->sub_cqs; left; left--) {
		const uint32_t ring = cq->turn, position = cq->taken[ring];
		const struct efa_cqe *cqe = (const struct efa_cqe *)cq->entries +
					    (size_t)ring * depth + (position & (depth - 1));

		cq->turn = (ring + 1) & (cq->sub_cqs - 1);
		if ((__atomic_load_n(&cqe->flags, __ATOMIC_ACQUIRE) & EFA_CQE_PHASE) ==
		    !(position & depth)) {
			cq->taken[ring]++;
			cq->consumed++;
			return cqe;
		}
	}
	return NULL;
}

/* Makes the next entry the current one. Returns 0, ENOENT, or EINVAL for one without its QP. */
static inline int poll_advance(struct standin_cq *cq)
{
	const struct efa_cqe *cqe = take_cqe(cq);
	const struct standin_qp_number *number;
	struct request_table *table;

	if (!cqe)
		return ENOENT;
	number = &context_of(cq->verbs.context)->qps[cqe->qp];
	if (unlikely(!number->qp))
		return EINVAL;
	table = is_send(cqe) ? &number->qp->sends : &number->qp->receives;
	if (cqe->flags & EFA_CQE_UNSOLICITED) {
		table = NULL;
	} else if (unlikely((cqe->request_id & ~table->mask) != table->generation ||
			    !requests_in_flight(table))) {
		if (!number->inherits)
			return EINVAL;
		table = NULL;
	}
	cq->current = cqe;
	cq->current_table = table;
	cq->verbs.wr_id = table ? table->wr_ids[cqe->request_id & table->mask] : 0;
	cq->verbs.status = verbs_status(cqe->status);
	return 0;
}

/* Frees the current entry's slot in its queue, which happens only as the caller moves on. */
static inline void poll_release_wr(struct standin_cq *cq)
{
	if (cq->current_table)
		request_remove(cq->current_table, cq->current->request_id);
	cq->current_table = NULL;
}

static inline void poll_begin(struct standin_cq *cq, const char *call)
{
	sim_before_poll(cq->cq, call);
	standin_lock(&cq->lock, call);
	cq->current = NULL;
}

static inline void poll_finish(struct standin_cq *cq, bool took_any)
{
	/*
	 * A poller that gets only RNR completions is still waiting for its peer, and counts as
	 * idle.
	 */
	const bool found = cq->current && cq->current->status != EFA_REMOTE_RNR;

	if (took_any)
		sim_cq_consumed(cq->cq, cq->consumed);
	standin_unlock(&cq->lock);
	sim_after_verbs_poll(found);
}

/* Fills @wc. The fields that a send's completion lacks keep their old bytes. */
static void fill_wc(struct ibv_wc *wc, const struct standin_cq *cq)
{
	const struct efa_cqe *cqe = cq->current;

	wc->wr_id = cq->verbs.wr_id;
	wc->status = cq->verbs.status;
	wc->opcode = opcode_of(cqe);
	wc->vendor_err = cqe->status;
	wc->qp_num = cqe->qp;
	wc->wc_flags = 0;
	if (is_send(cqe))
		return;
	wc->byte_len = length_of(cqe);
	wc->src_qp = cqe->source_qp;
	wc->slid = cqe->ah;
	wc->sl = 0;
	if (cqe->flags & EFA_CQE_HAS_IMMEDIATE) {
		wc->imm_data = htobe32(cqe->immediate);
		wc->wc_flags = IBV_WC_WITH_IMM;
	}
}

/* An entry without its QP is swallowed if a good one came before it in the same call. */
int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *entries)
{
	struct standin_cq *cq = cq_of(verbs);
	int error = injected(verbs->context, "ibv_poll_cq"), filled = 0;

	if (error)
		return -error;
	poll_begin(cq, "ibv_poll_cq");
	while (filled < count && !(error = poll_advance(cq))) {
		fill_wc(&entries[filled++], cq);
		poll_release_wr(cq);
	}
	poll_finish(cq, filled || error == EINVAL);
	return filled || error == ENOENT ? filled : -error;
}

static struct standin_cq *cq_of_extended(const struct ibv_cq_ex *verbs)
{
	return OWNER_OF(verbs, struct standin_cq, verbs);
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	struct standin_cq *cq = cq_of_extended(verbs);
	int error = attr->comp_mask ? EINVAL : injected(verbs->context, "ibv_start_poll");

	if (unlikely(error))
		return error;
	poll_begin(cq, "ibv_start_poll");
	error = poll_advance(cq);
	if (error)
		poll_finish(cq, error == EINVAL);
	return error;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	poll_release_wr(cq_of_extended(verbs));
	return poll_advance(cq_of_extended(verbs));
}

static void end_poll(struct ibv_cq_ex *verbs)
{
	poll_release_wr(cq_of_extended(verbs));
	poll_finish(cq_of_extended(verbs), true);
}

#define READER(type, name, value)                                           \
	static type read_##name(struct ibv_cq_ex *verbs)                    \
	{                                                                   \
		const struct efa_cqe *cqe = cq_of_extended(verbs)->current; \
		return (type)(value);                                       \
	}

READER(enum ibv_wc_opcode, opcode, opcode_of(cqe))
READER(uint32_t, vendor_err, cqe->status)
READER(unsigned int, wc_flags, cqe->flags &EFA_CQE_HAS_IMMEDIATE ? IBV_WC_WITH_IMM : 0)
READER(uint32_t, byte_len, length_of(cqe))
READER(__be32, imm_data, htobe32(cqe->immediate))
READER(uint32_t, qp_num, cqe->qp)
READER(uint32_t, src_qp, cqe->source_qp)
READER(uint32_t, slid, cqe->ah)

static uint8_t read_zero(struct ibv_cq_ex *verbs)
{
	return 0;
}

static int read_gid(struct efa_cq_extension *extension, union ibv_gid *gid)
{
	const struct efa_cqe *cqe = OWNER_OF(extension, struct standin_cq, extension)->current;

	if (cqe->ah != EFA_NO_AH)
		return -ENOENT;
	memcpy(gid->raw, cqe->source_gid.raw, sizeof(gid->raw));
	return 0;
}

static bool read_unsolicited(struct efa_cq_extension *extension)
{
	return OWNER_OF(extension, struct standin_cq, extension)->current->flags &
	       EFA_CQE_UNSOLICITED;
}

/* As on the device, a reader that was not asked for is a null pointer. */
void cq_set_readers(struct standin_cq *cq, uint64_t fields, uint64_t efa_fields)
{
	struct ibv_cq_ex *verbs = &cq->verbs;

	verbs->start_poll = start_poll;
	verbs->next_poll = next_poll;
	verbs->end_poll = end_poll;
	verbs->read_opcode = read_opcode;
	verbs->read_vendor_err = read_vendor_err;
	verbs->read_wc_flags = read_wc_flags;
	verbs->read_byte_len = fields & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL;
	verbs->read_imm_data = fields & IBV_WC_EX_WITH_IMM ? read_imm_data : NULL;
	verbs->read_qp_num = fields & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL;
	verbs->read_src_qp = fields & IBV_WC_EX_WITH_SRC_QP ? read_src_qp : NULL;
	verbs->read_slid = fields & IBV_WC_EX_WITH_SLID ? read_slid : NULL;
	verbs->read_sl = fields & IBV_WC_EX_WITH_SL ? read_zero : NULL;
	verbs->read_dlid_path_bits = fields & IBV_WC_EX_WITH_DLID_PATH_BITS ? read_zero : NULL;
	cq->extension.read_gid = efa_fields & EFA_WC_GID ? read_gid : NULL;
	cq->extension.is_unsolicited = efa_fields & EFA_WC_UNSOLICITED ? read_unsolicited : NULL;
}
