/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Flow control by CTS (clear to send), which long-CTS and the emulated read share. The end that
 * gets the data clears the other end to send one window of CTSDATA packets at a time.
 *
 * A stock sender replaces its credit with that of each CTS, so the next CTS may leave only when the
 * last window has arrived whole.
 */
#ifndef RDM_PROTO_FLOW_H
#define RDM_PROTO_FLOW_H

#include "rdm/xfer/transfer.h"

/* The protocol state of a transfer that uses this flow control. */
struct cts_flow {
	uint64_t cleared; /* the end of the latest window */
	uint64_t arrived; /* bytes, at the end that gets the data */
	uint32_t credits; /* the open window's share of transfers.cts_credits */
	bool after_nack;  /* the transfer began as a long-read */
};

static inline struct cts_flow *flow_of(struct transfer *transfer)
{
	return PROTOCOL_STATE(transfer, struct cts_flow);
}

/* At the end that has the data. flow_send_data() returns false if it must be called again later. */
void flow_on_cts(struct transfer *transfer, const struct parsed_packet *packet);
bool flow_send_data(struct transfer *transfer);

/* Opens the next window, unless one is open and has yet to be announced. Returns its size. */
uint64_t flow_open_window(struct transfer *transfer);

/* Opens the next window and announces it. Returns false if no packet can be had. */
bool flow_send_cts(struct transfer *transfer);

/* Takes data of the open window, and closes the window once it is whole. */
void flow_take(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size);
void flow_on_ctsdata(struct transfer *transfer, const struct parsed_packet *packet);

/* Gives the open window's credits back to the endpoint. */
void flow_release(struct transfer *transfer);

#endif
