// SPDX-License-Identifier: BSD-2-Clause
/*
 * An emulated read: long-CTS the other way round, with the request as the first CTS.
 *
 *	request, with a window  ->
 *	                        <-  response, with the first data and the target's id
 *	                        <-  data, data, ...
 *	CTS, and so on          ->
 */
#include "rdm/proto/protocols.h"

static void start(struct transfer *transfer)
{
	transfer->needs |= NEEDS_RESPONSE;
}

static bool send_request(struct transfer *transfer)
{
	const bool is_short =
		transfer->length < transfer->peer->rdm->mtu - sizeof(struct wire_cts_data);
	struct parsed request;

	request_of(transfer, is_short ? TYPE_SHORT_READ : TYPE_LONG_CTS_READ, &request);
	request.credit = (uint32_t)stream_grant(transfer);
	return request_send(transfer, &request, 0, false);
}

bool emulated_read_on_response(struct peer *peer, const struct parsed *packet)
{
	const struct wire_read_response *response = (const void *)packet->bytes;
	struct transfer *transfer = transfer_find(peer, response->your_id, NEEDS_RESPONSE);

	if (!transfer || transfer->protocol != &emulated_read_protocol || !transfer->requested ||
	    response->length > packet->payload_size)
		return true;
	transfer->needs &= ~NEEDS_RESPONSE;
	transfer->peer_id = response->my_id;
	transfer->knows_peer_id = true;
	stream_take(transfer, 0, packet->payload, response->length);
	transfer_run(transfer);
	return true;
}

static void accept(struct transfer *transfer, const struct parsed *request)
{
	transfer->limit = request->type == TYPE_SHORT_READ ?
				  transfer->length :
				  smaller(request->credit, transfer->length);
	transfer->flags &= ~FI_REMOTE_CQ_DATA;
	transfer->needs |= NEEDS_TURN | NEEDS_CREDIT;
}

static bool send_response(struct transfer *transfer)
{
	size_t size = transfer->limit;
	struct packet *packet =
		data_gather(transfer, sizeof(struct wire_read_response), 0, &size, false);

	if (!packet)
		return false;
	*(struct wire_read_response *)packet->bytes = (struct wire_read_response){
		HEADER_OF(TYPE_READ_RESPONSE), .connection = connection_of(transfer),
		.your_id = transfer->peer_id, .my_id = transfer->id, .length = size
	};
	transfer->issued = size;
	transfer->requested = true;
	transfer_post(transfer, packet);
	return true;
}

static bool advance(struct transfer *transfer)
{
	if (transfer->role == ROLE_INITIATOR)
		return transfer->requested ? stream_send_credit(transfer) : send_request(transfer);
	return (transfer->requested || send_response(transfer)) && stream_send(transfer);
}

const struct protocol emulated_read_protocol = { "emulated read", start, accept, NULL, advance };
