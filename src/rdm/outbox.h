/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one way by which packets reach the device, and what happens when they come back.
 *
 * A packet waits in the outbox until there is room in the send queue. If its peer was not ready, it
 * waits in that peer's backlog instead, for a time that doubles with each failure.
 */
#ifndef RDM_OUTBOX_H
#define RDM_OUTBOX_H

#include "rdm/endpoint.h"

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

static inline void packet_put(struct rdm *rdm, struct packet *packet)
{
	packet_pool_put(&rdm->pools[packet->size], packet);
}

static inline void outbox_adopt(struct peer *peer, struct packet *packet, enum purpose purpose)
{
	packet->peer = peer;
	packet->purpose = (uint8_t)purpose;
	peer->packets++;
	peer->rdm->packets++;
}

static inline void outbox_add(struct peer *peer, struct packet *packet, enum purpose purpose)
{
	outbox_adopt(peer, packet, purpose);
	packets_append(unlikely(peer->backing_off) ? &peer->backlog : &peer->rdm->outbox, packet);
}

/*
 * Posts what there is room for. Every call into the endpoint ends with this, unless told FI_MORE.
 */
void outbox_flush(struct rdm *rdm);

/* The device refused the packets from @batch up to @end. */
void outbox_fail_batch(struct rdm *rdm, struct packet *batch, const struct packet *end, int error);

static ALWAYS_INLINE void outbox_set_payload(struct rdm *rdm, const struct packet *packet)
{
	if (packet->sge_count == 1 && packet->sges[0].length <= rdm->inline_size)
		qp_set_inline(&rdm->base.qp, packet->bytes, packet->sges[0].length);
	else
		qp_set_sges(&rdm->base.qp, packet->sges, packet->sge_count);
}

/*
 * Adds and flushes, unless told that there is @more. With nothing ahead of it, it skips the list.
 */
static ALWAYS_INLINE void outbox_send_message(struct rdm *rdm, struct peer *peer,
					      struct packet *packet, bool more)
{
	struct qp *qp = &rdm->base.qp;
	int error;

	if (unlikely(more || rdm->outbox.first || !rdm->send_room || peer->backing_off)) {
		outbox_add(peer, packet, FOR_MESSAGE);
		if (!more)
			outbox_flush(rdm);
		return;
	}
	outbox_adopt(peer, packet, FOR_MESSAGE);
	rdm->send_room--;
	qp_begin(qp);
	qp_send(qp, packet, NULL);
	outbox_set_payload(rdm, packet);
	qp_set_destination(qp, &peer->destination);
	error = qp_flush(qp);
	if (unlikely(error)) {
		packet->next = NULL;
		outbox_fail_batch(rdm, packet, NULL, error);
	}
}

/* Sends @size bytes that nobody waits for. Returns false if there is no packet to be had. */
bool outbox_send_control(struct peer *peer, const void *bytes, size_t size);

/* Beside those of enum status: the device had no room after all. */
#define SEND_AGAIN (-1)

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

/* Reports a message that needed no transfer. */
static ALWAYS_INLINE void message_report(struct rdm *rdm, void *context, uint64_t flags,
					 size_t length)
{
	if (flags & FI_COMPLETION && likely(rdm->base.transmit.cq))
		cq_write(rdm->base.transmit.cq,
			 &(struct fi_cq_tagged_entry){ .op_context = context,
						       .flags = flags & ~FI_COMPLETION,
						       .len = length },
			 FI_ADDR_NOTAVAIL);
	counter_note(rdm->base.counters[COUNT_SEND], true);
}

/* Ends the life of a packet that the device has carried out. */
static ALWAYS_INLINE void outbox_packet_succeeded(struct rdm *rdm, struct packet *packet)
{
	struct peer *peer = packet->peer;

	peer->packets--;
	rdm->packets--;
	peer->heard = true;
	if (unlikely(peer->troubled))
		outbox_peer_recovered(peer);
	if (unlikely(packet->purpose != FOR_MESSAGE)) {
		outbox_packet_succeeded_slowly(packet);
		return;
	}
	order_note_delivered(peer, packet->message);
	message_report(rdm, packet->context, packet->flags, packet->length);
	rdm->operations--;
	packet_put(rdm, packet);
}

#endif
