// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/run.h"

#include "fabric/transfer_ops.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/order.h"
#include "rdm/xfer/rdma.h"
#include "rdm/xfer/reply.h"
#include "rdm/xfer/report.h"
#include "rdm/xfer/staging.h"

void transfer_free(struct transfer *transfer)
{
	struct transfers *transfers = transfer->transfers;
	struct peer *peer = transfer->peer;

	transfer_set_protocol(transfer, NULL);
	staging_release(transfer);
	rdma_release(transfer);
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
	transfer->peer = NULL;
	transfer->next_spare = transfers->spare;
	transfers->spare = transfer;
}

static void transfer_report_to_initiator(const struct transfer *transfer)
{
	const uint64_t flags = transfer->flags & (CALL_KINDS | FI_COMPLETION);

	if (!transfer->is_delivered)
		transfers_note_delivered(transfer->transfers);
	if (transfer->status)
		report_failure(transfer_endpoint(transfer), transfer->context, flags,
			       &transfer->peer->address, transfer->status);
	else
		report_success(transfer_endpoint(transfer), transfer->context, flags,
			       transfer->length);
}

/* The target of an RMA did not ask for it, and so hears only of CQ data that has truly arrived. */
static void transfer_report_to_target(const struct transfer *transfer)
{
	struct endpoint *endpoint = transfer_endpoint(transfer);

	if (transfer->status || !(transfer->flags & FI_REMOTE_CQ_DATA) || !endpoint->receive.cq)
		return;
	cq_write(endpoint->receive.cq,
		 &(struct fi_cq_tagged_entry){ .flags = transfer->flags,
					       .len = transfer->length,
					       .data = transfer->data },
		 transfer->peer->source);
	endpoint_count(endpoint, transfer->flags);
}

static void transfer_complete(struct transfer *transfer)
{
	if (transfer->has_msg_id && !transfer->is_delivered)
		order_note_failed(transfer->peer, transfer->msg_id, transfer->status);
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
	if (transfer_has_ended(transfer) && !reply_send(transfer))
		return false;
	list_remove(&transfer->in_blocked);
	/* reply_send() may have found that it needs the peer's handshake first. */
	if (transfer_has_ended(transfer))
		transfer_complete(transfer);
	return true;
}

void transfer_run(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	/* Initiators send in turn. The other roles send little, and a peer is waiting for that. */
	const bool is_behind_another = transfer->role == ROLE_INITIATOR &&
				       transfer->needs & NEEDS_TO_SEND &&
				       !list_is_empty(&peer->blocked_transfers) &&
				       peer->blocked_transfers.next != &transfer->in_blocked;

	if (!is_behind_another && transfer_step(transfer))
		return;
	if (list_is_empty(&transfer->in_blocked))
		list_append(&peer->blocked_transfers, &transfer->in_blocked);
	peer_defer(peer, WORK_TRANSFERS);
}

void transfer_start(struct transfer *transfer)
{
	ASSERT(transfer->role == ROLE_INITIATOR && !transfer->protocol);
	transfer->protocol = transfer->select(transfer);
	if (transfer->protocol) {
		transfer->needs = NEEDS_TO_SEND;
		transfer->protocol->start(transfer);
	} else {
		transfer->needs = NEEDS_HANDSHAKE;
		handshake_request(transfer->peer);
	}
	transfer_run(transfer);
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

bool transfers_unblock(struct peer *peer)
{
	while (!list_is_empty(&peer->blocked_transfers))
		if (!transfer_step(
			    list_first(&peer->blocked_transfers, struct transfer, in_blocked)))
			return false;
	return true;
}

void transfers_abort(struct peer *peer, enum status status)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (transfer->needs) {
			transfer_abort(transfer, status);
			transfer_run(transfer);
		}
	}
}

void transfers_abort_blocked(struct peer *peer, enum status status)
{
	list_for_each(transfer, &peer->blocked_transfers, struct transfer, in_blocked) {
		if (transfer->role == ROLE_INITIATOR && transfer->needs) {
			transfer_abort(transfer, status);
			transfer_run(transfer);
		}
	}
}

void transfers_poll_copies(struct transfers *transfers)
{
	struct copy *copy;

	while (transfers->copier.pending && (copy = copier_poll(&transfers->copier)))
		transfer_run(staging_on_copy_done(copy));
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
	/* A local read that failed was only a copy, so the peer's end can still finish. */
	if (packet->peer != transfer->peer)
		transfer_note_error(transfer, status);
	else
		transfer_abort(transfer, status);
	packet_put(transfer_io(transfer), packet);
	transfer_run(transfer);
}

void transfers_init(struct transfers *transfers, struct peers *peers, struct receives *receives)
{
	static const struct packet_owner packet_owner = {
		.succeeded = transfer_packet_succeeded,
		.failed = transfer_packet_failed,
	};

	transfers->endpoint = peers->endpoint;
	transfers->io = peers->io;
	transfers->peers = peers;
	transfers->receives = receives;
	transfers->packet_owner = &packet_owner;
	transfers->table.entry_size = sizeof(struct transfer);
	transfers->copier.permitted = &peers->endpoint->options.cuda_permitted;
	transfers->logs_protocols = fi_log_enabled(&provider, FI_LOG_DEBUG, FI_LOG_CORE);
}

void transfers_free(struct transfers *transfers)
{
	for (uint32_t index = 0; index < table_count(&transfers->table); index++) {
		struct transfer *transfer = table_at(&transfers->table, index);

		if (!transfer->peer)
			continue;
		if (transfer->receive)
			receive_complete(transfers->receives, transfer->receive,
					 &(struct envelope){ .peer = transfer->peer },
					 STATUS_CANCELLED);
		transfer_free(transfer);
	}
	ASSERT(!transfers->cts_credits);
	table_free(&transfers->table);
	index_clear(&transfers->by_msg_id);
}
