/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A batch is one operation of each kind, size and memory, all in flight at once, so that one
 * disturbance meets every protocol. Each buffer is overwritten as soon as its operation ends, and
 * each success is checked against the data.
 */
#ifndef TESTS_BATCH_H
#define TESTS_BATCH_H

#include "provider/delivery/pair.h"

enum kinds {
	SENDS = 1 << 0,
	DELIVERED_SENDS = 1 << 1, /* with FI_DELIVERY_COMPLETE */
	DELIVERED_WRITES = 1 << 2,
	WRITES_WITH_DATA = 1 << 3,
	READS = 1 << 4,
	DELIVERED_ADDS = 1 << 5,
	FETCHING_ADDS = 1 << 6,
	MESSAGES = SENDS | DELIVERED_SENDS,
	ATOMICS = DELIVERED_ADDS | FETCHING_ADDS,
};

/* Each size is named after the protocol of a host message of that size. */
enum sizes {
	INLINE = 1 << 0,
	EAGER = 1 << 1,
	MEDIUM = 1 << 2,
	LONG_CTS = 1 << 3,
	LONG_READ = 1 << 4,
};

enum verdict {
	ALL_SUCCEED,
	SOME_MAY_FAIL,	  /* the target must still hear of each success of the initiator */
	SOME_MAY_BE_LOST, /* an endpoint error at the initiator excuses a loss */
};

struct batch {
	/* The caller sets these fields. A mask of zero selects everything. */
	int initiator;
	unsigned int kinds, sizes, memories; /* memories has the bit 1 << enum memory */

	struct operation *first, *end;
	struct buffer buffers[GPU_UNREACHABLE + 1], windows[GPU_UNREACHABLE + 1];
	struct remote remotes[GPU_UNREACHABLE + 1];
};

/* Reads the CQs, and judges the completions of every open batch. */
void collect(void);
void collect_for(double seconds);

/* Both ranks make these calls, in this order. Only open and settle wait for the other rank. */
void batch_open(struct batch *batch);
void batch_start(struct batch *batch);
void batch_receive(struct batch *batch);
void batch_settle(struct batch *batch, enum verdict verdict);
void batch_close(struct batch *batch);

/* Opens and starts a batch, and returns once its messages are unexpected at their target. */
void batch_start_unexpected(struct batch *batch);

/* Settles and closes a batch. */
void batch_finish(struct batch *batch, enum verdict verdict);

/* Runs a batch from open to close. */
void batch_pass(struct batch batch, enum verdict verdict);

/* Returns once the target has seen the start of each message that @initiator has sent. */
void pass_marker(int initiator);

/* Passes a full batch from rank 0, and messages of each size from rank 1. */
void check_that_later_traffic_works(void);

size_t batch_size(const struct batch *batch);

/* These count this rank's operations. */
size_t batch_pending(const struct batch *batch);
size_t batch_failures(const struct batch *batch);
size_t batch_ended_with(const struct batch *batch, int error);

/* Takes back the buffers of the operations that a close has ended without a completion. */
void batch_abandon(struct batch *batch);

#endif
