/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process as a member of its cluster. Until the first use of a device its record is private
 * memory, and it has no node, no files and no threads. A forked child starts over in that state.
 */
#ifndef SIM_PROCESS_H
#define SIM_PROCESS_H

#include "cluster/record.h"
#include "config/profile.h"

/* A simulated machine. Devices point to theirs, and it lasts as long as the process. */
struct sim_node {
	uint32_t number;
	struct sim_profile profile;
	bool gpu_costs; /* GPU operations take as long as they were measured to */

	/* A process's nodes are an array of @count. All of them have the first node's GPUs. */
	uint32_t count;
	const struct sim_node *earlier; /* the nodes of the process that this one was forked from */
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

/* Adds one to a counter that only ever changes under one lock. */
static inline void sim_count_alone(enum sim_counter counter)
{
	_Atomic int64_t *count = &sim_self()->counters[counter];

	atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

/*
 * Moves the record into the cluster, and starts the doorbell thread, which stands for the process
 * there. Returns 0 or a negative errno.
 */
int process_publish(uint32_t id, uint64_t seed, const struct sim_node *node);

/*
 * Copies the fault rules to private memory before a fork, under the process lock. The child cannot
 * take that copy itself, because by then the parent may have changed the shared file.
 */
void process_save_rules(void);

/* Switches a forked child to the private record. It keeps the rules, which count from zero. */
void process_become_private(void);

/* Guards the rules and the move of the record into the cluster. */
void efasim_process_lock(void);
void efasim_process_unlock(void);

/* Keeps @failure among the process's last errors. @rule is the id of its cause, or 0. */
void efasim_process_note_failure(struct sim_failure failure, int32_t rule);

/* Returns the place of a pair of nodes in the record. Call it under the device's lock. */
uint16_t efasim_process_find_pair(uint32_t node, uint32_t peer);

/* Why one member wants the attention of another. */
enum sim_bell {
	SIM_BELL_LOOK,	/* its device has a packet to land, or doorbells to look at */
	SIM_BELL_RELAY, /* some RDMA waits in the relay window */
	SIM_BELLS
};

/* Has a thread of @process run its handler for @bell, whatever the program itself is doing. */
void efasim_process_ring(struct sim_process *process, enum sim_bell bell);

/* Handlers must not wait for other members. */
void efasim_process_on_doorbell(enum sim_bell bell, void (*handler)(void));

#endif
