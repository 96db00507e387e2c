// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/txq.h"

#include "base/params.h"
#include "rdm/peer/table.h"
#include "rdm/proto/protocols.h"

int outbox_open(struct rdm *rdm)
{
	const uint32_t depth = rdm->base.qp.sends;

	rdm->posted = malloc(depth * sizeof(struct packet *));
	rdm->free_ids = malloc(depth * sizeof(*rdm->free_ids));
	if (!rdm->posted || !rdm->free_ids)
		return -FI_ENOMEM;
	for (rdm->send_room = 0; rdm->send_room < depth; rdm->send_room++)
		rdm->free_ids[rdm->send_room] = (uint16_t)(depth - 1 - rdm->send_room);
	return 0;
}

void outbox_close(struct rdm *rdm)
{
	free(rdm->posted);
	free(rdm->free_ids);
}

/* Whether all of a packet's data is in its own buffer, and is no more than @limit. */
static bool can_inline(const struct packet *packet, uint32_t limit)
{
	return packet->sge_count == 1 && packet->sges[0].length <= limit &&
	       packet->sges[0].address == (uintptr_t)packet->bytes;
}

/* Writes a packet's WQE, and leaves the doorbell to the caller. */
static void post_packet(struct rdm *rdm, struct packet *packet)
{
	struct qp *qp = &rdm->base.qp;
	struct send_wr wr = { .id = outbox_take_id(rdm, packet),
			      .to = &packet->peer->destination,
			      .sges = packet->sges,
			      .sge_count = packet->sge_count,
			      .inline_data = packet->bytes,
			      .inline_length = packet->sges[0].length };

	if (likely(packet->action == ACTION_SEND || packet->action == ACTION_SEND_INLINE)) {
		wr.is_inline =
			packet->action == ACTION_SEND_INLINE || can_inline(packet, qp->inline_size);
		qp_post_send(qp, &wr, true);
		return;
	}
	wr.has_immediate = packet->has_immediate && packet->action != ACTION_READ;
	wr.immediate = packet->immediate;
	wr.remote_address = packet->remote_address;
	wr.rkey = packet->remote_key;
	if (packet->action == ACTION_SEND_BARE) {
		wr.to = &packet->peer->bare;
	} else if (packet->action == ACTION_READ) {
		wr.opcode = OPCODE_READ;
	} else {
		wr.opcode = OPCODE_WRITE;
		wr.is_inline = wr.inline_length && can_inline(packet, qp->inline_write_size);
	}
	qp_post_send(qp, &wr, true);
}

void outbox_flush(struct rdm *rdm)
{
	struct packet *packet = rdm->outbox.first;

	for (; packet && rdm->send_room; packet = packet->next)
		post_packet(rdm, packet);
	rdm->outbox.first = packet;
	if (likely(!packet))
		rdm->outbox.end = &rdm->outbox.first;
	qp_flush_sends(&rdm->base.qp);
}

void outbox_post(struct packet *packet, bool more)
{
	struct peer *peer = packet->peer;
	struct rdm *rdm = peer->rdm;

	if (outbox_is_clear(rdm, peer))
		post_packet(rdm, packet);
	else
		packets_append(peer->backing_off ? &peer->backlog : &rdm->outbox, packet);
	if (more)
		endpoint_leave_unrung(&rdm->base);
	else
		outbox_flush(rdm);
}

static void park(struct peer *peer, struct packet *packet)
{
	packets_append(&peer->parked, packet);
	peer_watch(peer);
	peer->troubled = true;
}

/* An error packet is only for a peer that says it knows them, so it may have to wait for that. */
static void add_control(struct peer *peer, struct packet *packet)
{
	if (packet->bytes[0] != TYPE_PEER_ERROR || handshake_features_of(peer) & FEATURE_PEER_ERROR)
		outbox_add(peer, packet, FOR_CONTROL);
	else if (handshake_is_known(peer))
		packet_put(peer->rdm, packet);
	else
		park(peer, packet);
}

bool outbox_send_control(struct peer *peer, const void *bytes, size_t size)
{
	struct packet *packet = packet_get(peer->rdm, PACKET_SMALL, true);

	if (!packet)
		return false;
	memcpy(packet->bytes, bytes, size);
	packet_set_send(packet, size);
	add_control(peer, packet);
	return true;
}

void outbox_packet_succeeded_slowly(struct packet *packet)
{
	struct rdm *rdm = packet->peer->rdm;

	if (packet->purpose == FOR_TRANSFER) {
		transfer_packet_done(packet, STATUS_OK);
	} else {
		if (packet->purpose == FOR_GAP)
			order_note_delivered(packet->peer, packet->message);
		packet_put(rdm, packet);
	}
}

static void send_again(struct peer *peer, struct packet *chain)
{
	for (struct packet *next; chain; chain = next) {
		next = chain->next;
		packets_append(&peer->rdm->outbox, chain);
	}
}

void outbox_peer_recovered(struct peer *peer)
{
	peer->failure = STATUS_OK;
	if (peer->backing_off)
		return;
	peer->troubled = false;
	peer->backoff = 0;
	for (struct packet *packet = packets_take_all(&peer->parked), *next; packet;
	     packet = next) {
		next = packet->next;
		add_control(peer, packet);
	}
	if (peer->gaps)
		peer_add_duty(peer, DUTY_GAPS);
}

static void back_off(struct peer *peer, struct packet *packet)
{
	packets_append(&peer->backlog, packet);
	if (peer->backing_off)
		return;
	peer->backing_off = peer->troubled = true;
	peer->backoff = smaller(peer->backoff ? 2 * peer->backoff :
						larger(params.timeout_interval, 1) * MICROSECOND,
				params.max_timeout * MICROSECOND);
	/* Senders that were turned away together should not come back together. */
	peer->resume_at =
		time_now() + peer->backoff / 2 + random_number() % (peer->backoff / 2 + 1);
	list_append(&peer->rdm->backing_off, &peer->in_backing_off);
	rdm_note_chore(peer->rdm);
}

uint64_t outbox_resume(struct rdm *rdm, uint64_t now)
{
	uint64_t next = NEVER;

	list_for_each(peer, &rdm->backing_off, struct peer, in_backing_off) {
		if (peer->resume_at > now) {
			next = smaller(next, peer->resume_at);
			continue;
		}
		peer->backing_off = false;
		list_remove(&peer->in_backing_off);
		send_again(peer, packets_take_all(&peer->backlog));
	}
	return next;
}

static bool is_worth_repeating(const struct packet *packet, int status)
{
	const bool has_owner = packet->purpose != FOR_CONTROL && packet->purpose != FOR_GAP;

	if (packet->peer->retired)
		return false;
	/* An application that manages resources itself is told, once the device has given up. */
	if (status == STATUS_RNR)
		return !has_owner || packet->peer->rdm->base.domain->manages_resources;
	/* With no owner there is nobody to tell, and the peer is waiting for it. */
	return !has_owner && !status_is_peer_failure(status) && status != STATUS_FLUSHED;
}

/*
 * The peer's half of a transfer would wait for ever for such a packet, so it is kept until the peer
 * is heard from again. It may have arrived though, and the stock provider cannot take a reply
 * twice.
 */
static bool is_last_word(const struct packet *packet)
{
	const uint8_t type = packet->bytes[0];

	return type == TYPE_PEER_ERROR || type == TYPE_HANDSHAKE ||
	       ((type == TYPE_RECEIPT || type == TYPE_END_OF_READ) &&
		(packet->peer->features & FEATURE_PEER_ERROR || !packet->peer->has_answered));
}

static void fail_operation(struct peer *peer, struct packet *packet, int status)
{
	endpoint_fail(&peer->rdm->base,
		      &(struct fi_cq_tagged_entry){ .op_context = packet->context,
						    .flags = packet->flags & ~FI_COMPLETION },
		      &(struct failure){ status, 0, FI_ADDR_NOTAVAIL, &peer->address });
	peer->rdm->operations--;
}

COLD void outbox_packet_failed(struct packet *packet, int status)
{
	struct peer *peer = packet->peer;
	const bool lost = status_is_peer_failure(status);

	if (lost || (status == STATUS_RNR && !peer->rdm->base.domain->manages_resources)) {
		peer->failure = status;
		peer->troubled = true;
	}
	if (is_worth_repeating(packet, status)) {
		back_off(peer, packet);
		if (peer->failure == STATUS_RNR)
			transfers_abort_blocked(peer, STATUS_RNR);
		return;
	}
	if (peer->retired && status == STATUS_RNR)
		status = STATUS_ADDRESS_REMOVED;
	peer->packets--;
	peer->rdm->packets -= !purpose_is_operation(packet->purpose);
	/* No other endpoint will have its qkey, so that one is for good. */
	peer->gone |= status == STATUS_NO_SUCH_QP;
	if (lost)
		transfers_abort(peer, status);
	if (packet->purpose == FOR_TRANSFER) {
		transfer_packet_done(packet, status);
		return;
	}
	if (purpose_is_operation(packet->purpose))
		fail_operation(peer, packet, status);
	if (packet->purpose == FOR_MESSAGE || packet->purpose == FOR_GAP)
		gap_open(peer, packet->message, !lost);
	if (packet->purpose == FOR_CONTROL && is_last_word(packet) && !peer->gone)
		park(peer, packet);
	else
		packet_put(peer->rdm, packet);
}

void outbox_abandon(struct peer *peer)
{
	for (struct packet *packet = packets_take_all(&peer->parked), *next; packet;
	     packet = next) {
		next = packet->next;
		packet_put(peer->rdm, packet);
	}
	peer->backing_off = false;
	list_remove(&peer->in_backing_off);
	for (struct packet *packet = packets_take_all(&peer->backlog), *next; packet;
	     packet = next) {
		next = packet->next;
		outbox_packet_failed(packet, STATUS_ADDRESS_REMOVED);
	}
}
