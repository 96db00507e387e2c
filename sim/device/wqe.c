// SPDX-License-Identifier: BSD-2-Clause
#include "device/wqe.h"

#include <string.h>

static const char *check_header(const struct efa_wqe *wqe)
{
	if (wqe->ctrl1 & EFA_WQE_EXTENSION)
		return "has reserved bit 6 of its first control byte set";
	if ((wqe->ctrl2 & EFA_WQE_FIRST_LAST_SIGNALED) != EFA_WQE_FIRST_LAST_SIGNALED)
		return "lacks one of the bits for first, last and completion, which must all be set";
	if (wqe->ctrl2 & ~(EFA_WQE_FIRST_LAST_SIGNALED | EFA_WQE_PHASE))
		return "has a reserved bit of its second control byte set";
	if (wqe->ctrl3 & ~EFA_WQE_HINTS || wqe->reserved ||
	    (wqe->reserved_words[0] | wqe->reserved_words[1] | wqe->reserved_words[2]))
		return "has a reserved byte of its header set";
	return (wqe->ctrl1 & EFA_WQE_OPERATION) > SIM_WRITE ? "has an unknown operation" : NULL;
}

static const char *decode_inline(const struct sim_qp *qp, const struct efa_wqe *wqe,
				 struct sim_wr *wr)
{
	const uint8_t *data = (const uint8_t *)wqe + offsetof(struct efa_wqe, body);
	const bool is_wide = qp->made.wqe_size == EFA_WIDE_WQE_SIZE;

	if (wr->operation == SIM_READ || (wr->operation == SIM_WRITE && !is_wide))
		return "is inline, which only a send or a write in a wide entry can be";
	if (wqe->count >
	    (is_wide ? sim_device_most_inline(qp->device) : qp->device->profile->inline_size))
		return "has a count of inline bytes that is more than an entry holds";
	if (wr->operation == SIM_WRITE)
		data += sizeof(struct efa_sge);
	if (is_wide)
		memcpy(wr->inline_data, data, SIM_MAX_WIDE_INLINE);
	else
		memcpy(wr->inline_data, data, EFA_WQE_INLINE);
	wr->length = wqe->count;
	return NULL;
}

static const char *decode_sges(const struct sim_qp *qp, const struct efa_wqe *wqe,
			       struct sim_wr *wr)
{
	const bool is_rdma = wr->operation != SIM_SEND;

	if (wqe->count > (is_rdma ? 1 : qp->device->profile->send_sges))
		return "has a count of SGEs that is more than its operation takes";
	for (wr->sge_count = 0; wr->sge_count < wqe->count; wr->sge_count++) {
		const struct efa_sge sge = wqe->body[is_rdma + wr->sge_count];

		if (sge.key & ~EFA_KEY_MASK)
			return "has reserved bits set above the 24 of an lkey";
		wr->sges[wr->sge_count] = sge;
		wr->length += sge.length;
	}
	return NULL;
}

const char *wqe_decode(const struct sim_qp *qp, const struct efa_wqe *wqe, struct sim_wr *wr)
{
	const char *flaw = check_header(wqe);

	wr->request_id = wqe->request_id;
	wr->ah = wqe->ah;
	wr->dest_qp = wqe->dest_qp;
	wr->operation = flaw ? SIM_SEND : wqe->ctrl1 & EFA_WQE_OPERATION;
	wr->has_immediate = wqe->ctrl1 & EFA_WQE_HAS_IMMEDIATE;
	wr->is_inline = wqe->ctrl1 & EFA_WQE_IS_INLINE;
	wr->immediate = wqe->immediate;
	wr->qkey = wqe->qkey;
	wr->sge_count = 0;
	wr->length = 0;
	if (!flaw)
		flaw = wr->is_inline ? decode_inline(qp, wqe, wr) : decode_sges(qp, wqe, wr);
	if (flaw || wr->operation == SIM_SEND)
		return flaw;
	wr->rkey = wqe->body[0].key;
	wr->remote_address = wqe->body[0].address;
	if (wr->operation == SIM_READ && wr->has_immediate)
		return "is a read with immediate data";
	return wqe->body[0].length != wr->length ?
		       "has a remote length that is not the count of its local bytes" :
		       NULL;
}

/* libefa marks only the first descriptor as first, and the stock provider marks them all. */
const char *descriptor_check(const struct sim_qp *qp, const struct efa_descriptor *descriptor,
			     uint32_t place)
{
	if (descriptor->key_and_flags & EFA_RECEIVE_RESERVED)
		return "has reserved bits set above the 24 of an lkey";
	if (!place && !(descriptor->key_and_flags & EFA_RECEIVE_FIRST))
		return "begins a receive without the bit for first; was the doorbell rung past what was written?";
	if (place + 1 >= qp->made.receive_sges && !(descriptor->key_and_flags & EFA_RECEIVE_LAST))
		return "lacks the bit for last, though its receive can have no more SGEs";
	return NULL;
}
