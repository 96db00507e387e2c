// SPDX-License-Identifier: BSD-2-Clause
/* Nothing in a packet is trusted, and a packet that makes no sense is reported and dropped. */
#include "rdm/dispatch.h"

#include "rdm/peer/control.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/liveness.h"
#include "rdm/peer/pushback.h"
#include "rdm/peer/reorder.h"
#include "rdm/peer/resync.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/response.h"
#include "rdm/xfer/ids.h"
#include "rdm/xfer/run.h"

/* The packet has its sender's next message id, or that of a message which has begun. */
static bool dispatch_in_order(struct peer *peer, const struct parsed_packet *packet)
{
	struct rdm *rdm = rdm_of(peer_endpoint(peer));

	if (packet->msg_id != peer->next_rx_id)
		return inbound_continue_message(&rdm->inbound, peer, packet);
	if (packet->family == FAMILY_ATOMIC)
		return atomic_on_rta(&rdm->transfers, peer, packet);
	if (packet->family)
		return inbound_begin_message(&rdm->inbound, peer, packet);
	/* A PEER_ERROR that is the first packet of its message only uses up the id. */
	peer->has_withdrawn_message = true;
	return true;
}

static void cancel_directed_receives(struct peer *peer)
{
	receives_cancel_from(&rdm_of(peer_endpoint(peer))->receives, peer);
}

static void free_tombstones(struct peer *peer)
{
	transfers_free_tombstones(&rdm_of(peer_endpoint(peer))->transfers, peer);
}

const struct peer_ops dispatch_peer_ops = {
	.deliver = dispatch_in_order,
	.abort_transfers = transfers_abort,
	.abort_blocked_transfers = transfers_abort_blocked,
	.cancel_receives = cancel_directed_receives,
	.free_tombstones = free_tombstones,
	.end_sends = transfers_end_sends,
};

static void dispatch_handshake(struct peer *peer, const struct parsed_packet *packet)
{
	const bool is_second = peer->handshake == HANDSHAKE_DONE;

	handshake_on_handshake(peer, packet);
	resync_on_handshake(peer, is_second);
	/* Some control packets were parked until it was known what the peer can take. */
	control_resend_parked(peer);
	transfers_on_handshake(peer);
}

/* A stock peer uses an id a second time only when it has removed our address, and started over. */
static void dispatch_check_for_restart(struct rdm *rdm, struct peer *peer,
				       const struct parsed_packet *packet)
{
	/*
	 * Its very first message shows nothing, but a handshake draws another if it has forgotten
	 * us.
	 */
	if (peer_is_stock(peer) && !peer->next_rx_id && !packet->msg_id &&
	    packet->flags & FLAG_RAW_ADDRESS && !peer->tx_packets)
		handshake_send(peer);
	if (peer_is_efakit(peer) || (int32_t)(packet->msg_id - peer->next_rx_id) >= 0 ||
	    !inbound_is_new_message(&rdm->inbound, peer, packet))
		return;
	/* A message that timed out may arrive after the PEER_ERROR that used up its id. */
	if (peer->has_withdrawn_message && !(packet->flags & FLAG_RAW_ADDRESS))
		return;
	control_drop_parked(peer);
	transfers_end_receives(peer);
	reorder_restart(peer);
	resync_doubt_memory(peer);
	handshake_send(peer);
}

static bool dispatch_from_peer(struct rdm *rdm, struct peer *peer,
			       const struct parsed_packet *packet)
{
	peer_note_activity(peer);
	if (unlikely(!handshake_was_sent(peer))) {
		io_expect_traffic(&rdm->io);
		handshake_on_first_packet(peer);
	}
	if (packet->family && packet->flags & FLAG_RAW_ADDRESS)
		resync_on_raw_address(peer);
	if (packet->ordered) {
		dispatch_check_for_restart(rdm, peer, packet);
		return reorder_on_packet(peer, packet);
	}
	if (packet->type == PKT_HANDSHAKE)
		dispatch_handshake(peer, packet);
	else if (packet->type == PKT_PAUSE)
		pushback_on_pause(peer, packet);
	else if (!packet->family)
		response_on_packet(&rdm->transfers, peer, packet);
	else if (handshake_is_probe(packet) || resync_is_query(packet))
		handshake_on_probe(peer, packet);
	else
		return inbound_begin_rma(&rdm->inbound, peer, packet);
	return true;
}

/* Finds a sender by what its CQE says alone. Returns NULL if that is not enough. */
static const struct peer *dispatch_find_source(struct rdm *rdm, uint32_t source)
{
	static const struct parsed_packet no_header;
	struct peer *peer;

	return peers_get_sender(&rdm->peers, source, &no_header, &peer) ? NULL : peer;
}

/* Returns false, having done nothing, if there is no memory to handle the packet with. */
static bool dispatch_packet(struct rdm *rdm, const uint8_t *bytes, size_t size, uint32_t source)
{
	struct parsed_packet packet;
	const char *flaw = wire_parse(bytes, size, &packet);
	struct peer *peer;
	int error;

	if (flaw) {
		const struct peer *sender = dispatch_find_source(rdm, source);

		log_sparsely("a packet of %zu bytes was dropped: %s", size, flaw);
		endpoint_report_error(&rdm->base, STATUS_BAD_PACKET,
				      sender ? &sender->address : NULL);
		return true;
	}
	error = peers_get_sender(&rdm->peers, source, &packet, &peer);
	if (!error)
		return dispatch_from_peer(rdm, peer, &packet);
	if (error == -FI_ENOMEM)
		return false;
	log_sparsely("a packet of type %u was dropped: its sender is unknown", packet.type);
	endpoint_report_error(&rdm->base, STATUS_UNKNOWN_SENDER, NULL);
	return true;
}

static void dispatch_buffer(struct rdm *rdm, struct rx_buffer *buffer, uint32_t size,
			    uint32_t source)
{
	if (dispatch_packet(rdm, rx_buffer_bytes(buffer), size, source)) {
		rx_buffer_repost(buffer, &rdm->base.qp);
	} else {
		rxq_stall(&rdm->io.rxq, buffer, size, source);
		rdm->io.has_deferred_work = true;
	}
}

void dispatch_packet_cqe(struct rdm *rdm, const struct cqe *cqe)
{
	struct rx_buffer *buffer = &rdm->io.rxq.buffers[cqe->id];
	const uint32_t source = cqe->status ? 0 : qp_source_of(&rdm->base.qp, cqe);

	peers_sync_if_needed(&rdm->peers, rdm->base.av);
	if (likely(!cqe->status)) {
		dispatch_buffer(rdm, buffer, cqe->length, source);
		return;
	}
	log_sparsely("a receive buffer came back without a packet: %s",
		     status_text(status_of_cqe(cqe->status)));
	endpoint_report_error(&rdm->base, status_of_cqe(cqe->status), NULL);
	rx_buffer_repost(buffer, &rdm->base.qp);
}

static bool dispatch_stalled_buffer(struct qp *qp, const struct rx_buffer *buffer)
{
	return dispatch_packet(rdm_of(endpoint_of_qp(qp)), rx_buffer_bytes(buffer), buffer->size,
			       buffer->source);
}

/* The network keeps no order, so it does not matter that stalled packets have lost theirs. */
void dispatch_stalled(struct rdm *rdm)
{
	rxq_retry_stalled(&rdm->io.rxq, &rdm->base.qp, dispatch_stalled_buffer);
}

fi_addr_t dispatch_find_writer(struct rdm *rdm, const struct cqe *cqe)
{
	const struct peer *peer;

	peers_sync_if_needed(&rdm->peers, rdm->base.av);
	peer = dispatch_find_source(rdm, qp_source_of(&rdm->base.qp, cqe));
	return peer ? peer->source : FI_ADDR_NOTAVAIL;
}
