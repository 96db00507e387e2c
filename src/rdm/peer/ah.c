// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/ah.h"

void peer_update_evictable(struct peer *peer)
{
	list_remove(&peer->in_evictable);
	if (peer->ah && peer_is_implicit(peer))
		list_append(&peer->peers->evictable, &peer->in_evictable);
}

bool peer_drop_ah(struct peer *peer)
{
	struct peers *peers = peer->peers;
	struct ah *ah = peer->ah;

	if (!ah)
		return false;
	index_remove(&peers->by_source, &peer->by_source);
	if (peers->last_sender == peer)
		peers->last_sender = NULL;
	peer->ah = NULL;
	peer->destination.ah = peer->zero_copy_qp.ah = UNKNOWN_AH;
	peer_update_evictable(peer);
	return ah_put(io_pd(peers->io), ah);
}

bool peers_evict_ah(struct peers *peers)
{
	list_for_each(peer, &peers->evictable, struct peer, in_evictable)
		if (peer_is_idle(peer) && peer_drop_ah(peer))
			return true;
	return false;
}

bool peer_take_ah(struct peer *peer)
{
	struct peers *peers = peer->peers;
	struct endpoint *endpoint = peers->endpoint;

	if (peer->ah)
		return true;
	/* ENOMEM from the device means that its table of AHs is full. */
	while (ah_get(io_pd(peers->io), peer->address.gid, &peer->ah) == -FI_ENOMEM &&
	       (peers_evict_ah(peers) || endpoints_release_ah(endpoint->domain, endpoint)))
		;
	if (!peer->ah)
		return false;
	peer->destination.ah = peer->zero_copy_qp.ah = peer->ah->number;
	index_add(&peers->by_source, &peer->by_source,
		  source_key(source_of(peer->ah->number, peer->address.qp)));
	peer_update_evictable(peer);
	return true;
}
