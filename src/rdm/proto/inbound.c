// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/inbound.h"

#include "rdm/peer/pushback.h"
#include "rdm/proto/protocols.h"
#include "rdm/xfer/reply.h"
#include "rdm/xfer/run.h"
#include "rdm/xfer/staging.h"

/* A message from the NIC that no receive has taken yet, with copies of its packets so far. */
struct unexpected {
	struct message message;
	struct inbound *inbound;
	struct packet_copy *first;
	uint32_t epoch; /* its sender's rx_epoch */
	bool may_continue;

	/* Only a message that may continue has memory for the rest. */
	struct node by_msg_id;
	uint64_t missing; /* bytes of its fragments that have yet to arrive */
	struct packet_copy *last;
};

static const struct protocol *const protocol_of_family[FAMILIES] = {
	[FAMILY_EAGER] = &eager_protocol,	 [FAMILY_MEDIUM] = &medium_protocol,
	[FAMILY_LONG_CTS] = &long_cts_protocol,	 [FAMILY_LONG_READ] = &long_read_protocol,
	[FAMILY_READ] = &emulated_read_protocol,
};

void inbound_init(struct inbound *inbound, struct transfers *transfers)
{
	inbound->transfers = transfers;
}

void inbound_free(struct inbound *inbound)
{
	ASSERT(!inbound->by_msg_id.keys);
	index_clear(&inbound->by_msg_id);
}

/*
 * Gives a message's first RTM to the receive that it has matched. A transfer must be reserved.
 * Returns that transfer, which the caller must run, or NULL if the receive has completed without
 * one.
 */
static struct transfer *message_accept(struct transfers *transfers, struct receive *receive,
				       const struct envelope *envelope,
				       const struct parsed_packet *request, uint32_t epoch)
{
	struct key key = message_key(envelope->peer, request->msg_id);
	struct transfer *transfer;

	if (request->family == FAMILY_EAGER && !request->wants_receipt &&
	    buffer_is_cheap_to_fill(&receive->buffer, request->length)) {
		const int result = copier_copy(
			&transfers->copier, &receive->buffer, 0, (void *)request->payload,
			smaller(request->length, receive->buffer.length), INTO_BUFFER, NULL);

		inspect_count_traffic(&transfers->endpoint->inspect, INSPECT_EAGER,
				      INSPECT_RECEIVED, request->length);
		receive_complete(transfers->receives, receive, envelope, status_of_copy(result));
		return NULL;
	}
	transfer = transfer_accept(transfers, envelope->peer, ROLE_RECEIVER, request);
	transfer->receive = receive;
	transfer->buffer = receive->buffer;
	transfer->flags = envelope->flags;
	transfer->protocol = protocol_of_family[request->family];
	key.b = epoch;
	index_add(&transfers->by_msg_id, &transfer->by_msg_id, key);
	/* A sender that has forgotten us has given its buffer back, and knows nothing of the id. */
	transfer->peer_has_aborted = epoch != envelope->peer->rx_epoch;
	if (transfer->peer_has_aborted && request->family != FAMILY_EAGER &&
	    request->family != FAMILY_MEDIUM)
		transfer_abort(transfer, STATUS_PEER_FORGOT);
	else
		transfer->protocol->accept(transfer, request);
	return transfer;
}

static struct transfer *message_find_transfer(const struct transfers *transfers,
					      const struct peer *peer, uint32_t msg_id)
{
	return index_get(&transfers->by_msg_id, message_key(peer, msg_id), struct transfer,
			 by_msg_id);
}

static void message_resume(struct transfer *transfer, const struct parsed_packet *packet)
{
	/* A filler with this message's id means that the sender thinks that none of it arrived. */
	const bool is_filler = packet->family == FAMILY_ATOMIC;

	if (packet->type == PKT_PEER_ERROR)
		reply_on_peer_error(transfer, packet);
	else if (is_filler && transfer->needs)
		transfer_abort(transfer, STATUS_PEER_GAVE_UP);
	else if (transfer->protocol->resume)
		transfer->protocol->resume(transfer, packet);
}

static void unexpected_free(struct message *message)
{
	struct unexpected *unexpected = container_of(message, struct unexpected, message);
	struct peer *peer = message->envelope.peer;

	if (unexpected->may_continue)
		index_remove(&unexpected->inbound->by_msg_id, &unexpected->by_msg_id);
	for (struct packet_copy *copy = unexpected->first, *next; copy; copy = next) {
		next = copy->next;
		pushback_put(peer, HELD_UNEXPECTED, copy);
	}
	message_hide(&unexpected->inbound->transfers->endpoint->inspect, message);
	pushback_put(peer, HELD_UNEXPECTED, unexpected);
	peer_put(peer);
}

/* Replays the message's packets, as if they were arriving now. */
static void unexpected_deliver(struct message *message, struct receive *receive)
{
	const struct unexpected *unexpected = container_of(message, struct unexpected, message);
	struct transfers *transfers = unexpected->inbound->transfers;
	const struct packet_copy *copy = unexpected->first;
	struct parsed_packet packet;
	struct transfer *transfer;

	wire_parse(copy->bytes, copy->size, &packet);
	transfer =
		message_accept(transfers, receive, &message->envelope, &packet, unexpected->epoch);
	while (transfer && (copy = copy->next)) {
		wire_parse(copy->bytes, copy->size, &packet);
		message_resume(transfer, &packet);
	}
	if (transfer && transfer->peer_has_aborted && transfer->needs)
		transfer_abort(transfer, STATUS_PEER_FORGOT);
	if (transfer)
		transfer_run(transfer);
	unexpected_free(message);
}

/* How many bytes of the message come in fragments, this one's among them. */
static uint64_t fragmented_size(const struct parsed_packet *request)
{
	return request->family == FAMILY_MEDIUM ? request->length : request->runt;
}

static void unexpected_count_fragment(struct unexpected *unexpected,
				      const struct parsed_packet *packet)
{
	unexpected->missing -= smaller(unexpected->missing, packet->payload_size);
}

static struct packet_copy *unexpected_copy(struct peer *peer, const struct parsed_packet *packet)
{
	struct packet_copy *copy =
		pushback_get(peer, HELD_UNEXPECTED, sizeof(*copy) + packet->size);

	if (!copy)
		return NULL;
	copy->next = NULL;
	copy->size = (uint32_t)packet->size;
	memcpy(copy->bytes, packet->bytes, packet->size);
	return copy;
}

static bool unexpected_add(struct inbound *inbound, const struct envelope *envelope,
			   const struct parsed_packet *request)
{
	static const struct message_ops ops = { .deliver = unexpected_deliver,
						.free = unexpected_free };
	const bool may_continue = request->family != FAMILY_EAGER;
	const size_t size =
		may_continue ? sizeof(struct unexpected) : offsetof(struct unexpected, by_msg_id);
	struct arena *arena = &inbound->transfers->io->copies;
	struct unexpected *unexpected = arena_get(arena, size);
	struct packet_copy *copy = unexpected ? unexpected_copy(envelope->peer, request) : NULL;

	if (!copy) {
		if (unexpected)
			arena_put(arena, unexpected);
		else
			pushback_note_no_memory(envelope->peer);
		return false;
	}
	pushback_charge(envelope->peer, HELD_UNEXPECTED, arena_size_of(unexpected));
	unexpected->message.envelope = *envelope;
	unexpected->message.ops = &ops;
	unexpected->inbound = inbound;
	unexpected->first = copy;
	unexpected->epoch = envelope->peer->rx_epoch;
	unexpected->may_continue = may_continue;
	if (may_continue) {
		unexpected->last = copy;
		unexpected->missing = fragmented_size(request);
		unexpected_count_fragment(unexpected, request);
		index_add(&inbound->by_msg_id, &unexpected->by_msg_id,
			  message_key(envelope->peer, request->msg_id));
	}
	peer_get(envelope->peer);
	message_show(&inbound->transfers->endpoint->inspect, &unexpected->message,
		     protocol_of_family[request->family]->shown_as, request_awaits_answer(request));
	matcher_add_message(matcher_for(inbound->transfers->receives, envelope->flags),
			    &unexpected->message);
	return true;
}

bool inbound_begin_message(struct inbound *inbound, struct peer *peer,
			   const struct parsed_packet *request)
{
	const struct envelope envelope = {
		.peer = peer,
		.tag = request->tag,
		.data = request->data,
		.length = request->length,
		.flags = (request->tagged ? FI_TAGGED : FI_MSG) |
			 (request->flags & FLAG_CQ_DATA ? FI_REMOTE_CQ_DATA : 0),
	};
	struct transfers *transfers = inbound->transfers;
	struct receive *receive =
		matcher_find_receive(matcher_for(transfers->receives, envelope.flags), &envelope);
	struct transfer *transfer;

	if (!receive)
		return unexpected_add(inbound, &envelope, request);
	receive = transfers_reserve(transfers) ?
			  receive_take(transfers->receives, receive, &envelope) :
			  NULL;
	if (!receive)
		return false;
	transfer = message_accept(transfers, receive, &envelope, request, peer->rx_epoch);
	if (transfer)
		transfer_run(transfer);
	return true;
}

static struct unexpected *message_find_unexpected(const struct inbound *inbound,
						  const struct peer *peer, uint32_t msg_id)
{
	return index_get(&inbound->by_msg_id, message_key(peer, msg_id), struct unexpected,
			 by_msg_id);
}

bool inbound_is_new_message(const struct inbound *inbound, const struct peer *peer,
			    const struct parsed_packet *packet)
{
	const struct transfer *transfer;
	const struct unexpected *unexpected;

	if (packet->family == FAMILY_ATOMIC)
		return packet->target_count;
	if (!fragmented_size(packet))
		return packet->family && !(packet->flags & FLAG_AFTER_NACK);
	transfer = message_find_transfer(inbound->transfers, peer, packet->msg_id);
	if (transfer)
		return !(transfer->needs & NEEDS_FRAGMENTS) && !transfer->is_aborted;
	unexpected = message_find_unexpected(inbound, peer, packet->msg_id);
	return unexpected ? !unexpected->missing : !peer->has_dropped_fragments;
}

/* A message that FI_CLAIM has set aside stays, and fails the receive that comes for it. */
static bool unexpected_withdraw(struct unexpected *unexpected)
{
	struct receives *receives = unexpected->inbound->transfers->receives;
	struct message *message = &unexpected->message;

	if (receives_find_claim(receives, message))
		return false;
	message->envelope.peer->has_dropped_fragments = true;
	matcher_remove_message(matcher_for(receives, message->envelope.flags), message);
	unexpected_free(message);
	return true;
}

bool inbound_continue_message(struct inbound *inbound, struct peer *peer,
			      const struct parsed_packet *packet)
{
	struct transfer *transfer = message_find_transfer(inbound->transfers, peer, packet->msg_id);
	struct unexpected *unexpected;
	struct packet_copy *copy;

	if (transfer) {
		message_resume(transfer, packet);
		transfer_run(transfer);
		return true;
	}
	unexpected = message_find_unexpected(inbound, peer, packet->msg_id);
	if (!unexpected || (packet->emitter && unexpected_withdraw(unexpected)))
		return true;
	copy = unexpected_copy(peer, packet);
	if (!copy)
		return false;
	unexpected->last = unexpected->last->next = copy;
	unexpected_count_fragment(unexpected, packet);
	return true;
}

bool inbound_begin_rma(struct inbound *inbound, struct peer *peer,
		       const struct parsed_packet *request)
{
	const uint64_t access = request->family == FAMILY_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
	struct transfer *transfer;

	if (!transfers_reserve(inbound->transfers))
		return false;
	transfer = transfer_accept(inbound->transfers, peer, ROLE_TARGET, request);
	transfer->flags |= FI_RMA | access;
	transfer->protocol = protocol_of_family[request->family];
	if (transfer_resolve_targets(transfer, request, access))
		transfer->protocol->accept(transfer, request);
	transfer_run(transfer);
	return true;
}
