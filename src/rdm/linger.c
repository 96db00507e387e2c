// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/linger.h"

#include "base/params.h"
#include "rdm/eager.h"
#include "rdm/xfer/run.h"

/* A peer finds out by itself that we have closed, so news of failures gets only this long. */
#define OPTIONAL_TIME (10 * MILLISECOND)

/* Stock refuses a write until the handshake has come, so one that it accepts has left. */
static bool is_write_before_handshake(const struct transfer *transfer)
{
	return transfer->role == ROLE_INITIATOR && transfer->flags & FI_WRITE &&
	       transfer->flags & FI_RMA && transfer->needs & NEEDS_HANDSHAKE;
}

/*
 * Closing gives up the operations that the application knows to be unfinished. Injects are not
 * among them, and a write is spared until its first packets have been posted.
 */
static bool is_given_up(const struct transfer *transfer)
{
	return transfer->needs && !(transfer->flags & FI_INJECT) &&
	       !is_write_before_handshake(transfer);
}

static void linger_begin(struct rdm *rdm)
{
	receives_cancel_from(&rdm->receives, NULL);
	shm_path_begin_closing(&rdm->shm_path);
	list_for_each(peer, &rdm->peers.all, struct peer, in_all)
		list_for_each(transfer, &peer->transfers, struct transfer, in_peer)
			if (is_given_up(transfer))
				transfer_abort_and_run(transfer, STATUS_CANCELLED);
}

/* Gives up the writes that were spared, once they have started. */
static void linger_cancel_writes(struct peer *peer)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer)
		if (transfer->role == ROLE_INITIATOR && !transfer->is_aborted &&
		    is_given_up(transfer))
			transfer_abort_and_run(transfer, STATUS_CANCELLED);
}

/*
 * Whether the peer is owed an inject, a reply, or a packet without which it would hold back a
 * message that has completed here. Nothing is owed to a peer that is gone.
 */
static bool peer_is_owed(const struct peer *peer)
{
	const bool can_fill_gaps = peer->gaps && !peer->failure;

	return !peer_is_gone(peer) &&
	       (peer->undelivered_operations || peer->tx_packets > peer->optional_packets ||
		!list_is_empty(&peer->blocked_transfers) || can_fill_gaps);
}

bool rdm_linger(struct endpoint *endpoint, uint64_t waited)
{
	const bool is_late = waited >= params.close_timeout * MILLISECOND;
	struct rdm *rdm = rdm_of(endpoint);
	bool goes_on = false;

	if (!waited)
		linger_begin(rdm);
	rdm_progress(endpoint);
	list_for_each(peer, &rdm->peers.all, struct peer, in_all)
		linger_cancel_writes(peer);
	/* A lease is always waited out, as the buffer is the application's once we return. */
	if (!list_is_empty(&rdm->transfers.leased))
		return true;
	list_for_each(peer, &rdm->peers.all, struct peer, in_all) {
		if (is_late && peer_is_owed(peer))
			endpoint_report_error(endpoint, STATUS_UNSENT_AT_CLOSE, &peer->address);
		goes_on |= peer_is_owed(peer) || (peer->tx_packets && waited < OPTIONAL_TIME);
	}
	return goes_on && !is_late;
}
