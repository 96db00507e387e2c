// SPDX-License-Identifier: BSD-2-Clause
/*
 * The long-CTS subprotocol: a message or an emulated write of any size, with no RDMA.
 *
 *	LONGCTS RTM or RTW, with the first data  ->
 *	                                         <-  CTS
 *	CTSDATA, CTSDATA, ...                    ->
 *	                                         <-  CTS, and so on
 */
#include "rdm/proto/flow.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/request.h"

static void long_cts_start(struct transfer *transfer)
{
	transfer->needs |= NEEDS_CTS | (transfer_wants_receipt(transfer) ? NEEDS_RECEIPT : 0);
}

static bool long_cts_send_request(struct transfer *transfer)
{
	static const enum packet_type types[2][2] = {
		{ PKT_LONGCTS_MSGRTM, PKT_DC_LONGCTS_MSGRTM },
		{ PKT_LONGCTS_RTW, PKT_DC_LONGCTS_RTW },
	};
	const bool is_write = transfer->flags & FI_RMA;
	/* After a READ_NACK a message carries on from its runt, and a write starts over. */
	const bool carries_on = flow_of(transfer)->after_nack && !is_write;
	struct parsed_packet request;

	request_init(transfer, types[is_write][transfer_wants_receipt(transfer)], &request);
	if (carries_on)
		request.flags |= FLAG_AFTER_NACK;
	/* The receiver always sends a CTS, so at least one byte must be left for it to ask for. */
	return request_send(transfer, &request, carries_on ? 0 : transfer->length - 1, false);
}

static bool long_cts_advance(struct transfer *transfer)
{
	if (transfer->role != ROLE_INITIATOR)
		return flow_send_cts(transfer);
	return transfer->is_started ? flow_send_data(transfer) : long_cts_send_request(transfer);
}

/* The request's own data counts as the first window. */
static void long_cts_accept(struct transfer *transfer, const struct parsed_packet *request)
{
	struct cts_flow *flow = flow_of(transfer);
	const size_t size = smaller(request->payload_size, transfer->length - flow->arrived);

	flow->cleared = flow->arrived + size;
	flow_take(transfer, flow->arrived, request->payload, size);
}

void long_cts_take_over_sender(struct transfer *transfer)
{
	transfer_set_protocol(transfer, &long_cts_protocol);
	flow_of(transfer)->after_nack = true;
	transfer->is_started = false;
	transfer->needs = NEEDS_TO_SEND;
	long_cts_start(transfer);
}

void long_cts_take_over_receiver(struct transfer *transfer, const struct parsed_packet *request,
				 uint64_t arrived)
{
	transfer_set_protocol(transfer, &long_cts_protocol);
	flow_of(transfer)->arrived = arrived;
	transfer->peer_id = request->id;
	transfer->reply = request->wants_receipt ? REPLY_RECEIPT : REPLY_NONE;
	transfer->needs = 0;
	long_cts_accept(transfer, request);
}

const struct protocol long_cts_protocol = {
	.name = "long-CTS",
	.shown_as = INSPECT_LONG_CTS,
	.start = long_cts_start,
	.accept = long_cts_accept,
	.advance = long_cts_advance,
	.release = flow_release,
};
