// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/outbox.h"

#include "base/params.h"
#include "rdm/peer.h"
#include "rdm/proto/protocols.h"

static ALWAYS_INLINE void post(struct rdm *rdm, struct packet *packet)
{
	struct qp *qp = &rdm->base.qp;
	const uint32_t *immediate = packet->has_immediate ? &packet->immediate : NULL;

	if (likely(packet->action == ACTION_SEND))
		qp_send(qp, packet, NULL);
	else if (packet->action == ACTION_SEND_BARE)
		qp_send(qp, packet, immediate);
	else if (packet->action == ACTION_READ)
		qp_read(qp, packet, packet->remote_address, packet->remote_key);
	else
		qp_write(qp, packet, packet->remote_address, packet->remote_key, immediate);
	if (packet->action == ACTION_SEND)
		outbox_set_payload(rdm, packet);
	else
		qp_set_sges(qp, packet->sges, packet->sge_count);
	qp_set_destination(qp, unlikely(packet->action == ACTION_SEND_BARE) ?
				       &packet->peer->bare :
				       &packet->peer->destination);
}

COLD void outbox_fail_batch(struct rdm *rdm, struct packet *batch, const struct packet *end,
			    int error)
{
	log_sparsely("%s refused a batch of requests: %s", endpoint_nic(&rdm->base)->name,
		     strerror(-error));
	for (struct packet *next; batch != end; batch = next) {
		next = batch->next;
		rdm->send_room++;
		outbox_packet_failed(batch, error == -ENOMEM ? SEND_AGAIN : STATUS_POST_FAILED);
	}
}

void outbox_flush(struct rdm *rdm)
{
	struct packet *const batch = rdm->outbox.first;
	struct packet *packet = batch;
	int error;

	if (!batch || unlikely(!rdm->send_room))
		return;
	qp_begin(&rdm->base.qp);
	do {
		post(rdm, packet);
		packet = packet->next;
	} while (--rdm->send_room && packet);
	rdm->outbox.first = packet;
	if (likely(!packet))
		rdm->outbox.end = &rdm->outbox.first;
	error = qp_flush(&rdm->base.qp);
	if (unlikely(error))
		outbox_fail_batch(rdm, batch, packet, error);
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
	const bool has_owner = packet->purpose == FOR_TRANSFER || packet->purpose == FOR_MESSAGE;

	if (packet->peer->retired)
		return false;
	/* An application that manages resources itself is told, once the device has given up. */
	if (status == STATUS_RNR)
		return !has_owner || packet->peer->rdm->base.domain->manages_resources;
	/* With no owner there is nobody to tell, and the peer is waiting for it. */
	return status == SEND_AGAIN ||
	       (!has_owner && !status_is_about_the_peer(status) && status != STATUS_FLUSHED);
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

static void fail_message(struct peer *peer, struct packet *packet, int status)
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
	const bool lost = status_is_about_the_peer(status);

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
	if (peer->retired && (status == STATUS_RNR || status == SEND_AGAIN))
		status = STATUS_ADDRESS_REMOVED;
	peer->packets--;
	peer->rdm->packets--;
	/* No other endpoint will have its qkey, so that one is for good. */
	peer->gone |= status == STATUS_NO_SUCH_QP;
	if (lost)
		transfers_abort(peer, status);
	if (packet->purpose == FOR_TRANSFER) {
		transfer_packet_done(packet, status);
		return;
	}
	if (packet->purpose == FOR_MESSAGE)
		fail_message(peer, packet, status);
	if (packet->purpose != FOR_CONTROL)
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
