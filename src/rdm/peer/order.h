/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Message ids at the sender. The network keeps no order, so each message and atomic has an id by
 * which the receiver restores it (reorder.h).
 *
 * Ids are counted in blocks, and at most two blocks may have undelivered messages. That keeps
 * within the 16,384 messages that a stock peer can put back in order.
 */
#ifndef RDM_PEER_ORDER_H
#define RDM_PEER_ORDER_H

#include "rdm/peer/peer.h"

#define ID_BLOCK 4096U

/* Whether the next message id for the peer may be used yet. */
static inline bool order_has_room(const struct peer *peer)
{
	return likely(peer->next_tx_id % ID_BLOCK) ||
	       !peer->undelivered[peer->next_tx_id / ID_BLOCK % 2];
}

/* An id that is taken must reach the peer, so take it after the last step that can fail. */
static inline uint32_t order_take_id(struct peer *peer)
{
	ASSERT(order_has_room(peer));
	peer->undelivered[peer->next_tx_id / ID_BLOCK % 2]++;
	return peer->next_tx_id++;
}

static inline void order_note_delivered(struct peer *peer, uint32_t msg_id)
{
	ASSERT(peer->undelivered[msg_id / ID_BLOCK % 2]);
	peer->undelivered[msg_id / ID_BLOCK % 2]--;
}

/* Notes that a message failed with @status before it was delivered, which leaves a gap. */
void order_note_failed(struct peer *peer, uint32_t msg_id, enum status status);

/* Sends a filler for each gap. Returns false if it ran out of packets. */
bool order_fill_gaps(struct peer *peer);

#endif
