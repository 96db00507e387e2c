// SPDX-License-Identifier: BSD-2-Clause
/* What all requests have in common. */
#include "base/params.h"
#include "rdm/proto/protocols.h"

void request_begin(const struct peer *peer, enum packet_type type, struct parsed *request)
{
	parsed_init(request, type);
	request->sender = peer->rdm->base.address;
	request->connection = request->sender.qkey;
	/* Until it has answered, the peer may have no idea who we are. */
	if (!peer->has_answered || peer->features & WANTS_CONSTANT_HEADER)
		request->flags = FLAG_ADDRESS;
	else if (peer->features & WANTS_CONNECTION)
		request->flags = FLAG_CONNECTION;
}

void request_of(const struct transfer *transfer, enum packet_type type, struct parsed *request)
{
	const uint64_t flags = transfer->flags;

	request_begin(transfer->peer, type + !!(flags & FI_TAGGED), request);
	request->flags |= (flags & FI_SEND ? FLAG_MESSAGE :
			   flags & FI_RMA  ? FLAG_RMA :
					     FLAG_ATOMIC) |
			  (flags & FI_TAGGED ? FLAG_TAGGED : 0) |
			  (flags & FI_REMOTE_CQ_DATA ? FLAG_CQ_DATA : 0);
	request->message = transfer->message;
	request->id = transfer->id;
	request->credit = (uint32_t)params.tx_min_credits;
	request->datatype = transfer->datatype;
	request->operation = transfer->operation;
	request->length = transfer->length;
	request->runt = transfer->runt;
	request->tag = transfer->tag;
	request->data = transfer->data;
	request->target_count = transfer->remote_count;
	memcpy(request->targets, transfer->remote,
	       transfer->remote_count * sizeof(struct fi_rma_iov));
}

bool request_send(struct transfer *transfer, struct parsed *request, size_t most, bool streaming)
{
	struct packet *packet = data_gather(transfer, wire_header_size(request), transfer->issued,
					    &most, streaming);

	if (!packet)
		return false;
	request->offset = transfer->issued;
	wire_write_header(request, packet->bytes);
	transfer->issued += most;
	transfer->requested = true;
	transfer_post(transfer, packet);
	return true;
}

bool request_send_alone(struct peer *peer, const struct parsed *request, enum purpose purpose)
{
	struct packet *packet = packet_get(peer->rdm, PACKET_SMALL, true);

	if (!packet)
		return false;
	wire_write_header(request, packet->bytes);
	packet_set_send(packet, wire_header_size(request));
	packet->message = request->message;
	outbox_add(peer, packet, purpose);
	return true;
}
