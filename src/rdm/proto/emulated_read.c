// SPDX-License-Identifier: BSD-2-Clause
/*
 * The emulated read: long-CTS the other way round, in which the request serves as the first CTS.
 *
 *	RTR, with a window  ->
 *	                    <-  READRSP, with the first data and the target's id
 *	                    <-  CTSDATA, CTSDATA, ...
 *	CTS, and so on      ->
 */
#include "rdm/peer/control.h"
#include "rdm/proto/flow.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/request.h"
#include "rdm/xfer/ids.h"
#include "rdm/xfer/staging.h"

static void emulated_read_start(struct transfer *transfer)
{
	transfer->needs |= NEEDS_READRSP;
}

static bool emulated_read_send_rtr(struct transfer *transfer)
{
	const bool is_short =
		transfer->length < transfer_io(transfer)->mtu - sizeof(struct wire_ctsdata);
	struct parsed_packet request;

	request_init(transfer, is_short ? PKT_SHORT_RTR : PKT_LONGCTS_RTR, &request);
	request.credit = (uint32_t)flow_open_window(transfer);
	return request_send(transfer, &request, 0, false);
}

void emulated_read_on_readrsp(struct transfer *transfer, const struct parsed_packet *packet)
{
	const struct wire_readrsp *response = (const void *)packet->bytes;

	if (!transfer->is_started || response->length > packet->payload_size)
		return;
	transfer->needs &= ~NEEDS_READRSP;
	transfer->peer_id = response->my_id;
	transfer->has_peer_id = true;
	flow_take(transfer, 0, packet->payload, response->length);
}

static void emulated_read_accept(struct transfer *transfer, const struct parsed_packet *request)
{
	flow_of(transfer)->cleared = request->type == PKT_SHORT_RTR ?
					     transfer->length :
					     smaller(request->credit, transfer->length);
	transfer->flags &= ~FI_REMOTE_CQ_DATA;
	transfer->needs |= NEEDS_TO_SEND | NEEDS_CTS;
}

static bool emulated_read_send_readrsp(struct transfer *transfer)
{
	size_t size = flow_of(transfer)->cleared;
	struct packet *packet =
		staging_gather(transfer, sizeof(struct wire_readrsp), 0, &size, false);

	if (!packet)
		return false;
	*(struct wire_readrsp *)packet->bytes = (struct wire_readrsp){
		CONTROL_HEADER(PKT_READRSP, transfer->peer),
		.your_id = transfer->peer_id,
		.my_id = transfer_take_id(transfer),
		.length = size,
	};
	transfer->issued = size;
	transfer->is_started = true;
	transfer_queue_packet(transfer, packet);
	return true;
}

static bool emulated_read_advance(struct transfer *transfer)
{
	if (transfer->role == ROLE_INITIATOR)
		return transfer->is_started ? flow_send_cts(transfer) :
					      emulated_read_send_rtr(transfer);
	return (transfer->is_started || emulated_read_send_readrsp(transfer)) &&
	       flow_send_data(transfer);
}

const struct protocol emulated_read_protocol = {
	.name = "emulated read",
	.shown_as = INSPECT_EMULATED_READ,
	.start = emulated_read_start,
	.accept = emulated_read_accept,
	.advance = emulated_read_advance,
	.release = flow_release,
};
