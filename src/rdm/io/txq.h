/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one way by which packets reach the device, and what happens when they come back.
 *
 * A packet waits in the outbox until there is room in the send queue. If its peer was not ready, it
 * waits in that peer's backlog instead, for a time that doubles with each failure.
 */
#ifndef RDM_OUTBOX_H
#define RDM_OUTBOX_H

#include "fabric/transfer_ops.h"
#include "rdm/endpoint.h"

int outbox_open(struct rdm *rdm);
void outbox_close(struct rdm *rdm);

/* Returns NULL if there is none and the pool cannot grow. Only control packets take the reserve. */
static ALWAYS_INLINE struct packet *packet_get(struct rdm *rdm, enum packet_size size,
					       bool for_control)
{
	struct packet_pool *pool = &rdm->pools[size];

	if (unlikely(pool->spare_count <= (for_control ? 0 : pool->reserve)) &&
	    packet_pool_grow(pool, size, rdm_pd(rdm)))
		return NULL;
	return packet_pool_take(pool);
}

/* The same for a small packet, without growing the pool. */
static ALWAYS_INLINE struct packet *packet_get_spare(struct rdm *rdm)
{
	struct packet_pool *pool = &rdm->pools[PACKET_SMALL];

	if (unlikely(pool->spare_count <= pool->reserve))
		return NULL;
	return packet_pool_take(pool);
}

static inline void packet_put(struct rdm *rdm, struct packet *packet)
{
	packet_pool_put(&rdm->pools[packet->size], packet);
}

static inline void outbox_adopt(struct rdm *rdm, struct peer *peer, struct packet *packet,
				enum purpose purpose)
{
	packet->peer = peer;
	packet->purpose = (uint8_t)purpose;
	peer->packets++;
	rdm->packets += !purpose_is_operation(purpose);
}

static inline void outbox_add(struct peer *peer, struct packet *packet, enum purpose purpose)
{
	outbox_adopt(peer->rdm, peer, packet, purpose);
	packets_append(unlikely(peer->backing_off) ? &peer->backlog : &peer->rdm->outbox, packet);
}

/*
 * Posts what there is room for. Every call into the endpoint ends with this, unless told FI_MORE.
 */
void outbox_flush(struct rdm *rdm);

/* Gives a packet a request id. There must be room in the send queue. */
static ALWAYS_INLINE uint16_t outbox_take_id(struct rdm *rdm, struct packet *packet)
{
	const uint16_t id = rdm->free_ids[--rdm->send_room];

	rdm->posted[id] = packet;
	return id;
}

static ALWAYS_INLINE struct packet *outbox_return_id(struct rdm *rdm, uint16_t id)
{
	rdm->free_ids[rdm->send_room++] = id;
	return rdm->posted[id];
}

/* Whether a packet for @peer has nothing ahead of it, and so may skip the outbox. */
static ALWAYS_INLINE bool outbox_is_clear(const struct rdm *rdm, const struct peer *peer)
{
	return !rdm->outbox.first && rdm->send_room && !peer->backing_off;
}

/* Posts the packet of @call past a clear outbox. @wr lacks only its id and its destination. */
static ALWAYS_INLINE void outbox_post_now(struct rdm *rdm, struct peer *peer, struct packet *packet,
					  struct send_wr *wr, const struct call *call)
{
	wr->id = outbox_take_id(rdm, packet);
	wr->to = &peer->destination;
	wr->on_rings = call->is_exclusive;
	if (qp_post_send(&rdm->base.qp, wr, call->flags & FI_MORE) && !call->is_exclusive)
		endpoint_leave_unrung(&rdm->base);
}

/* Posts a packet that has been adopted, in its turn. With @more, the doorbell is left for later. */
void outbox_post(struct packet *packet, bool more);

/* Sends @size bytes that nobody waits for. Returns false if there is no packet to be had. */
bool outbox_send_control(struct peer *peer, const void *bytes, size_t size);

void outbox_packet_failed(struct packet *packet, int status);
void outbox_packet_succeeded_slowly(struct packet *packet);
void outbox_peer_recovered(struct peer *peer);

/* Sends again to the peers whose wait is over. Returns when the next one's is. */
uint64_t outbox_resume(struct rdm *rdm, uint64_t now);

/* Fails what is held back for a peer that was removed. */
void outbox_abandon(struct peer *peer);

/* Whether the peer's next message id may be used yet. */
static inline bool order_has_room(const struct peer *peer)
{
	return likely(peer->next_sent % ID_BLOCK) ||
	       !peer->undelivered[peer->next_sent / ID_BLOCK % 2];
}

/* Only after the last thing that could fail: an id that is taken must reach the peer. */
static inline uint32_t order_take(struct peer *peer)
{
	peer->undelivered[peer->next_sent / ID_BLOCK % 2]++;
	return peer->next_sent++;
}

static inline void order_note_delivered(struct peer *peer, uint32_t message)
{
	peer->undelivered[message / ID_BLOCK % 2]--;
}

/* Reports an operation that needed no transfer. */
static ALWAYS_INLINE void message_report(struct rdm *rdm, void *context, uint64_t flags,
					 size_t length)
{
	if (flags & FI_COMPLETION && likely(rdm->base.transmit.cq))
		cq_write(rdm->base.transmit.cq,
			 &(struct fi_cq_tagged_entry){ .op_context = context,
						       .flags = flags & ~FI_COMPLETION,
						       .len = length },
			 FI_ADDR_NOTAVAIL);
	endpoint_count(&rdm->base, flags);
}

/* Ends the life of a packet that the device has carried out. */
static ALWAYS_INLINE void outbox_packet_succeeded(struct rdm *rdm, struct packet *packet)
{
	struct peer *peer = packet->peer;

	peer->packets--;
	peer->heard = true;
	if (unlikely(peer->troubled))
		outbox_peer_recovered(peer);
	if (likely(packet->purpose == FOR_MESSAGE)) {
		order_note_delivered(peer, packet->message);
	} else if (packet->purpose != FOR_RMA) {
		rdm->packets--;
		outbox_packet_succeeded_slowly(packet);
		return;
	}
	message_report(rdm, packet->context, packet->flags, packet->length);
	rdm->operations--;
	packet_put(rdm, packet);
}

#endif
