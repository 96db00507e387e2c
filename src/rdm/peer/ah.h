/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer's address handle (AH). The NIC has a limited number of them. Receiving needs none, so an
 * implicit peer gets one when it is first sent to, and gives it up when another needs the room.
 */
#ifndef RDM_PEER_AH_H
#define RDM_PEER_AH_H

#include "rdm/peer/peer.h"

static inline struct key source_key(uint32_t source)
{
	return (struct key){ .a = source };
}

/*
 * Gives the peer an AH unless it has one. Returns whether it has one now. The address vector's lock
 * may be held only if the peer has an entry there.
 */
bool peer_take_ah(struct peer *peer);

/* Returns whether the NIC has got an AH back, which it has not if others still use this one. */
bool peer_drop_ah(struct peer *peer);

/* Must be called when the peer has become implicit, or has ceased to be. */
void peer_update_evictable(struct peer *peer);

/* Has idle implicit peers drop their AHs until the NIC gets one back. Returns whether it did. */
bool peers_evict_ah(struct peers *peers);

#endif
