// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/reorder.h"

#include "rdm/peer/pushback.h"

/* The copy of a packet that waits for its turn. */
struct out_of_order {
	struct node node;
	struct list in_peer;
	uint32_t size;
	uint8_t bytes[];
};

#include "rdm/peer/show.h"

/* The packet has the next id, or is a later part of a message that has begun. */
static bool reorder_deliver(struct peer *peer, const struct parsed_packet *packet)
{
	const bool is_next = packet->msg_id == peer->next_rx_id;

	if (!peer->peers->ops->deliver(peer, packet))
		return false;
	peer->next_rx_id += is_next;
	return true;
}

static void reorder_drop(struct peer *peer, struct out_of_order *copy)
{
	ASSERT(peer->out_of_order_count);
	index_remove(&peer->peers->out_of_order, &copy->node);
	list_unlink(&copy->in_peer);
	pushback_put(peer, HELD_OUT_OF_ORDER, copy);
	peer->out_of_order_count--;
	peer_show(peer);
}

/* Delivers the copied packets of one message. Returns false if memory ran out first. */
static bool reorder_drain_message(struct peer *peer, uint32_t msg_id)
{
	struct parsed_packet packet;
	struct out_of_order *copy;

	while ((copy = index_get(&peer->peers->out_of_order, message_key(peer, msg_id),
				 struct out_of_order, node))) {
		wire_parse(copy->bytes, copy->size, &packet);
		if (!reorder_deliver(peer, &packet))
			return false;
		reorder_drop(peer, copy);
	}
	return true;
}

static uint32_t reorder_oldest_id(const struct peer *peer)
{
	uint32_t least_ahead = UINT32_MAX;

	/* Most gaps are short, and a look at every packet for each of them would be quadratic. */
	for (uint32_t ahead = 1; ahead <= peer->out_of_order_count; ahead++)
		if (index_find(&peer->peers->out_of_order,
			       message_key(peer, peer->next_rx_id + ahead)))
			return peer->next_rx_id + ahead;
	list_for_each(copy, &peer->out_of_order, struct out_of_order, in_peer)
		least_ahead = (uint32_t)smaller(least_ahead,
						(uint32_t)copy->node.key.a - peer->next_rx_id);
	return peer->next_rx_id + least_ahead;
}

bool reorder_drain(struct peer *peer)
{
	/* A drain that ran out of memory may have left parts of the previous message. */
	if (peer->pending_work & WORK_REORDER && !reorder_drain_message(peer, peer->next_rx_id - 1))
		return false;
	while (peer->out_of_order_count) {
		const uint32_t msg_id = peer->next_rx_id;

		if (!reorder_drain_message(peer, msg_id))
			return false;
		if (peer->next_rx_id != msg_id)
			continue;
		if (peer->liveness != PEER_DRAINED)
			break;
		/* The missing message can never come, and the later ones were acknowledged. */
		peer->next_rx_id = reorder_oldest_id(peer);
	}
	return true;
}

void reorder_drop_all(struct peer *peer)
{
	list_for_each(copy, &peer->out_of_order, struct out_of_order, in_peer)
		reorder_drop(peer, copy);
	ASSERT(!peer->out_of_order_count);
}

void reorder_restart(struct peer *peer)
{
	if (peer->out_of_order_count)
		endpoint_report_error(peer_endpoint(peer), STATUS_PEER_FORGOT, &peer->address);
	reorder_drop_all(peer);
	peer->next_rx_id = 0;
	peer->rx_epoch++;
	peer->has_dropped_fragments = false;
}

static void reorder_drop_message(struct peer *peer, uint32_t msg_id)
{
	struct out_of_order *copy;

	while ((copy = index_get(&peer->peers->out_of_order, message_key(peer, msg_id),
				 struct out_of_order, node)))
		reorder_drop(peer, copy);
}

bool reorder_on_packet(struct peer *peer, const struct parsed_packet *packet)
{
	struct out_of_order *copy;

	if (peer->pending_work & WORK_REORDER)
		return false;
	if ((int32_t)(packet->msg_id - peer->next_rx_id) <= 0) {
		if (!reorder_deliver(peer, packet))
			return false;
		if (peer->out_of_order_count && !reorder_drain(peer))
			peer_defer(peer, WORK_REORDER);
		return true;
	}
	copy = pushback_get(peer, HELD_OUT_OF_ORDER, sizeof(*copy) + packet->size);
	if (!copy)
		return false;
	copy->size = (uint32_t)packet->size;
	memcpy(copy->bytes, packet->bytes, packet->size);
	/* Stock's PEER_ERROR takes the place of its message, which then matches no receive. */
	if (packet->emitter)
		reorder_drop_message(peer, packet->msg_id);
	index_add(&peer->peers->out_of_order, &copy->node, message_key(peer, packet->msg_id));
	list_append(&peer->out_of_order, &copy->in_peer);
	peer->out_of_order_count++;
	peer_show(peer);
	peer_watch(peer);
	return true;
}
