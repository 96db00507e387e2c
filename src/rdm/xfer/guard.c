// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/guard.h"

#define LEASE (20 * MILLISECOND)

/* The NIC reads the word while the CPU may be writing it. */
static _Atomic uint64_t *word_of(const struct transfer *transfer)
{
	return (_Atomic uint64_t *)transfer->guard.word->bytes;
}

/* No two guards of an endpoint have one value, and a later endpoint starts from another number. */
bool guard_create(struct transfer *transfer)
{
	struct transfers *transfers = transfer->transfers;

	transfer->guard.word = packet_get(transfers->io, PACKET_GUARD);
	if (!transfer->guard.word)
		return false;
	if (!transfers->last_guard_value)
		transfers->last_guard_value = (uint64_t)transfers->endpoint->address.qkey << 32;
	atomic_store(word_of(transfer), ++transfers->last_guard_value);
	return true;
}

void guard_describe(const struct transfer *transfer, struct parsed_packet *request)
{
	const struct packet *word = transfer->guard.word;

	if (!word)
		return;
	request->flags |= FLAG_GUARD;
	request->guard = (struct wire_guard){ .address = (uintptr_t)word->bytes,
					      .value = atomic_load(word_of(transfer)),
					      .rkey = word->slab->registration.rkey };
}

void guard_release(struct transfer *transfer)
{
	list_remove(&transfer->in_leased);
	if (!transfer->guard.word)
		return;
	atomic_store(word_of(transfer), 0);
	packet_put(transfer_io(transfer), transfer->guard.word);
	transfer->guard.word = NULL;
}

void guard_withdraw(struct transfer *transfer)
{
	guard_release(transfer);
	if (!transfer->is_delivered && !transfer->may_have_arrived)
		return;
	transfer->guard.time = time_now() + LEASE;
	transfer->needs |= NEEDS_LEASE_END;
	list_append(&transfer->transfers->leased, &transfer->in_leased);
	io_defer(transfer_io(transfer));
}

uint64_t guards_deadline(const struct transfers *transfers)
{
	return list_is_empty(&transfers->leased) ?
		       NEVER :
		       list_first(&transfers->leased, struct transfer, in_leased)->guard.time;
}

struct transfer *guards_end_lease(struct transfers *transfers)
{
	struct transfer *transfer = list_first(&transfers->leased, struct transfer, in_leased);

	list_remove(&transfer->in_leased);
	transfer->needs &= ~NEEDS_LEASE_END;
	return transfer;
}

void guard_expect(struct transfer *transfer, const struct parsed_packet *request)
{
	transfer->guard.is_unconfirmed = request->flags & FLAG_GUARD;
	if (transfer->guard.is_unconfirmed)
		transfer->peer_guard = request->guard;
}

static bool guard_read(struct transfer *transfer)
{
	struct packet *packet = peer_may_send(transfer->peer) ?
					peer_get_packet(transfer->peer, PACKET_SMALL, FOR_CONTROL) :
					NULL;

	if (!packet)
		return false;
	packet->op = OP_READ;
	packet->sge_count = 1;
	packet->sges[0] = sge_at(packet->bytes, sizeof(uint64_t), packet->lkey);
	packet->remote_address = transfer->peer_guard.address;
	packet->rkey = transfer->peer_guard.rkey;
	transfer_queue_packet(transfer, packet);
	packet->owner = transfer->transfers->guard_owner;
	return true;
}

/* A read is posted some time after it is queued, so the word is read no earlier than this time. */
bool guard_read_first(struct transfer *transfer)
{
	if (!transfer->guard.is_unconfirmed || transfer->guard.time)
		return true;
	if (!guard_read(transfer))
		return false;
	transfer->guard.time = time_now();
	return true;
}

bool guard_confirm(struct transfer *transfer)
{
	struct guard *guard = &transfer->guard;

	ASSERT(guard->is_unconfirmed && !transfer->in_flight);
	if (transfer->status || guard->is_read_last || time_now() - guard->time <= LEASE / 2) {
		guard->is_unconfirmed = false;
		return true;
	}
	guard->is_read_last = guard_read(transfer);
	return guard->is_read_last;
}

void guard_on_read(struct transfer *transfer, const struct packet *packet)
{
	if (memcmp(packet->bytes, &transfer->peer_guard.value, sizeof(uint64_t)) != 0)
		transfer_abandon(transfer, STATUS_PEER_GAVE_UP);
}
