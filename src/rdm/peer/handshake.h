/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake tells a peer what this endpoint can do. A probe is an eager write of nothing: it
 * draws a handshake from any peer, and its completion shows whether the peer is alive.
 *
 *	NONE -------any packet arrives--> SENT ----------------handshake arrives--> DONE
 *	 | request                         | request                                 ^
 *	REQUESTED --any packet arrives--> SENT_AND_REQUESTED --handshake arrives-----'
 */
#ifndef RDM_PEER_HANDSHAKE_H
#define RDM_PEER_HANDSHAKE_H

#include "rdm/peer/peer.h"

static ALWAYS_INLINE bool handshake_was_sent(const struct peer *peer)
{
	return peer->handshake >= HANDSHAKE_SENT;
}

/* Probes a peer whose features are needed, unless that was done before. */
void handshake_request(struct peer *peer);

/* Sends our handshake to a peer from which the first packet has arrived. */
void handshake_on_first_packet(struct peer *peer);

/* Sends it again, to a peer that has lost it. */
void handshake_send(struct peer *peer);

/* Sends it again to each peer that goes by its P2P word, which has just become untrue. */
void handshakes_withdraw_p2p(struct peers *peers);

void handshake_on_handshake(struct peer *peer, const struct parsed_packet *packet);

bool handshake_is_probe(const struct parsed_packet *request);
void handshake_on_probe(struct peer *peer, const struct parsed_packet *request);

/* Both return false if no packet can be had. */
bool handshake_try_send(struct peer *peer);
bool handshake_try_probe(struct peer *peer);

#endif
