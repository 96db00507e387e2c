/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process as its cluster sees it: a record with its faults, its counters, a sign of life and a
 * doorbell. Until the first use of a device the record is private memory, and the process has no
 * node, no files and no threads. A forked child starts over in that state.
 */
#ifndef SIM_PROCESS_H
#define SIM_PROCESS_H

#include "core/counter.h"
#include "core/fault_spec.h"
#include "core/profile.h"

#include <linux/futex.h>

enum sim_rule_source {
	SIM_RULE_FROM_ENVIRONMENT,
	SIM_RULE_FROM_PROGRAM,
};

struct sim_rule {
	struct sim_fault fault;
	enum sim_rule_source source;
	int32_t id;
	uint64_t matched, fired;
	uint64_t first_fired_at;
};

struct sim_process {
	uint32_t id;	       /* 0 outside a cluster */
	_Atomic uint32_t life; /* a robust futex: the kernel marks it when the process dies */
	_Atomic uint32_t fault_kinds; /* a bit for each kind among the rules */
	uint64_t seed;

	_Alignas(64) _Atomic uint32_t doorbell; /* a bit for each bell that is ringing */
	_Alignas(64) _Atomic int64_t counters[SIM_COUNTER_COUNT];

	uint32_t rule_count;
	struct sim_rule rules[SIM_MAX_FAULTS];
};

/* A simulated machine. Devices point to theirs, and it lasts as long as the process. */
struct sim_node {
	uint32_t number;
	struct sim_profile profile;
	bool gpu_costs;			/* GPU operations take as long as they were measured to */
	const struct sim_node *earlier; /* the node of the process that this one was forked from */
};

extern struct sim_process *_Atomic efasim_own_record;

static inline struct sim_process *sim_self(void)
{
	return atomic_load_explicit(&efasim_own_record, memory_order_acquire);
}

static inline void sim_count(enum sim_counter counter, int64_t amount)
{
	atomic_fetch_add_explicit(&sim_self()->counters[counter], amount, memory_order_relaxed);
}

/*
 * Joins the cluster if this is the first use of a device, and returns the process's node. Returns
 * NULL after saying why if the settings are wrong or the cluster is unusable.
 */
const struct sim_node *efasim_start(void);

/* Guards the rules and the move of the record into the cluster. */
void efasim_process_lock(void);
void efasim_process_unlock(void);

/* Maps the record of another member, or returns NULL if it is gone. */
struct sim_process *efasim_process_map(uint32_t id);
void efasim_process_unmap(struct sim_process *process);

/* Costs one load. It may miss a death where there are no robust futexes, as under qemu-user. */
static inline bool sim_process_died(const struct sim_process *process)
{
	return atomic_load_explicit(&process->life, memory_order_relaxed) & FUTEX_OWNER_DIED;
}

/* Why one member wants the attention of another. */
enum sim_bell {
	SIM_BELL_COMPLETION, /* a queue that was armed has a new entry */
	SIM_BELL_RELAY,	     /* some RDMA waits in the relay window */
	SIM_BELLS
};

/* Has a thread of @process run its handler for @bell, whatever the program itself is doing. */
void efasim_process_ring(struct sim_process *process, enum sim_bell bell);

/* Sets a handler, from a constructor. Handlers must not wait for other members. */
void efasim_process_on_doorbell(enum sim_bell bell, void (*handler)(void));

#endif
