/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device's side of a completion counter: what it counts, and the two words in which it shows
 * that. These functions run under the device's lock.
 */
#ifndef SIM_COUNTING_H
#define SIM_COUNTING_H

#include "device/device.h"
#include "node/gpu_memory.h"

/* A count wraps after this value, which is the limit in the stock provider's unit tests. */
#define SIM_LARGEST_COUNT INT32_MAX

/* The operations that a counter can be attached for, numbered as the bits of the kernel's mask. */
enum sim_counted {
	SIM_COUNTED_SEND,
	SIM_COUNTED_RECEIVE,
	SIM_COUNTED_READ,
	SIM_COUNTED_REMOTE_READ,
	SIM_COUNTED_WRITE,
	SIM_COUNTED_REMOTE_WRITE,
	SIM_COUNTED_KINDS,
};

#define SIM_COUNTS_ALL ((1U << SIM_COUNTED_KINDS) - 1)

/* A counter's two counts are numbered as in the kernel. */
enum sim_count_kind {
	SIM_SUCCESSES,
	SIM_ERRORS,
	SIM_COUNT_KINDS,
};

struct sim_comp_counter {
	struct sim_device *device;
	uint32_t number;
	unsigned int users; /* one for each operation of each QP that it counts */
	uint64_t counts[SIM_COUNT_KINDS];
	struct sim_gpu_view words[SIM_COUNT_KINDS]; /* only @bytes is set for host memory */
	_Atomic uint64_t last_polled;
};

/* The device never reads the word, so it overwrites whatever the program has stored there. */
static inline void count_set(struct sim_comp_counter *counter, enum sim_count_kind kind,
			     uint64_t value)
{
	counter->counts[kind] = value & SIM_LARGEST_COUNT;
	__atomic_store_n((uint64_t *)counter->words[kind].bytes, counter->counts[kind],
			 __ATOMIC_RELEASE);
}

/*
 * Counts an operation that ended with @status, unless @counter is NULL. The operation's data must
 * have landed.
 */
static inline void count_operation(struct sim_comp_counter *counter, uint8_t status)
{
	const enum sim_count_kind kind = status ? SIM_ERRORS : SIM_SUCCESSES;

	if (unlikely(counter))
		count_set(counter, kind, counter->counts[kind] + 1);
}

static inline enum sim_counted counted_at_initiator(enum sim_operation operation)
{
	return operation == SIM_SEND ? SIM_COUNTED_SEND :
	       operation == SIM_READ ? SIM_COUNTED_READ :
				       SIM_COUNTED_WRITE;
}

#endif
