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
	.start = rdma_start,
	.advance = rdma_advance,
};
