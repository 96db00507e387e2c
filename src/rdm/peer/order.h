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

#include "base/params.h"
#include "rdm/peer/peer.h"

#define ID_BLOCK UNLESS_SHRUNK(4096U, 16U)
#define FIRST_MSG_ID (SHRINK_LEVEL > 1 ? 0U - 2 * ID_BLOCK : 0U)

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

enum gap {
	GAP_WILL_BE_FILLED,
	GAP_IN_DOUBT,
	GAP_STAYS, /* there is no memory to note it in */
};

/*
 * Notes that a message failed before it was delivered, which leaves a gap. A stock peer aborts if
 * it gets an id twice, so an id that @may_have_arrived is filled in only for an efakit peer.
 * For any other peer it is in doubt.
 */
enum gap order_note_gap(struct peer *peer, uint32_t msg_id, bool may_have_arrived);

/* Settles the ids in doubt: an efakit peer is sent fillers for them, and any other is not. */
void order_settle_doubts(struct peer *peer);

/* Sends a filler for each gap, as a packet of @owner. Returns false if it ran out of packets. */
bool order_fill_gaps(struct peer *peer, const struct packet_owner *owner);

/* Starts an atomic that has a message id and does nothing. */
void order_init_filler(const struct peer *peer, enum packet_type type,
		       struct parsed_packet *filler);

/* Gives up all gaps. Returns whether no message is then still on its way. */
bool order_drop_gaps(struct peer *peer);

#endif
