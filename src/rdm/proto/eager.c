// SPDX-License-Identifier: BSD-2-Clause
/*
 * The eager subprotocol: a message or an emulated write that fits one packet. Most such messages
 * need no transfer, and rdm/eager.c handles them. This is for the rest: those that have several
 * buffers, want a receipt, need a GPU copy, or come before the handshake.
 */
#include "rdm/proto/protocols.h"
#include "rdm/proto/request.h"
#include "rdm/xfer/staging.h"

static void eager_start(struct transfer *transfer)
{
	if (transfer_wants_receipt(transfer))
		transfer->needs |= NEEDS_RECEIPT;
}

static bool eager_advance(struct transfer *transfer)
{
	static const enum packet_type types[2][2] = {
		{ PKT_EAGER_MSGRTM, PKT_DC_EAGER_MSGRTM },
		{ PKT_EAGER_RTW, PKT_DC_EAGER_RTW },
	};
	struct parsed_packet request;

	request_init(transfer,
		     types[!!(transfer->flags & FI_RMA)][transfer_wants_receipt(transfer)],
		     &request);
	return request_send(transfer, &request, transfer->length, false);
}

static void eager_accept(struct transfer *transfer, const struct parsed_packet *request)
{
	staging_scatter(transfer, 0, request->payload, request->payload_size);
}

const struct protocol eager_protocol = {
	.name = "eager",
	.shown_as = INSPECT_EAGER,
	.start = eager_start,
	.accept = eager_accept,
	.advance = eager_advance,
};
