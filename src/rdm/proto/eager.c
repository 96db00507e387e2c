// SPDX-License-Identifier: BSD-2-Clause
/* Eager: a message or a write that fits one packet. */
#include "rdm/proto/protocols.h"

static void start(struct transfer *transfer)
{
	if (wants_receipt(transfer))
		transfer->needs |= NEEDS_RECEIPT;
}

static bool advance(struct transfer *transfer)
{
	static const enum packet_type types[2][2] = {
		{ TYPE_EAGER, TYPE_ACKED_EAGER }, { TYPE_EAGER_WRITE, TYPE_ACKED_EAGER_WRITE }
	};
	struct parsed request;

	request_of(transfer, types[!!(transfer->flags & FI_RMA)][wants_receipt(transfer)],
		   &request);
	return request_send(transfer, &request, transfer->length, false);
}

static void accept(struct transfer *transfer, const struct parsed *request)
{
	data_scatter(transfer, 0, request->payload, request->payload_size);
}

const struct protocol eager_protocol = { "eager", start, accept, NULL, advance };
