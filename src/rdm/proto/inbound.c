// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/inbound.h"

#include "rdm/dispatch.h"
#include "rdm/proto/protocols.h"

/* A message from the NIC that no receive has taken yet: the packets that it has had so far. */
struct unexpected {
	struct message message;
	struct node node; /* in the endpoint's `waiting`, if more may come */
	bool may_continue;
	struct held *first, *last;
};

const size_t unexpected_size = sizeof(struct unexpected);

static const struct protocol *const protocols[FAMILIES] = {
	[FAMILY_EAGER] = &eager_protocol,	 [FAMILY_MEDIUM] = &medium_protocol,
	[FAMILY_LONG_CTS] = &long_cts_protocol,	 [FAMILY_LONG_READ] = &long_read_protocol,
	[FAMILY_READ] = &emulated_read_protocol,
};

static struct envelope envelope_of(struct peer *peer, const struct parsed *request)
{
	return (struct envelope){ peer, request->tag, request->data, request->length,
				  (request->tagged ? FI_TAGGED : FI_MSG) |
					  (request->flags & FLAG_CQ_DATA ? FI_REMOTE_CQ_DATA : 0) };
}

/* A transfer has been reserved. */
static void accept(struct receive *receive, const struct envelope *envelope,
		   const struct parsed *request)
{
	struct rdm *rdm = envelope->peer->rdm;
	struct transfer *transfer;

	if (request->family == FAMILY_EAGER && !request->acked &&
	    data_is_cheap_to_copy(&receive->buffer, request->length)) {
		const int result = copier_copy(
			&rdm->copier, &receive->buffer, 0, (void *)request->payload,
			smaller(request->length, receive->buffer.length), INTO_BUFFER, NULL);

		receive_finish(rdm, receive, envelope, data_status_of_copy(result));
		return;
	}
	transfer = transfer_accept(envelope->peer, ROLE_RECEIVER, request);
	transfer->receive = receive;
	transfer->buffer = receive->buffer;
	transfer->flags = envelope->flags;
	index_add(&rdm->assembling, &transfer->by_message,
		  message_key(envelope->peer, request->message));
	transfer->protocol = protocols[request->family];
	/* Nothing more can come from a peer that has been removed. */
	if (envelope->peer->retired && request->family != FAMILY_EAGER &&
	    request->family != FAMILY_MEDIUM)
		transfer_abort(transfer, STATUS_ADDRESS_REMOVED);
	else
		transfer->protocol->accept(transfer, request);
	transfer_run(transfer);
}

static struct transfer *transfer_of_message(const struct peer *peer, uint32_t message)
{
	return index_get(&peer->rdm->assembling, message_key(peer, message), struct transfer,
			 by_message);
}

static void resume(struct transfer *transfer, const struct parsed *packet)
{
	if (packet->type == TYPE_PEER_ERROR)
		reply_take_error(transfer, packet);
	else if (packet->family == FAMILY_ATOMIC && transfer->needs)
		transfer_abort(transfer,
			       STATUS_PEER_GAVE_UP); /* its sender thinks that none of it came */
	else if (transfer->needs & NEEDS_SEGMENTS && packet->family &&
		 protocols[packet->family] == transfer->protocol)
		transfer->protocol->resume(transfer, packet);
	else if (transfer->needs & NEEDS_RESTART && packet->family == FAMILY_LONG_CTS)
		long_cts_restart(transfer, packet);
	transfer_run(transfer);
}

static void forget(struct message *message)
{
	struct unexpected *unexpected = container_of(message, struct unexpected, message);
	struct peer *peer = message->envelope.peer;

	if (unexpected->may_continue)
		index_remove(&peer->rdm->waiting, &unexpected->node);
	for (struct held *held = unexpected->first, *next; held; held = next) {
		next = held->next;
		held_put(peer->rdm, held);
	}
	peer->users--;
	pool_put(&peer->rdm->unexpected, unexpected);
}

static void deliver(struct message *message, struct receive *receive)
{
	const struct held *held = container_of(message, struct unexpected, message)->first;
	const struct peer *peer = message->envelope.peer;
	struct transfer *transfer;
	struct parsed packet;
	uint32_t id;

	wire_parse(held->bytes, held->size, &packet);
	id = packet.message;
	accept(receive, &message->envelope, &packet);
	while ((held = held->next) && (transfer = transfer_of_message(peer, id))) {
		wire_parse(held->bytes, held->size, &packet);
		resume(transfer, &packet);
	}
	if (peer->retired && (transfer = transfer_of_message(peer, id)) &&
	    transfer->needs & NEEDS_SEGMENTS) {
		transfer_abort(transfer, STATUS_ADDRESS_REMOVED);
		transfer_run(transfer);
	}
	forget(message);
}

static bool keep_unexpected(const struct envelope *envelope, const struct parsed *request)
{
	static const struct message_kind kind = { deliver, forget };
	struct rdm *rdm = envelope->peer->rdm;
	struct held *held = held_copy(rdm, request);
	struct unexpected *unexpected = held ? pool_get(&rdm->unexpected) : NULL;

	if (!unexpected) {
		if (held)
			held_put(rdm, held);
		return false;
	}
	unexpected->message.envelope = *envelope;
	unexpected->message.kind = &kind;
	unexpected->first = unexpected->last = held;
	unexpected->may_continue = request->family != FAMILY_EAGER;
	if (unexpected->may_continue)
		index_add(&rdm->waiting, &unexpected->node,
			  message_key(envelope->peer, request->message));
	envelope->peer->users++;
	matcher_add_message(matcher_for(rdm, envelope->flags), &unexpected->message);
	return true;
}

bool message_begin(struct peer *peer, const struct parsed *request)
{
	const struct envelope envelope = envelope_of(peer, request);
	struct rdm *rdm = peer->rdm;
	struct receive *receive = matcher_find_receive(&rdm->matchers[request->tagged], &envelope);

	if (!receive)
		return keep_unexpected(&envelope, request);
	receive = transfer_reserve(rdm) ? receive_take(rdm, receive, &envelope) : NULL;
	if (receive)
		accept(receive, &envelope, request);
	return receive;
}

bool message_continue(struct peer *peer, const struct parsed *packet)
{
	struct transfer *transfer = transfer_of_message(peer, packet->message);
	struct unexpected *unexpected;
	struct held *held;

	if (transfer) {
		resume(transfer, packet);
		return true;
	}
	unexpected = index_get(&peer->rdm->waiting, message_key(peer, packet->message),
			       struct unexpected, node);
	if (!unexpected)
		return true;
	held = held_copy(peer->rdm, packet);
	if (held)
		unexpected->last = unexpected->last->next = held;
	return held;
}

bool target_arrive(struct peer *peer, const struct parsed *request)
{
	const uint64_t access = request->family == FAMILY_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
	struct transfer *transfer;

	if (!transfer_reserve(peer->rdm))
		return false;
	transfer = transfer_accept(peer, ROLE_TARGET, request);
	transfer->flags |= FI_RMA | access;
	transfer->protocol = protocols[request->family];
	if (transfer_resolve_targets(transfer, request, access))
		transfer->protocol->accept(transfer, request);
	transfer_run(transfer);
	return true;
}
