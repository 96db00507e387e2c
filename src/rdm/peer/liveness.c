// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/liveness.h"

#include "rdm/peer/control.h"

#define CHECK_INTERVAL SECOND

void peer_recover(struct peer *peer)
{
	if (peer->liveness == PEER_SILENT)
		peer->liveness = PEER_ACTIVE;
	peer->failure = STATUS_OK;
	if (peer->rnr == RNR_WAITING)
		return;
	peer->needs_recovery = false;
	rnr_clear(peer);
	control_resend_parked(peer);
	if (peer->gaps)
		peer_defer(peer, WORK_GAPS);
}

static bool packet_should_be_retried(const struct packet *packet, enum status status)
{
	const bool is_internal = packet->owner->is_internal;

	if (packet->peer->liveness == PEER_REMOVED)
		return false;
	/* With FI_RM_DISABLED, the application is told of an RNR once the device has given up. */
	if (status == STATUS_RNR)
		return is_internal || peer_endpoint(packet->peer)->domain->manages_resources;
	/* Nobody can be told that an internal packet failed, and the peer is waiting for it. */
	return is_internal && !status_is_peer_failure(status) && status != STATUS_FLUSHED;
}

COLD void peer_packet_failed(struct packet *packet, enum status status)
{
	struct peer *peer = packet->peer;
	const bool is_unreachable = status_is_peer_failure(status);

	if (is_unreachable ||
	    (status == STATUS_RNR && !peer_endpoint(peer)->domain->manages_resources)) {
		peer->failure = status;
		peer->needs_recovery = true;
	}
	if (packet_should_be_retried(packet, status)) {
		rnr_back_off(packet);
		if (peer->failure == STATUS_RNR)
			peer->peers->ops->abort_blocked_transfers(peer, STATUS_RNR);
		return;
	}
	if (peer->liveness == PEER_REMOVED && status == STATUS_RNR)
		status = STATUS_ADDRESS_REMOVED;
	ASSERT(peer->tx_packets);
	peer->tx_packets--;
	/* No later endpoint will have the peer's qkey, so this state is final. */
	if (status == STATUS_NO_SUCH_QP && !peer_is_gone(peer))
		peer->liveness = PEER_GONE;
	if (is_unreachable)
		peer->peers->ops->abort_transfers(peer, status);
	packet->owner->failed(packet, status);
}

static void liveness_check_peer(struct peer *peer)
{
	const struct peers *peers = peer->peers;

	/* A peer that has only ever used shm is looked for in /dev/shm, and not through the NIC. */
	if (peer->shm && peer->handshake == HANDSHAKE_NONE && peers->shm_ops->reaches(peer)) {
		if (peers->shm_ops->has_closed(peer))
			peers->ops->abort_transfers(peer, STATUS_NO_SUCH_QP);
	} else if (peer->liveness != PEER_ACTIVE && !peer->tx_packets) {
		peer_defer(peer, WORK_PROBE);
	}
}

void liveness_check(struct peers *peers, uint64_t now)
{
	if (now < peers->next_liveness_check)
		return;
	peers->next_liveness_check = now + CHECK_INTERVAL;
	list_for_each(peer, &peers->watched, struct peer, in_watched) {
		if (peer_needs_watching(peer))
			liveness_check_peer(peer);
		else
			list_remove(&peer->in_watched);
		if (peer->liveness == PEER_ACTIVE) {
			peer->liveness = PEER_SILENT;
			peer->needs_recovery = true;
		}
	}
}

void liveness_on_removal(struct peer *peer)
{
	ASSERT(peer->liveness != PEER_REMOVED);
	peer->liveness = PEER_REMOVED;
	control_drop_parked(peer);
	rnr_clear(peer);
	packet_queue_drain(packet, &peer->backlog)
		peer_packet_failed(packet, STATUS_ADDRESS_REMOVED);
}
