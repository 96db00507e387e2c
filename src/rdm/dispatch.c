// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/dispatch.h"

#include "rdm/proto/inbound.h"
#include "rdm/proto/protocols.h"

struct held *held_get(struct rdm *rdm, size_t size)
{
	uint8_t pool = 0;
	struct held *held;

	while (sizeof(*held) + size > rdm->held[pool].size)
		pool++;
	held = pool_get(&rdm->held[pool]);
	if (held) {
		held->next = NULL;
		held->size = (uint32_t)size;
		held->pool = pool;
	}
	return held;
}

struct held *held_copy(struct rdm *rdm, const struct parsed *packet)
{
	struct held *held = held_get(rdm, packet->size);

	if (held)
		memcpy(held->bytes, packet->bytes, packet->size);
	return held;
}

void held_put(struct rdm *rdm, struct held *held)
{
	pool_put(&rdm->held[held->pool], held);
}

void eager_deliver(struct rdm *rdm, struct receive *receive, const struct envelope *envelope,
		   const uint8_t *payload)
{
	receive_take(rdm, receive, envelope);
	copy_short(receive->buffer.segments[0].start, payload,
		   smaller(envelope->length, receive->buffer.length));
	receive_finish(rdm, receive, envelope, STATUS_OK);
}

/* The packet is the next in its sender's order, or a later part of a message that has begun. */
static bool handle_in_turn(struct peer *peer, const struct parsed *packet)
{
	if (packet->message != peer->next_expected)
		return message_continue(peer, packet);
	if (packet->family == FAMILY_ATOMIC) {
		if (!atomic_arrive(peer, packet))
			return false;
	} else if (packet->family && !message_begin(peer, packet)) {
		return false;
	}
	peer->next_expected++;
	return true;
}

/* Handles what is held under one id. Returns false if that is unfinished. */
static bool release_early(struct peer *peer, uint32_t message)
{
	struct rdm *rdm = peer->rdm;
	struct parsed packet;
	struct held *held;

	while ((held = index_get(&rdm->early, message_key(peer, message), struct held, node))) {
		wire_parse(held->bytes, held->size, &packet);
		if (!handle_in_turn(peer, &packet))
			return false;
		index_remove(&rdm->early, &held->node);
		list_unlink(&held->in_peer);
		held_put(rdm, held);
		peer->early--;
	}
	return true;
}

bool arrivals_catch_up(struct peer *peer)
{
	/* An attempt that ran out of memory may have left parts of the message before. */
	if (peer->duties & DUTY_EARLY && !release_early(peer, peer->next_expected - 1))
		return false;
	while (peer->early) {
		const uint32_t message = peer->next_expected;

		if (!release_early(peer, message))
			return false;
		if (peer->next_expected == message)
			break;
	}
	return true;
}

void arrivals_forget_early(struct peer *peer)
{
	list_for_each(held, &peer->early_packets, struct held, in_peer) {
		index_remove(&peer->rdm->early, &held->node);
		held_put(peer->rdm, held);
	}
	list_init(&peer->early_packets);
	peer->early = 0;
}

static bool handle_ordered(struct peer *peer, const struct parsed *packet)
{
	struct held *held;

	if ((int32_t)(packet->message - peer->next_expected) <= 0 && !(peer->duties & DUTY_EARLY)) {
		if (!handle_in_turn(peer, packet))
			return false;
		if (peer->early && !arrivals_catch_up(peer))
			peer_add_duty(peer, DUTY_EARLY);
		return true;
	}
	held = peer->duties & DUTY_EARLY ? NULL : held_copy(peer->rdm, packet);
	if (!held)
		return false;
	index_add(&peer->rdm->early, &held->node, message_key(peer, packet->message));
	list_append(&peer->early_packets, &held->in_peer);
	peer->early++;
	return true;
}

static bool handle(struct peer *peer, const struct parsed *packet)
{
	static bool (*const handlers[])(struct peer * peer, const struct parsed *packet) = {
		[TYPE_CTS] = long_cts_on_credit,
		[TYPE_CTS_DATA] = long_cts_on_data,
		[TYPE_READ_RESPONSE] = emulated_read_on_response,
		[TYPE_END_OF_READ] = long_read_on_end,
		[TYPE_ATOMIC_RESPONSE] = atomic_on_response,
		[TYPE_HANDSHAKE] = handshake_arrive,
		[TYPE_RECEIPT] = reply_on_receipt,
		[TYPE_READ_NACK] = long_read_on_nack,
		[TYPE_PEER_ERROR] = reply_on_error,
	};

	if (packet->ordered)
		return handle_ordered(peer, packet);
	if (!packet->family)
		return handlers[packet->type](peer, packet);
	return handshake_is_probe(packet) ? handshake_on_probe(peer, packet) :
					    target_arrive(peer, packet);
}

bool arrive(struct rdm *rdm, const uint8_t *bytes, size_t size, uint32_t source)
{
	struct parsed packet;
	const char *flaw = wire_parse(bytes, size, &packet);
	struct peer *peer;
	int status;

	if (flaw) {
		log_sparsely("a packet of %zu bytes was dropped: %s", size, flaw);
		return true;
	}
	status = peer_of_packet(rdm, source, &packet, &peer);
	if (status) {
		if (status != -FI_ENOMEM)
			log_sparsely("a packet of type %u was dropped: its sender is unknown",
				     packet.type);
		return status != -FI_ENOMEM;
	}
	peer->heard = true;
	if (unlikely(peer->troubled))
		outbox_peer_recovered(peer);
	if (unlikely(!peer->greeted))
		handshake_send(peer);
	return handle(peer, &packet);
}
