/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking whether a fault fires. While no fault of that kind is set, it costs one load. */
#ifndef SIM_FAULT_H
#define SIM_FAULT_H

#include "cluster/process.h"

/*
 * A site is an event that a fault could match. Where a field does not apply, @node, @nic and @gpu
 * are SIM_ANY, and the others are zero.
 */
struct sim_site {
	int32_t node, nic, gpu;
	enum sim_memory memory;
	const char *call;
	const char *alias; /* another call that would have done the same, or NULL */

	/* The next fields describe a work request. */
	int32_t peer, peer_nic, operation, packet;
	uint64_t size;
	bool retries_rnr; /* the NIC would try again if the receiver were not ready */

	/* For a resource that has a limit, @demand is how much of it would be in use. */
	int32_t resource;
	uint64_t demand;
};

/* What the rule that fired asks for. */
struct sim_effect {
	uint64_t amount;
	uint64_t random; /* for effects that have a choice to make */
	int32_t error_number;
	int32_t code;
	int32_t rule; /* the id of the rule that fired */
	bool only_replies_are_lost;
};

bool efasim_fault_evaluate(enum sim_fault_kind kind, const struct sim_site *site,
			   struct sim_effect *effect);

/* Replaces the rules that came from EFASIM_FAULT and EFASIM_SCENARIO with their current values. */
int efasim_fault_load_environment(struct sim_error *error);

/*
 * Adopts the cluster's faults, now and whenever they change. The process must have joined already.
 */
void efasim_fault_watch_cluster(void);

/* Returns whether a fault of any of @kinds is set. @kinds has a bit for each kind. */
static inline bool sim_faults_set(uint32_t kinds)
{
	return unlikely(atomic_load_explicit(&sim_self()->fault_kinds, memory_order_relaxed) &
			kinds);
}

/* Counts the event against every rule of @kind that matches it. */
static inline bool sim_fault_fires(enum sim_fault_kind kind, const struct sim_site *site,
				   struct sim_effect *effect)
{
	return sim_faults_set(1U << kind) && efasim_fault_evaluate(kind, site, effect);
}

#endif
