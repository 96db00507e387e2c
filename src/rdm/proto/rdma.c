// SPDX-License-Identifier: BSD-2-Clause
/* A read or a write that the NICs do by themselves. The target's provider never hears of it. */
#include "rdm/proto/protocols.h"

static void start(struct transfer *transfer)
{
	transfer->limit = transfer->length;
	data_expose_if_worthwhile(transfer, transfer->flags & FI_READ ? ACCESS_LOCAL_WRITE : 0);
}

static bool advance(struct transfer *transfer)
{
	return data_move_by_rdma(transfer, transfer->flags & FI_READ ? ACTION_READ : ACTION_WRITE);
}

const struct protocol rdma_protocol = { "RDMA", start, NULL, NULL, advance };
