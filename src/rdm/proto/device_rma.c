// SPDX-License-Identifier: BSD-2-Clause
/* An RMA that the NICs do by themselves, as RDMA reads or writes. The target runs no protocol. */
#include "rdm/xfer/rdma.h"

#include "rdm/proto/protocols.h"

static void rdma_start(struct transfer *transfer)
{
	rdma_register_large(transfer, transfer->flags & FI_READ ? ACCESS_LOCAL_WRITE : 0);
}

static bool rdma_advance(struct transfer *transfer)
{
	return rdma_move(transfer, transfer->flags & FI_READ ? OP_READ : OP_WRITE,
			 transfer->length);
}

const struct protocol rdma_protocol = {
	.name = "RDMA",
	.shown_as = INSPECT_RDMA,
	.start = rdma_start,
	.advance = rdma_advance,
};

static void refuse_write(struct transfer *transfer)
{
	transfer_abort(transfer, STATUS_CANNOT_KEEP_ORDER);
}

static bool send_nothing(struct transfer *transfer)
{
	return true;
}

const struct protocol refused_write_protocol = {
	.name = "no protocol, as only RDMA keeps each 128 bytes in order",
	.shown_as = INSPECT_RDMA,
	.start = refuse_write,
	.advance = send_nothing,
};
