// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/transfer.h"

#include "rdm/peer/order.h"

bool transfers_reserve(struct transfers *transfers)
{
	struct transfer *spare = pool_get(&transfers->pool);

	if (spare)
		pool_put(&transfers->pool, spare);
	return spare;
}

struct transfer *transfer_create(struct transfers *transfers, struct peer *peer, enum role role)
{
	struct transfer *transfer = pool_take(&transfers->pool);

	memset(&transfer->peer, 0,
	       offsetof(struct transfer, buffer) - offsetof(struct transfer, peer));
	transfer->transfers = transfers;
	transfer->peer = peer;
	transfer->role = role;
	vector_init(&transfer->buffer);
	list_init(&transfer->in_blocked);
	list_init(&transfer->in_leased);
	list_append(&peer->transfers, &transfer->in_peer);
	peer_get(peer);
	peer_watch(peer);
	return transfer;
}

bool request_awaits_answer(const struct parsed_packet *request)
{
	return request->wants_receipt || request->family == FAMILY_LONG_CTS ||
	       request->family == FAMILY_READ ||
	       (request->family == FAMILY_LONG_READ && request->runt < request->length) ||
	       request->type == PKT_FETCH_RTA || request->type == PKT_COMPARE_RTA;
}

struct transfer *transfer_accept(struct transfers *transfers, struct peer *peer, enum role role,
				 const struct parsed_packet *request)
{
	struct transfer *transfer = transfer_create(transfers, peer, role);

	transfer->msg_id = request->msg_id;
	transfer->peer_id = request->id;
	transfer->has_peer_id = request_awaits_answer(request);
	transfer->reply = request->wants_receipt ? REPLY_RECEIPT : REPLY_NONE;
	transfer->flags = request->flags & FLAG_CQ_DATA ? FI_REMOTE_CQ_DATA : 0;
	transfer->tag = request->tag;
	transfer->data = request->data;
	transfer->length = request->length;
	return transfer;
}

bool transfer_resolve_targets(struct transfer *transfer, const struct parsed_packet *request,
			      uint64_t access)
{
	char peer[ADDRESS_TEXT];

	for (uint32_t i = 0; i < request->target_count; i++) {
		const struct fi_rma_iov *range = &request->targets[i];

		if (mr_resolve(transfer_endpoint(transfer)->domain, range, access,
			       &transfer->buffer))
			continue;
		log_sparsely("%s was refused %zu bytes at %#lx: key %#lx does not allow it",
			     address_format(&transfer->peer->address, peer), range->len,
			     (unsigned long)range->addr, (unsigned long)range->key);
		transfer_abort(transfer, STATUS_BAD_REMOTE_KEY);
		return false;
	}
	return true;
}

void transfer_abort(struct transfer *transfer, enum status status)
{
	/*
	 * A receiver that reads no guard may fetch the buffer for as long as it has not answered.
	 */
	const bool is_exposed =
		transfer->is_started && !transfer->guard.word && !transfer->peer_has_aborted;

	ASSERT(status);
	transfer_note_error(transfer, status);
	transfer->needs &= NEEDS_LEASE_END | (is_exposed ? NEEDS_EOR : 0);
	transfer->is_aborted = true;
}

void transfer_abandon(struct transfer *transfer, enum status status)
{
	transfer->peer_has_aborted = true;
	transfer_abort(transfer, status);
}

void transfer_set_protocol(struct transfer *transfer, const struct protocol *protocol)
{
	if (transfer->protocol && transfer->protocol->release)
		transfer->protocol->release(transfer);
	memset(transfer->protocol_state, 0, sizeof(transfer->protocol_state));
	transfer->protocol = protocol;
}

void transfer_queue_packet_to(struct transfer *transfer, struct peer *to, struct packet *packet)
{
	packet->context = transfer;
	transfer->in_flight++;
	peer_address_packet(to, packet, transfer->transfers->packet_owner);
	peer_queue(packet);
}

void transfer_uncount(struct transfer *transfer)
{
	if (transfer->is_counted)
		peer_note_delivered(transfer->peer);
	transfer->peer->fenced_operations -= transfer->is_fenced;
	transfer->is_counted = transfer->is_fenced = false;
}

void transfer_note_delivered(struct transfer *transfer)
{
	ASSERT(!transfer->is_delivered);
	transfer->is_delivered = true;
	transfer_uncount(transfer);
	if (transfer->has_msg_id)
		order_note_delivered(transfer->peer, transfer->msg_id);
}
