/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending to a peer: its share of the packets and of the send queue, and backing off while it
 * is not ready or has no AH. A packet is first addressed, and then queued or posted.
 *
 *	CLEAR --RNR--> WAITING --delay over--> RETRYING --the backlog has left--> CLEAR
 *	                  ^-------------RNR---------'
 */
#ifndef RDM_PEER_RNR_H
#define RDM_PEER_RNR_H

#include "rdm/peer/peer.h"

enum packet_use {
	FOR_DATA,
	FOR_CONTROL,
};

/* Takes a packet from the reserve of a pool that cannot grow, if the peer has a right to one. */
struct packet *peer_get_reserved_packet(const struct peer *peer, enum packet_size size,
					enum packet_use use);

/* Gets a packet for @peer, or returns NULL. */
static ALWAYS_INLINE struct packet *peer_get_packet(const struct peer *peer, enum packet_size size,
						    enum packet_use use)
{
	struct packet *packet = packet_get(peer_io(peer), size);

	return likely(packet) ? packet : peer_get_reserved_packet(peer, size, use);
}

/* Whether @count more packets for @peer fit its share of the send queue's reserve. */
bool peer_may_use_reserve(const struct peer *peer, uint32_t count);

/* Whether @count more packets for @peer can be posted at once, and leave room for other peers. */
static inline bool peer_has_room(const struct peer *peer, uint32_t count)
{
	const struct txq *txq = &peer_io(peer)->txq;

	return likely(txq->free_count >= txq->waiting_count + txq->reserve + count) ||
	       peer_may_use_reserve(peer, count);
}

/* Whether a transfer should make a packet for @peer now. */
static inline bool peer_may_send(const struct peer *peer)
{
	return peer->rnr != RNR_WAITING && peer_has_room(peer, 1);
}

/* Whether an operation that starts with @count packets may be accepted. See delivery rule 3. */
static inline bool peer_admits(const struct peer *peer, uint32_t count)
{
	return peer_has_room(peer, count) || peer->rnr == RNR_WAITING;
}

/* Whether the peer has as many undelivered operations as tx_attr->size allows. */
static ALWAYS_INLINE bool peer_is_full(const struct peer *peer, const struct endpoint *endpoint)
{
	return peer->undelivered_operations >= endpoint->transmit.size;
}

static ALWAYS_INLINE void peer_note_delivered(struct peer *peer)
{
	ASSERT(peer->undelivered_operations);
	peer->undelivered_operations--;
}

/* Addresses @packet to @peer. It counts as in flight until its owner gets it back. */
static ALWAYS_INLINE void peer_address_packet(struct peer *peer, struct packet *packet,
					      const struct packet_owner *owner)
{
	packet->to = &peer->destination;
	packet->peer = peer;
	packet->owner = owner;
	peer->tx_packets++;
}

/* Whether a packet for a peer in the address vector has no other packet ahead of it. */
static ALWAYS_INLINE bool peer_can_post_now(const struct peer *peer, const struct txq *txq)
{
	return txq_is_clear(txq) && peer->rnr != RNR_WAITING;
}

/* Leaves an addressed packet for the next io_flush(), or for the end of the peer's back-off. */
void peer_queue(struct packet *packet);

/* Posts an addressed packet now, unless others are ahead of it. @more defers the doorbell. */
void peer_post(struct packet *packet, bool more);

/* Puts a packet that must be sent again in its peer's backlog, and starts the delay. */
void rnr_back_off(struct packet *packet);

/* Tries one packet of each peer whose delay is over. Returns when the next delay ends. */
uint64_t rnr_retry_due(struct peers *peers, uint64_t now);

/* Sends more of the backlog of a peer that has taken a packet. */
void rnr_on_activity(struct peer *peer);

/* Ends the back-off, and returns the backlog as a chain of packets. */
struct packet *rnr_take_backlog(struct peer *peer);

#endif
