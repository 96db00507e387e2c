// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/transfer.h"

#include "rdm/dispatch.h"
#include "rdm/proto/protocols.h"

#define INDEX_BITS 20

bool transfer_reserve(struct rdm *rdm)
{
	const uint32_t index = table_count(&rdm->transfers);

	if (likely(rdm->spare_transfers))
		return true;
	rdm->spare_transfers = index >> INDEX_BITS ? NULL : table_extend(&rdm->transfers);
	if (rdm->spare_transfers)
		rdm->spare_transfers->id = index;
	return rdm->spare_transfers;
}

struct transfer *transfer_take(struct peer *peer, enum role role)
{
	struct rdm *rdm = peer->rdm;
	struct transfer *transfer = rdm->spare_transfers;

	rdm->spare_transfers = transfer->next_spare;
	memset(&transfer->peer, 0,
	       offsetof(struct transfer, buffer) - offsetof(struct transfer, peer));
	transfer->id += 1U << INDEX_BITS;
	transfer->peer = peer;
	transfer->role = role;
	vector_init(&transfer->buffer);
	list_init(&transfer->in_blocked);
	list_append(&peer->transfers, &transfer->in_peer);
	peer->users++;
	peer_watch(peer);
	return transfer;
}

struct transfer *transfer_accept(struct peer *peer, enum role role, const struct parsed *request)
{
	struct transfer *transfer = transfer_take(peer, role);
	const bool is_answered =
		request->family == FAMILY_LONG_CTS || request->family == FAMILY_READ ||
		(request->family == FAMILY_LONG_READ && request->runt < request->length) ||
		request->type == TYPE_FETCH_ATOMIC || request->type == TYPE_COMPARE_ATOMIC;

	transfer->message = request->message;
	transfer->peer_id = request->id;
	transfer->knows_peer_id = request->acked || is_answered;
	transfer->reply = request->acked ? REPLY_RECEIPT : REPLY_NONE;
	transfer->flags = request->flags & FLAG_CQ_DATA ? FI_REMOTE_CQ_DATA : 0;
	transfer->tag = request->tag;
	transfer->data = request->data;
	transfer->length = request->length;
	return transfer;
}

bool transfer_resolve_targets(struct transfer *transfer, const struct parsed *request,
			      uint64_t access)
{
	char peer[ADDRESS_TEXT];

	for (uint32_t i = 0; i < request->target_count; i++) {
		const struct fi_rma_iov *range = &request->targets[i];

		if (mr_resolve(transfer->peer->rdm->base.domain, range, access, &transfer->buffer))
			continue;
		log_sparsely("%s was refused %zu bytes at %#lx: key %#lx does not allow it",
			     address_format(&transfer->peer->address, peer), range->len,
			     (unsigned long)range->addr, (unsigned long)range->key);
		transfer_abort(transfer, STATUS_BAD_REMOTE_KEY);
		return false;
	}
	return true;
}

struct transfer *transfer_find(const struct peer *peer, uint32_t id, unsigned int needs)
{
	struct transfer *transfer = table_at(&peer->rdm->transfers, id & ((1U << INDEX_BITS) - 1));

	return transfer && transfer->id == id && transfer->peer == peer && transfer->needs & needs ?
		       transfer :
		       NULL;
}

void transfer_free(struct transfer *transfer)
{
	struct rdm *rdm = transfer->peer->rdm;

	data_release(transfer);
	free(transfer->stage);
	if (transfer->private_copy)
		held_put(rdm, transfer->private_copy);
	if (transfer->role == ROLE_RECEIVER)
		index_remove(&rdm->assembling, &transfer->by_message);
	if (transfer->role == ROLE_INITIATOR)
		transfer->peer->runt_bytes -= transfer->runt;
	rdm->inbox.granted -= transfer->granted;
	list_unlink(&transfer->in_peer);
	list_unlink(&transfer->in_blocked);
	/* While any peer is watched, each pass of progress reads the clock. */
	if (!peer_needs_watching(transfer->peer))
		list_remove(&transfer->peer->in_watched);
	transfer->peer->users--;
	transfer->peer = NULL;
	transfer->next_spare = rdm->spare_transfers;
	rdm->spare_transfers = transfer;
}

static void report_initiated(const struct transfer *transfer)
{
	struct endpoint *endpoint = &transfer->peer->rdm->base;
	const struct fi_cq_tagged_entry entry = { .op_context = transfer->context,
						  .flags = transfer->flags & CALL_KINDS,
						  .len = transfer->status ? 0 : transfer->length };

	if (!transfer->delivered)
		transfer->peer->rdm->operations--;
	if (transfer->status) {
		endpoint_fail(endpoint, &entry,
			      &(struct failure){ transfer->status, 0, FI_ADDR_NOTAVAIL,
						 &transfer->peer->address });
		return;
	}
	if (transfer->flags & FI_COMPLETION && endpoint->transmit.cq)
		cq_write(endpoint->transmit.cq, &entry, FI_ADDR_NOTAVAIL);
	counter_note(endpoint->counters[count_for(entry.flags)], true);
}

/* The target of an RMA did not ask for it, so it hears only of CQ data that has truly arrived. */
static void report_targeted(const struct transfer *transfer)
{
	struct endpoint *endpoint = &transfer->peer->rdm->base;

	if (transfer->status || !(transfer->flags & FI_REMOTE_CQ_DATA) || !endpoint->receive.cq)
		return;
	cq_write(endpoint->receive.cq,
		 &(struct fi_cq_tagged_entry){ .flags = transfer->flags,
					       .len = transfer->length,
					       .data = transfer->data },
		 transfer->peer->source);
	counter_note(endpoint->counters[count_for(transfer->flags)], true);
}

static void finish(struct transfer *transfer)
{
	if (transfer->ordered && !transfer->delivered)
		gap_open(transfer->peer, transfer->message,
			 !status_is_peer_failure(transfer->status));
	if (transfer->role == ROLE_INITIATOR)
		report_initiated(transfer);
	else if (transfer->role == ROLE_TARGET)
		report_targeted(transfer);
	else
		receive_finish(transfer->peer->rdm, transfer->receive,
			       &(struct envelope){ transfer->peer, transfer->tag, transfer->data,
						   transfer->length, transfer->flags },
			       transfer->status);
	transfer_free(transfer);
}

/* Returns false if it is waiting for a packet to make. Otherwise it may be gone. */
static bool step(struct transfer *transfer)
{
	while (transfer->needs & NEEDS_TURN) {
		transfer->needs &= ~NEEDS_TURN;
		if (transfer->protocol->advance(transfer) || transfer->aborted)
			continue;
		transfer->needs |= NEEDS_TURN;
		return false;
	}
	if (!transfer->needs && !transfer->busy && !reply_send(transfer))
		return false;
	list_remove(&transfer->in_blocked);
	if (!transfer->needs && !transfer->busy)
		finish(transfer);
	return true;
}

void transfer_run(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	/*
	 * Those that send data go in turn. The others have little to say, and someone waits for it.
	 */
	const bool queues = transfer->role == ROLE_INITIATOR && transfer->needs & NEEDS_TURN &&
			    !list_is_empty(&peer->blocked) &&
			    peer->blocked.next != &transfer->in_blocked;

	if (!queues && step(transfer))
		return;
	if (list_is_empty(&transfer->in_blocked))
		list_append(&peer->blocked, &transfer->in_blocked);
	peer_add_duty(peer, DUTY_TRANSFERS);
}

bool transfers_unblock(struct peer *peer)
{
	while (!list_is_empty(&peer->blocked))
		if (!step(list_first(&peer->blocked, struct transfer, in_blocked)))
			return false;
	return true;
}

void transfers_abort(struct peer *peer, int status)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (transfer->needs) {
			transfer_abort(transfer, status);
			transfer_run(transfer);
		}
	}
}

void transfers_abort_blocked(struct peer *peer, int status)
{
	list_for_each(transfer, &peer->blocked, struct transfer, in_blocked) {
		if (transfer->role == ROLE_INITIATOR && transfer->needs) {
			transfer_abort(transfer, status);
			transfer_run(transfer);
		}
	}
}

void transfers_free(struct rdm *rdm)
{
	for (uint32_t index = 0; index < table_count(&rdm->transfers); index++) {
		struct transfer *transfer = table_at(&rdm->transfers, index);

		if (!transfer->peer)
			continue;
		if (transfer->receive)
			receive_finish(rdm, transfer->receive,
				       &(struct envelope){ .peer = transfer->peer },
				       STATUS_CANCELLED);
		transfer_free(transfer);
	}
	table_free(&rdm->transfers);
}

bool transfer_may_send(const struct transfer *transfer)
{
	return !transfer->peer->backing_off && transfer->peer->packets < PACKETS_PER_PEER;
}

void transfer_post(struct transfer *transfer, struct packet *packet)
{
	packet->transfer = transfer;
	transfer->busy++;
	outbox_add(transfer->peer, packet, FOR_TRANSFER);
}

void transfer_note_delivered(struct transfer *transfer)
{
	transfer->delivered = true;
	if (transfer->role == ROLE_INITIATOR)
		transfer->peer->rdm->operations--;
	if (transfer->ordered)
		order_note_delivered(transfer->peer, transfer->message);
}

void transfer_packet_done(struct packet *packet, int status)
{
	struct transfer *transfer = packet->transfer;

	transfer->busy--;
	if (status && packet->peer != transfer->peer)
		transfer_note_error(transfer, status); /* it was a copy within this node */
	else if (status)
		transfer_abort(transfer, status);
	if (!status && packet->action == ACTION_SEND && !transfer->delivered)
		transfer_note_delivered(transfer);
	if (!status && packet->action == ACTION_READ && packet->staged)
		data_land_packet(transfer, packet);
	else
		packet_put(transfer->peer->rdm, packet);
	transfer_run(transfer);
}
