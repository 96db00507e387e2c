/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The guard of a long-read between two efakit peers, which lets the sender take its buffer back.
 *
 * The receiver may read the buffer at any time after the request, and under an outage nothing can
 * tell it not to. So its success rests on a word in the sender's memory, which it reads along with
 * the data. A sender that gives up clears the word, and keeps the buffer for one more lease. The
 * receiver trusts data that came within half a lease of its asking for the word. If the data took
 * longer, it reads the word again. Only the rates of the two clocks matter, and not their offset.
 *
 * proto/long_transfer.pml is a model of this.
 */
#ifndef RDM_XFER_GUARD_H
#define RDM_XFER_GUARD_H

#include "rdm/xfer/transfer.h"

/* At the sender. guard_create() returns false if there is no registered memory for the word. */
bool guard_create(struct transfer *transfer);
void guard_describe(const struct transfer *transfer, struct parsed_packet *request);

/* Clears the word of a transfer that has failed. It gets NEEDS_LEASE_END if the peer may read. */
void guard_withdraw(struct transfer *transfer);
void guard_release(struct transfer *transfer);

/* Returns the time at which the next lease ends, or NEVER. */
uint64_t guards_deadline(const struct transfers *transfers);

/* Ends the oldest lease, which must be over. Returns its transfer, which the caller must run. */
struct transfer *guards_end_lease(struct transfers *transfers);

/* At the receiver. This makes the transfer's success rest on the guard, if @request has one. */
void guard_expect(struct transfer *transfer, const struct parsed_packet *request);

/*
 * guard_read_first() comes before the first read of data, and guard_confirm() after the last has
 * ended. Each may queue a read of the word, and returns false if it must be called again later.
 */
bool guard_read_first(struct transfer *transfer);
bool guard_confirm(struct transfer *transfer);

/* Judges the word that @packet has read. */
void guard_on_read(struct transfer *transfer, const struct packet *packet);

#endif
