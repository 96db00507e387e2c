// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/check.h"

#include "rdm/peer/liveness.h"
#include "rdm/shm/receive.h"
#include "rdm/shm/send.h"

bool shm_check_peer(struct peer *peer)
{
	enum shm_presence presence;

	peer->shm->was_seen |= peer->shm_landings;
	presence = shm_peer_presence(peer->shm);
	if (presence == SHM_HAS_ENDED && !peer_is_gone(peer))
		liveness_note_unreachable(peer, STATUS_NO_SUCH_QP);
	if (peer_is_gone(peer)) {
		/* What the neighbour finished before it went counts as done. */
		shm_path_poll_now(shm_path_of(peer));
		shm_abandon_sends(peer);
		shm_abandon_receives(peer);
	}
	/* An open neighbour needs no probe, unless something has gone to it through the NIC. */
	return presence != SHM_IS_OPEN || peer->handshake != HANDSHAKE_NONE || peer->failure;
}
