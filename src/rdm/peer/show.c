// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/show.h"

#include "fabric/counts.h"

void peer_show_new(struct peer *peer)
{
	inspect_slot_get(&peer_endpoint(peer)->inspect, &peer->slot);
	peer->slot.entry->peer = (uintptr_t)peer;
	address_show(&peer->slot.entry->state.address, &peer->address);
	peer_show(peer);
	inspect_entry_show(peer->slot.entry, INSPECT_PEER);
}

static enum inspect_handshake shown_handshake(const struct peer *peer)
{
	if (peer->handshake == HANDSHAKE_DONE)
		return peer_is_efakit(peer) ? INSPECT_WITH_EFAKIT : INSPECT_WITH_STOCK;
	return peer->handshake == HANDSHAKE_NONE ? INSPECT_NO_HANDSHAKE : INSPECT_HANDSHAKE_AWAITED;
}

void peer_show(const struct peer *peer)
{
	struct inspect_peer *shown = &peer->slot.entry->state;

	shown->av_index = peer->av_index;
	shown->backlog = peer->backlog_count;
	shown->out_of_order = peer->out_of_order_count;
	shown->reach = peer_is_gone(peer) ? INSPECT_GONE : reach_of_status(peer->failure);
	shown->handshake = shown_handshake(peer);
	shown->uses_shm = peer->shm != NULL;
	shown->is_resyncing = peer->resync.state >= RESYNC_ASKING;
	shown->is_paused = peer->pushback.sent_serial % 2;
	shown->has_paused_us = peer->pushback.has_paused_us;
	/* The delay lasts while the backlog's only packet is being tried again. */
	shown->is_backing_off = peer->rnr_delay && peer->tx_packets;
}

void peer_hide(const struct peer *peer)
{
	inspect_slot_put(&peer_endpoint(peer)->inspect, &peer->slot);
}
