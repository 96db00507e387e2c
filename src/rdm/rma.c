// SPDX-License-Identifier: BSD-2-Clause
/* The RMA calls. */
#include "rdm/select.h"

/* Takes as much of the remote ranges as the local buffers are long. */
static int take_ranges(struct transfer *transfer, const struct call *call)
{
	uint64_t left = transfer->length;

	if (!call->remote_count || call->remote_count > VECTOR_LIMIT)
		return refuse(FI_EINVAL, "an RMA has from 1 to %d remote ranges", VECTOR_LIMIT);
	for (size_t i = 0; i < call->remote_count; i++) {
		struct fi_rma_iov range = call->remote[i];

		range.len = smaller(range.len, left);
		left -= range.len;
		if (range.len || (!transfer->length && !i))
			transfer->remote[transfer->remote_count++] = range;
	}
	return left ? refuse(FI_EINVAL, "an RMA's remote ranges are shorter than its buffers") : 0;
}

static ssize_t post(struct endpoint *endpoint, const struct call *given)
{
	struct call call = *given;
	struct transfer *transfer;
	int status;

	call.flags |= FI_RMA;
	lock_take(&endpoint->lock);
	status = transfer_prepare(rdm_of(endpoint), &call, false, &transfer);
	if (!status) {
		status = take_ranges(transfer, &call);
		if (status)
			transfer_free(transfer);
		else
			transfer_launch(transfer, select_protocol);
	}
	lock_drop(&endpoint->lock);
	return status;
}

DEFINE_RMA_OPS(rdm_rma_ops, post)
