// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/liveness.h"

#include "rdm/peer/control.h"
#include "rdm/peer/resync.h"
#include "rdm/peer/show.h"

#define CHECK_INTERVAL SECOND

/* The packets for a peer that can get no AH fail after this many checks. */
#define CHECKS_WITHOUT_AH 4

void peer_recover(struct peer *peer)
{
	if (peer->liveness == PEER_SILENT)
		peer->liveness = PEER_ACTIVE;
	if (peer->failure)
		resync_repeat(peer);
	peer->failure = STATUS_OK;
	peer->has_told_of_kept_sends = peer->has_lost_message = false;
	rnr_on_activity(peer);
	peer->needs_recovery = peer->rnr != RNR_CLEAR;
	control_resend_parked(peer);
	peer_show(peer);
	if (peer->gaps)
		peer_defer(peer, WORK_GAPS);
}

static bool packet_is_wanted(const struct packet *packet)
{
	return !packet->owner->is_wanted || packet->owner->is_wanted(packet);
}

static bool packet_should_be_retried(const struct packet *packet, enum status status)
{
	const bool is_internal = packet->owner->is_internal;

	/* With FI_RM_DISABLED, the application is told of an RNR once the device has given up. */
	if (status == STATUS_RNR)
		return is_internal || peer_endpoint(packet->peer)->domain->manages_resources;
	/* Nobody can be told that an internal packet failed, and the peer is waiting for it. */
	return is_internal && !status_is_peer_failure(status) && !status_may_have_arrived(status);
}

static void packet_give_back(struct packet *packet, enum status status)
{
	ASSERT(packet->peer->tx_packets);
	packet->peer->tx_packets--;
	peer_show(packet->peer);
	packet->owner->failed(packet, status);
}

/*
 * Fails the backlog with @status. With STATUS_OK only what is not wanted fails, and with STATUS_RNR
 * the internal packets stay.
 */
static void backlog_sift(struct peer *peer, enum status status)
{
	for (struct packet *packet = rnr_take_backlog(peer), *next; packet; packet = next) {
		next = packet->next;
		if (status && !(status == STATUS_RNR && packet->owner->is_internal))
			packet_give_back(packet, status);
		else if (!packet_is_wanted(packet))
			packet_give_back(packet, STATUS_ADDRESS_REMOVED);
		else
			rnr_back_off(packet);
	}
}

void liveness_sift_backlog(struct peer *peer)
{
	backlog_sift(peer, STATUS_OK);
}

void liveness_note_unreachable(struct peer *peer, enum status status)
{
	peer->failure = status;
	peer->needs_recovery = true;
	/* No later endpoint will have the peer's qkey, so this state is final. */
	if (status == STATUS_NO_SUCH_QP && !peer_is_gone(peer)) {
		peer->liveness = PEER_GONE;
		peer_defer(peer, WORK_DRAIN | WORK_GAPS);
	}
	peer_show(peer);
	peer->peers->ops->abort_transfers(peer, status);
}

COLD void peer_packet_failed(struct packet *packet, enum status status)
{
	struct peer *peer = packet->peer;

	if (status == STATUS_RNR)
		inspect_count(&peer_endpoint(peer)->inspect, INSPECT_RNRS);
	if (status == STATUS_RNR && !peer_endpoint(peer)->domain->manages_resources) {
		peer->failure = status;
		peer->needs_recovery = true;
	}
	if (status == STATUS_RNR && !packet_is_wanted(packet)) {
		status = STATUS_ADDRESS_REMOVED;
	} else if (packet_should_be_retried(packet, status)) {
		rnr_back_off(packet);
		if (peer->failure == STATUS_RNR) {
			backlog_sift(peer, STATUS_RNR);
			peer->peers->ops->abort_blocked_transfers(peer, STATUS_RNR);
		}
		return;
	}
	/* A flush means that the QP has failed, and that nothing will get through to anyone. */
	if (status_is_peer_failure(status) || status == STATUS_FLUSHED)
		liveness_note_unreachable(peer, status);
	packet_give_back(packet, status);
	/* This packet may have been the one that was to release more of the backlog. */
	if (peer->rnr == RNR_RETRYING || (peer->backlog_count && status_is_peer_failure(status)))
		backlog_sift(peer, status_is_peer_failure(status) || status == STATUS_RNR ?
					   status :
					   STATUS_OK);
}

bool liveness_try_drain(struct peer *peer)
{
	const struct io *io = peer_io(peer);

	if (!io->is_drained || io->rxq.stalled)
		return false;
	peer->liveness = PEER_DRAINED;
	control_drop_parked(peer);
	peer->peers->ops->free_tombstones(peer);
	peer_defer(peer, WORK_REORDER);
	if (peer_is_implicit(peer))
		peer_retire(peer);
	return true;
}

static void liveness_check_ah(struct peer *peer)
{
	if (peer->ah || !peer->backlog_count) {
		peer->checks_without_ah = 0;
	} else if (++peer->checks_without_ah == CHECKS_WITHOUT_AH) {
		peer->checks_without_ah = 0;
		if (peer->failure != STATUS_NO_AH)
			endpoint_report_error(peer_endpoint(peer), STATUS_NO_AH, &peer->address);
		liveness_note_unreachable(peer, STATUS_NO_AH);
		backlog_sift(peer, STATUS_NO_AH);
	}
}

static void liveness_check_peer(struct peer *peer)
{
	const struct peers *peers = peer->peers;
	const bool should_probe = !peer->shm || peers->shm_ops->check(peer);

	liveness_check_ah(peer);
	if (peer_is_gone(peer)) {
		peers->ops->abort_transfers(peer, STATUS_NO_SUCH_QP);
	} else if (peer->liveness == PEER_SILENT && !peer->tx_packets && should_probe) {
		peer_defer(peer, WORK_PROBE);
		resync_repeat(peer);
	}
}

void liveness_check(struct peers *peers, uint64_t now)
{
	struct list unchecked;

	if (now < peers->next_liveness_check)
		return;
	peers->next_liveness_check = now + CHECK_INTERVAL;
	/* A check may end transfers, and so take any peer off the list. */
	list_init(&unchecked);
	list_move_all(&unchecked, &peers->watched);
	while (!list_is_empty(&unchecked)) {
		struct peer *peer = list_first(&unchecked, struct peer, in_watched);

		list_remove(&peer->in_watched);
		if (peer_needs_watching(peer)) {
			list_append(&peers->watched, &peer->in_watched);
			liveness_check_peer(peer);
		}
		if (peer->liveness == PEER_ACTIVE) {
			peer->liveness = PEER_SILENT;
			peer->needs_recovery = true;
		}
	}
}
