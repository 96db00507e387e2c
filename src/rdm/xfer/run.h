/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Driving transfers, from the choice of protocol to the completion. Whoever changes a transfer
 * calls transfer_run() last, after which the transfer may have been freed.
 */
#ifndef RDM_XFER_RUN_H
#define RDM_XFER_RUN_H

#include "rdm/xfer/transfer.h"

void transfers_init(struct transfers *transfers, struct peers *peers, struct receives *receives);

/* Frees every transfer, and tells neither the peer nor the application. No copy may be pending. */
void transfers_free(struct transfers *transfers);

/* Gives an initiator its message id and starts it, or has it wait until the peer is in step. */
void transfer_start_in_turn(struct transfer *transfer);

/* Starts or fails the transfers that waited for their turn. Returns false if some still wait. */
bool transfers_take_turns(struct peer *peer);

/* Selects an initiator's protocol and runs it, or else waits for the peer's handshake. */
void transfer_start(struct transfer *transfer);

/* Makes the packets that are due, and completes the transfer if it has ended. */
void transfer_run(struct transfer *transfer);
void transfer_abort_and_run(struct transfer *transfer, enum status status);

/* Writes an initiator's completion, and does no more. */
void transfer_report_to_initiator(struct transfer *transfer);

/* Frees a transfer without completing it. */
void transfer_free(struct transfer *transfer);

/* Starts or finishes the transfers that waited for the peer's handshake. */
void transfers_on_handshake(struct peer *peer);

/* Runs the peer's transfers that had to wait to make a packet. Returns false if some still do. */
bool transfers_unblock(struct peer *peer);

/*
 * Aborts and runs each transfer that still needs something of @peer. A send that a stock receiver
 * may yet fetch or ask for is kept, unless the peer is gone.
 */
void transfers_abort(struct peer *peer, enum status status);

/* The end_sends() of struct peer_ops. */
void transfers_end_sends(struct peer *peer, uint32_t first_id, enum status status);

/* Ends the receives from a peer that has forgotten their sends. */
void transfers_end_receives(struct peer *peer);

/* Aborts and runs only the application's own transfers that are waiting to make a packet. */
void transfers_abort_blocked(struct peer *peer, enum status status);

/* Runs each transfer whose GPU copy has finished, or whose lease is over. */
void transfers_poll(struct transfers *transfers);

#endif
