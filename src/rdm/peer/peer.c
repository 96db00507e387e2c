// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/peer.h"

#include "rdm/peer/show.h"

void peer_defer(struct peer *peer, enum peer_work work)
{
	peer->pending_work |= work;
	if (!list_is_empty(&peer->in_pending))
		return;
	list_append(&peer->peers->pending, &peer->in_pending);
	io_defer(peer_io(peer));
}

void peer_watch(struct peer *peer)
{
	if (!list_is_empty(&peer->in_watched))
		return;
	list_append(&peer->peers->watched, &peer->in_watched);
	io_defer(peer_io(peer));
}

void peer_retire(struct peer *peer)
{
	ASSERT(peer_is_implicit(peer));
	if (list_is_empty(&peer->in_retiring))
		list_append(&peer->peers->retiring, &peer->in_retiring);
	io_defer(peer_io(peer));
}

void peer_update_fast_path(struct peer *peer)
{
	peer->bars_plain_rdma = peer->shm || peer->fenced_operations;
	peer->takes_short_header =
		(peer->features & (WANTS_CONNID | WANTS_CONSTANT_HEADER)) == WANTS_CONNID &&
		!peer->wants_zero_copy && !peer->bars_plain_rdma &&
		peer->resync.state == RESYNC_IN_STEP && !peer->pushback.has_paused_us;
	peer_show(peer);
}
