/* SPDX-License-Identifier: BSD-2-Clause */
/* Message ids at the receiver. A packet that is out of order is copied, and waits for its turn. */
#ifndef RDM_PEER_REORDER_H
#define RDM_PEER_REORDER_H

#include "rdm/peer/peer.h"

/* Whether @msg_id can be handled with no look at other packets. The caller then counts it. */
static ALWAYS_INLINE bool reorder_is_next(const struct peer *peer, uint32_t msg_id)
{
	return msg_id == peer->next_rx_id && !peer->out_of_order_count;
}

/* Delivers or keeps a packet that has a message id. Returns false if there is no memory. */
bool reorder_on_packet(struct peer *peer, const struct parsed_packet *packet);

/* Delivers the copied packets whose turn has come. Returns false if memory ran out first. */
bool reorder_drain(struct peer *peer);

void reorder_drop_all(struct peer *peer);

/* Expects id 0 next, from a stock peer that has forgotten us. */
void reorder_restart(struct peer *peer);

#endif
