/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending to a peer, and backing off while it is not ready. A packet is first addressed, and is
 *then either queued or posted.
 *
 *	CLEAR --RNR--> WAITING --delay over--> RETRYING --a packet gets through--> CLEAR
 *	                  ^-------------RNR---------'
 */
#ifndef RDM_PEER_RNR_H
#define RDM_PEER_RNR_H

#include "rdm/peer/peer.h"

/* Addresses @packet to @peer. It counts as in flight until its owner gets it back. */
static ALWAYS_INLINE void peer_address_packet(struct peer *peer, struct packet *packet,
					      const struct packet_owner *owner)
{
	packet->to = &peer->destination;
	packet->peer = peer;
	packet->owner = owner;
	peer->tx_packets++;
}

/* Whether a packet for @peer has no other packet ahead of it. */
static ALWAYS_INLINE bool peer_can_post_now(const struct peer *peer, const struct txq *txq)
{
	return txq_is_clear(txq) && peer->rnr != RNR_WAITING;
}

/* Leaves an addressed packet for the next io_flush(), or for the end of the peer's back-off. */
static inline void peer_queue(struct packet *packet)
{
	struct peer *peer = packet->peer;

	packet_queue_append(unlikely(peer->rnr == RNR_WAITING) ? &peer->backlog :
								 &peer_io(peer)->txq.waiting,
			    packet);
}

/* Posts an addressed packet now, unless others are ahead of it. @more defers the doorbell. */
void peer_post(struct packet *packet, bool more);

/* Puts a packet that must be sent again in its peer's backlog, and starts the delay. */
void rnr_back_off(struct packet *packet);

/* Queues the backlog of each peer whose delay is over. Returns when the next delay ends. */
uint64_t rnr_retry_due(struct peers *peers, uint64_t now);

/* Returns the peer to RNR_CLEAR. Its backlog, if it has one, is left for the caller to drain. */
void rnr_clear(struct peer *peer);

#endif
