/* SPDX-License-Identifier: BSD-2-Clause */
/* What a queue pair shows to `efasim status`, at the start of its file. The counts wrap. */
#ifndef SIM_QUEUE_STATE_H
#define SIM_QUEUE_STATE_H

#include "base/common.h"

#define SIM_QP_FILE_PREFIX "process-%u.qp-"

struct sim_queue_state {
	uint32_t node, nic, number;
	uint32_t send_depth, receive_depth;
	bool datagram;
	_Atomic uint32_t state; /* enum sim_qp_state */
	_Atomic uint32_t sends_posted, sends_completed, sends_polled;
	_Atomic uint32_t receives_posted, receives_polled, arrivals_polled;

	/* Senders write @arrivals, so it has a cache line of its own. */
	_Alignas(64) _Atomic uint32_t arrivals;
};

static inline void sim_show(_Atomic uint32_t *gauge, uint32_t value)
{
	atomic_store_explicit(gauge, value, memory_order_relaxed);
}

static inline uint32_t sim_shown(const _Atomic uint32_t *gauge)
{
	return atomic_load_explicit(gauge, memory_order_relaxed);
}

/* Returns @ahead minus @behind, or 0 if reading them at different times made that negative. */
static inline uint32_t sim_shown_between(const _Atomic uint32_t *ahead,
					 const _Atomic uint32_t *behind)
{
	const uint32_t difference = sim_shown(ahead) - sim_shown(behind);

	return difference > INT32_MAX ? 0 : difference;
}

#endif
