// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/show.h"

#include <time.h>

#define SAME(ours, shown) _Static_assert((int)(ours) == (int)(shown), #shown)
#define SAME_NEED(need) SAME(NEEDS_##need, INSPECT_NEEDS_##need)

SAME(ROLE_INITIATOR, INSPECT_INITIATOR);
SAME(ROLE_RECEIVER, INSPECT_RECEIVER);
SAME(ROLE_TARGET, INSPECT_TARGET);
SAME_NEED(TO_SEND);
SAME_NEED(HANDSHAKE);
SAME_NEED(FRAGMENTS);
SAME_NEED(CTS);
SAME_NEED(CTSDATA);
SAME_NEED(READRSP);
SAME_NEED(ATOMRSP);
SAME_NEED(EOR);
SAME_NEED(RECEIPT);
SAME_NEED(LONGCTS_RTM);
SAME_NEED(TURN);
SAME_NEED(LEASE_END);
SAME_NEED(FENCE);

/* An age needs no more than the kernel's last tick, which costs less to read than time_now(). */
static uint64_t time_of_last_tick(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void transfer_show_new(struct transfer *transfer)
{
	struct inspect *inspect = &transfer_endpoint(transfer)->inspect;

	inspect_slot_get(inspect, &transfer->slot);
	transfer->slot.entry->peer = (uintptr_t)transfer->peer;
	transfer->slot.entry->transfer = (struct inspect_transfer){
		.flags = transfer->flags,
		.tag = transfer->tag,
		.length = transfer->length,
		.start = transfer->length > transfer_io(transfer)->mtu ? time_of_last_tick() : 0,
		.role = transfer->role,
		.protocol = transfer->protocol ? transfer->protocol->shown_as : INSPECT_NO_PROTOCOL,
		.on_gpu = transfer->buffer.on_device,
	};
	inspect_entry_show(transfer->slot.entry, INSPECT_TRANSFER);
	inspect_note_depth(inspect, INSPECT_DEEPEST_TRANSFERS, ++inspect->transfers);
}

void transfer_hide(struct transfer *transfer)
{
	struct inspect *inspect = &transfer_endpoint(transfer)->inspect;

	if (!transfer->slot.entry)
		return;
	inspect->transfers--;
	inspect_slot_put(inspect, &transfer->slot);
	transfer->slot.entry = NULL;
}

void transfers_show_starts(const struct transfers *transfers)
{
	const uint64_t now = time_of_last_tick();

	list_for_each(peer, &transfers->peers->watched, struct peer, in_watched)
		list_for_each(transfer, &peer->transfers, struct transfer, in_peer)
			if (transfer->slot.entry && !transfer->slot.entry->transfer.start)
				transfer->slot.entry->transfer.start = now;
}
