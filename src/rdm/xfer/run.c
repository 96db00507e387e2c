// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/run.h"

#include "fabric/transfer_ops.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/order.h"
#include "rdm/peer/resync.h"
#include "rdm/xfer/guard.h"
#include "rdm/xfer/ids.h"
#include "rdm/xfer/rdma.h"
#include "rdm/xfer/reply.h"
#include "rdm/xfer/report.h"
#include "rdm/xfer/show.h"
#include "rdm/xfer/staging.h"

#define MAX_SPARE_TRANSFERS 4096

void transfer_free(struct transfer *transfer)
{
	struct transfers *transfers = transfer->transfers;
	struct peer *peer = transfer->peer;

	transfer_hide(transfer);
	transfer_set_protocol(transfer, NULL);
	staging_release(transfer);
	rdma_release(transfer);
	guard_release(transfer);
	transfer_release_id(transfer);
	if (transfer->private_copy)
		packet_copy_put(&transfers->io->copies, transfer->private_copy);
	if (transfer->role == ROLE_RECEIVER)
		index_remove(&transfers->by_msg_id, &transfer->by_msg_id);
	list_unlink(&transfer->in_peer);
	list_unlink(&transfer->in_blocked);
	/* While any peer is watched, each poll reads the clock, so stop watching at once. */
	if (!peer_needs_watching(peer))
		list_remove(&peer->in_watched);
	peer_put(peer);
	pool_put(&transfers->pool, transfer);
}

void transfer_report_to_initiator(struct transfer *transfer)
{
	const uint64_t flags = transfer->flags & (CALL_KINDS | FI_COMPLETION);

	transfer_uncount(transfer);
	if (transfer->status)
		report_failure(transfer_endpoint(transfer), transfer->context, flags,
			       &transfer->peer->address, transfer->status);
	else
		report_success(transfer_endpoint(transfer), transfer->context, flags,
			       transfer->length);
}

/* Whether the initiator of an RMA or an atomic that failed at this target will see an error. */
static bool target_failure_is_known(const struct transfer *transfer)
{
	const bool is_waiting = transfer->reply != REPLY_NONE || transfer->flags & FI_REMOTE_READ ||
				transfer->status == STATUS_BAD_REMOTE_KEY;

	/* A stock reader is left waiting by a refusal, but finds an outage by itself. */
	if (transfer->peer_has_aborted ||
	    (transfer->flags & FI_REMOTE_READ && transfer->status != STATUS_BAD_REMOTE_KEY))
		return true;
	return peer_is_efakit(transfer->peer) && transfer->has_peer_id && is_waiting;
}

/* The application may be waiting for the CQ data of a write that it had allowed. */
static void target_report_failure(const struct transfer *transfer)
{
	struct endpoint *endpoint = transfer_endpoint(transfer);

	if (transfer->flags & FI_REMOTE_CQ_DATA && transfer->status != STATUS_BAD_REMOTE_KEY)
		endpoint_fail_remote_write(endpoint, transfer->status);
	else
		endpoint_report_error(endpoint, STATUS_REQUEST_REFUSED, &transfer->peer->address);
}

/* The target of an RMA did not ask for it, and so hears only of CQ data that has truly arrived. */
static void transfer_report_to_target(const struct transfer *transfer)
{
	struct endpoint *endpoint = transfer_endpoint(transfer);

	if (transfer->status && !endpoint->is_closing && !target_failure_is_known(transfer))
		target_report_failure(transfer);
	if (transfer->status || !(transfer->flags & FI_REMOTE_CQ_DATA) || !endpoint->receive.cq)
		return;
	cq_write(endpoint->receive.cq,
		 &(struct fi_cq_tagged_entry){ .flags = transfer->flags,
					       .len = transfer->length,
					       .data = transfer->data },
		 transfer->peer->source);
	endpoint_count(endpoint, transfer->flags, transfer->length);
}

static void transfer_complete(struct transfer *transfer)
{
	if (!transfer->status)
		transfer_count_traffic(transfer);
	if (transfer->role == ROLE_RECEIVER && transfer->is_aborted)
		transfer->peer->has_dropped_fragments = true;
	if (transfer->role == ROLE_INITIATOR)
		transfer_report_to_initiator(transfer);
	else if (transfer->role == ROLE_TARGET)
		transfer_report_to_target(transfer);
	else
		receive_complete(transfer->transfers->receives, transfer->receive,
				 &(struct envelope){ .peer = transfer->peer,
						     .tag = transfer->tag,
						     .data = transfer->data,
						     .length = transfer->length,
						     .flags = transfer->flags },
				 transfer->status);
	transfer_free(transfer);
}

static bool transfer_has_ended(const struct transfer *transfer)
{
	return !transfer->needs && !transfer->in_flight;
}

/* Does what is left to do for a transfer that has failed, once nothing of it is in flight. */
static void transfer_wind_up(struct transfer *transfer)
{
	if (transfer->guard.word)
		guard_withdraw(transfer);
	if (transfer->is_delivered)
		return;
	if (!transfer->may_have_arrived)
		transfer->needs &= ~NEEDS_EOR;
	if (transfer->has_msg_id)
		resync_on_failure(transfer->peer, transfer->msg_id, transfer->may_have_arrived);
	transfer->has_msg_id = false;
	transfer_uncount(transfer);
}

/* Returns false if the transfer must wait to make a packet. Otherwise it may have been freed. */
static bool transfer_step(struct transfer *transfer)
{
	ASSERT(transfer->peer);
	while (transfer->needs & NEEDS_TO_SEND) {
		transfer->needs &= ~NEEDS_TO_SEND;
		if (transfer->protocol->advance(transfer) || transfer->is_aborted)
			continue;
		transfer->needs |= NEEDS_TO_SEND;
		return false;
	}
	if (unlikely(transfer->is_aborted) && !transfer->in_flight)
		transfer_wind_up(transfer);
	if (transfer->guard.is_unconfirmed && transfer_has_ended(transfer) &&
	    !guard_confirm(transfer))
		return false;
	if (transfer_has_ended(transfer) && !reply_send(transfer))
		return false;
	list_remove(&transfer->in_blocked);
	/* reply_send() may have found that it needs the peer's handshake first. */
	if (transfer_has_ended(transfer))
		transfer_complete(transfer);
	else
		transfer_show(transfer);
	return true;
}

void transfer_run(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	if (transfer_step(transfer))
		return;
	transfer_show(transfer);
	if (list_is_empty(&transfer->in_blocked))
		list_append(&peer->blocked_transfers, &transfer->in_blocked);
	peer_defer(peer, WORK_TRANSFERS);
}

/*
 * No order is promised between a write and what follows it, but programs count on the two being
 * posted in order. So nothing passes a write that waits for the handshake.
 */
static bool transfer_follows_waiting_write(const struct transfer *transfer)
{
	const struct peer *peer = transfer->peer;

	if (likely(peer->handshake == HANDSHAKE_DONE))
		return false;
	for (const struct list *link = transfer->in_peer.previous; link != &peer->transfers;
	     link = link->previous) {
		const struct transfer *earlier = container_of(link, struct transfer, in_peer);

		if (earlier->role == ROLE_INITIATOR)
			return earlier->follows_write;
	}
	return false;
}

void transfer_start(struct transfer *transfer)
{
	ASSERT(transfer->role == ROLE_INITIATOR && !transfer->protocol);
	transfer->follows_write = transfer_follows_waiting_write(transfer);
	transfer->protocol = transfer->follows_write ? NULL : transfer->select(transfer);
	if (transfer->protocol) {
		transfer->needs = NEEDS_TO_SEND;
		transfer->protocol->start(transfer);
	} else {
		transfer->needs = NEEDS_HANDSHAKE;
		transfer->follows_write |= !!(transfer->flags & FI_WRITE);
		handshake_request(transfer->peer);
	}
	transfer_run(transfer);
}

static void transfer_take_turn(struct transfer *transfer)
{
	transfer->needs = 0;
	transfer->msg_id = order_take_id(transfer->peer);
	transfer->has_msg_id = true;
	transfer_start(transfer);
}

void transfer_start_in_turn(struct transfer *transfer)
{
	if (likely(transfer->peer->resync.state == RESYNC_IN_STEP)) {
		transfer_take_turn(transfer);
		return;
	}
	transfer->needs = NEEDS_TURN;
	transfer_show(transfer);
	resync_on_demand(transfer->peer);
}

void transfer_abort_and_run(struct transfer *transfer, enum status status)
{
	transfer_abort(transfer, status);
	transfer_run(transfer);
}

bool transfers_take_turns(struct peer *peer)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (!(transfer->needs & NEEDS_TURN))
			continue;
		if (peer->resync.state == RESYNC_OUT_OF_STEP)
			transfer_abort_and_run(transfer, STATUS_OUT_OF_STEP);
		else if (peer->resync.state != RESYNC_RESUMING)
			return true;
		else if (!order_has_room(peer))
			return false;
		else
			transfer_take_turn(transfer);
	}
	if (peer->resync.state == RESYNC_RESUMING)
		resync_finish(peer);
	return true;
}

void transfers_on_handshake(struct peer *peer)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (!(transfer->needs & NEEDS_HANDSHAKE))
			continue;
		transfer->needs = 0;
		if (transfer->is_aborted)
			transfer_run(transfer);
		else
			transfer_start(transfer);
	}
}

/* A transfer that waits with something in flight has most likely reached a limit of its own. */
bool transfers_unblock(struct peer *peer)
{
	list_for_each(transfer, &peer->blocked_transfers, struct transfer, in_blocked)
		if (!transfer_step(transfer) && (!transfer->in_flight || !peer_may_send(peer) ||
						 transfer_bypasses_nic(transfer)))
			return false;
	return list_is_empty(&peer->blocked_transfers);
}

/* Whether a receiver that cannot be told of a failure may yet fetch the data, or ask for it. */
static bool transfer_is_kept(const struct transfer *transfer)
{
	if (transfer->role != ROLE_INITIATOR || !transfer->is_started)
		return false;
	return transfer->needs & NEEDS_EOR ?
		       !transfer->guard.word :
		       transfer->needs & NEEDS_CTS && peer_is_stock(transfer->peer);
}

void transfers_abort(struct peer *peer, enum status status)
{
	bool has_kept = false;

	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		/* The NIC's fate says nothing of shm's, and shm cannot take an operation back. */
		if (!transfer->needs || (transfer_bypasses_nic(transfer) &&
					 status_is_peer_failure(status) && !peer_is_gone(peer)))
			continue;
		transfer->peer_has_aborted |= peer_is_gone(peer);
		if (!peer_is_gone(peer) && transfer_is_kept(transfer))
			has_kept = true;
		else
			transfer_abort_and_run(transfer, status);
	}
	if (!has_kept || !status_is_peer_failure(status) || peer->has_told_of_kept_sends)
		return;
	peer->has_told_of_kept_sends = true;
	endpoint_report_error(peer_endpoint(peer), STATUS_SEND_IS_KEPT, &peer->address);
}

void transfers_end_sends(struct peer *peer, uint32_t first_id, enum status status)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (transfer->role == ROLE_INITIATOR && !(transfer->flags & FI_RMA) &&
		    transfer->is_started && transfer->needs &&
		    (int32_t)(transfer->msg_id - first_id) >= 0) {
			transfer_abandon(transfer, status);
			transfer_run(transfer);
		}
	}
}

void transfers_end_receives(struct peer *peer)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (transfer->role == ROLE_RECEIVER &&
		    (transfer->needs || transfer->reply == REPLY_EOR))
			transfer_abandon(transfer, STATUS_PEER_FORGOT);
		if (transfer->role == ROLE_RECEIVER) {
			transfer->peer_has_aborted = true;
			transfer_run(transfer);
		}
	}
}

void transfers_abort_blocked(struct peer *peer, enum status status)
{
	list_for_each(transfer, &peer->blocked_transfers, struct transfer, in_blocked)
		if (transfer->role == ROLE_INITIATOR && transfer->needs)
			transfer_abort_and_run(transfer, status);
}

void transfers_poll(struct transfers *transfers)
{
	struct copy *copy;

	while (transfers->copier.pending && (copy = copier_poll(&transfers->copier)))
		transfer_run(staging_on_copy_done(copy));
	while (!list_is_empty(&transfers->leased) && guards_deadline(transfers) <= time_now())
		transfer_run(guards_end_lease(transfers));
}

static void transfer_packet_succeeded(struct packet *packet)
{
	struct transfer *transfer = packet->context;

	ASSERT(transfer->in_flight);
	transfer->in_flight--;
	if (packet->op == OP_SEND && !transfer->is_delivered)
		transfer_note_delivered(transfer);
	if (packet->op == OP_READ && packet->is_bounced)
		staging_land(transfer, packet);
	else
		packet_put(transfer_io(transfer), packet);
	transfer_run(transfer);
}

static void transfer_packet_failed(struct packet *packet, enum status status)
{
	struct transfer *transfer = packet->context;

	ASSERT(transfer->in_flight);
	transfer->in_flight--;
	transfer->may_have_arrived |= packet->op == OP_SEND && status_may_have_arrived(status);
	/* A local read that failed was only a copy, so the peer's end can still finish. */
	if (packet->peer != transfer->peer)
		transfer_note_error(transfer, status);
	else
		transfer_abort(transfer, status);
	packet_put(transfer_io(transfer), packet);
	transfer_run(transfer);
}

/* Removal takes back an operation of which nothing has arrived, even if it would be kept. */
static bool transfer_packet_is_wanted(const struct packet *packet)
{
	const struct transfer *transfer = packet->context;

	return !transfer->is_aborted &&
	       (transfer->role != ROLE_INITIATOR || transfer->is_delivered ||
		!peer_is_implicit(transfer->peer));
}

static void guard_packet_succeeded(struct packet *packet)
{
	guard_on_read(packet->context, packet);
	packet->is_bounced = false;
	transfer_packet_succeeded(packet);
}

void transfers_init(struct transfers *transfers, struct peers *peers, struct receives *receives)
{
	static const struct packet_owner packet_owner = {
		.succeeded = transfer_packet_succeeded,
		.failed = transfer_packet_failed,
		.is_wanted = transfer_packet_is_wanted,
	};
	static const struct packet_owner guard_owner = {
		.succeeded = guard_packet_succeeded,
		.failed = transfer_packet_failed,
	};

	transfers->endpoint = peers->endpoint;
	transfers->io = peers->io;
	transfers->peers = peers;
	transfers->receives = receives;
	transfers->packet_owner = &packet_owner;
	transfers->guard_owner = &guard_owner;
	pool_init(&transfers->pool, sizeof(struct transfer), MAX_SPARE_TRANSFERS);
	list_init(&transfers->leased);
	transfers->copier.permitted = &peers->endpoint->options.cuda_permitted;
	transfers->copier.may_read = &peers->endpoint->options.rdma;
	transfers->copier.p2p = &peers->endpoint->options.p2p;
	transfers->copier.inspect = &peers->endpoint->inspect;
	transfers->copier.pd = io_pd(peers->io);
	transfers->logs_protocols = fi_log_enabled(&provider, FI_LOG_DEBUG, FI_LOG_CORE);
}

void transfers_free(struct transfers *transfers)
{
	list_for_each(peer, &transfers->peers->all, struct peer, in_all) {
		list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
			if (transfer->receive)
				receive_complete(transfers->receives, transfer->receive,
						 &(struct envelope){ .peer = peer },
						 STATUS_CANCELLED);
			transfer_free(transfer);
		}
		transfers_free_tombstones(transfers, peer);
	}
	ASSERT(!transfers->cts_credits);
	pool_empty(&transfers->pool);
	index_clear(&transfers->by_id);
	index_clear(&transfers->by_msg_id);
}
