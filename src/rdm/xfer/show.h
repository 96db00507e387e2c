/* SPDX-License-Identifier: BSD-2-Clause */
/* A transfer's entry for the inspector. One that ends in the call that began it never has one. */
#ifndef RDM_XFER_SHOW_H
#define RDM_XFER_SHOW_H

#include "rdm/xfer/transfer.h"

/* The slow part of transfer_show(). */
void transfer_show_new(struct transfer *transfer);

/* Shows a transfer that has moved on, and has to wait. Its protocol changes only with its needs. */
static inline void transfer_show(struct transfer *transfer)
{
	struct inspect_transfer *shown;

	if (!transfer->slot.entry)
		transfer_show_new(transfer);
	shown = &transfer->slot.entry->transfer;
	shown->steps++;
	shown->in_flight = (uint16_t)transfer->in_flight;
	if (likely(shown->needs == transfer->needs))
		return;
	shown->needs = transfer->needs;
	shown->protocol = transfer->protocol ? transfer->protocol->shown_as : INSPECT_NO_PROTOCOL;
}

void transfer_hide(struct transfer *transfer);

/* Counts a transfer that has succeeded. */
static inline void transfer_count_traffic(const struct transfer *transfer)
{
	if (transfer->protocol)
		inspect_count_traffic(
			&transfer_endpoint(transfer)->inspect, transfer->protocol->shown_as,
			transfer->role == ROLE_INITIATOR ? INSPECT_SENT : INSPECT_RECEIVED,
			transfer->length);
}

/* Gives a start to the small transfers, which began without reading the clock. */
void transfers_show_starts(const struct transfers *transfers);

#endif
