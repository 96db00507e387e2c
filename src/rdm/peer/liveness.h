/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a peer can be reached: what the fate of each packet says of its peer, and the probes that
 * find out when no packet is in flight.
 *
 *	SILENT --a packet gets through, either way--> ACTIVE --liveness check--> SILENT
 *	SILENT or ACTIVE --"no such QP"--> GONE --a poll empties the CQ--> DRAINED
 *
 * A time-out proves nothing, so it leaves the state as it is.
 */
#ifndef RDM_PEER_LIVENESS_H
#define RDM_PEER_LIVENESS_H

#include "rdm/peer/peer.h"

/* Undoes what silence and failures have left behind. */
void peer_recover(struct peer *peer);

/* Notes that a packet has arrived from the peer, or has reached it. */
static ALWAYS_INLINE void peer_note_activity(struct peer *peer)
{
	if (unlikely(peer->needs_recovery))
		peer_recover(peer);
}

/* Handles a send CQE that reports success. The caller then gives the packet back to its owner. */
static ALWAYS_INLINE void peer_packet_succeeded(struct peer *peer)
{
	ASSERT(peer->tx_packets);
	peer->tx_packets--;
	peer_note_activity(peer);
}

/* Handles a send CQE that reports an error: the packet is retried, or goes back to its owner. */
void peer_packet_failed(struct packet *packet, enum status status);

/* Notes that nothing reaches the peer, for the reason @status, and ends its transfers. */
void liveness_note_unreachable(struct peer *peer, enum status status);

/* Probes each watched peer that was silent for a whole interval, if a check is due. */
void liveness_check(struct peers *peers, uint64_t now);

/*
 * Moves a peer that is gone to PEER_DRAINED. Returns false if packets of its may still be unread.
 */
bool liveness_try_drain(struct peer *peer);

/* Fails those packets in the peer's backlog that are no longer wanted. */
void liveness_sift_backlog(struct peer *peer);

#endif
