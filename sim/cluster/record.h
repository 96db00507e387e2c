/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The record is what a process shows to its cluster, in the file process-<id>. Only that process
 * writes there.
 */
#ifndef SIM_RECORD_H
#define SIM_RECORD_H

#include "cluster/counter.h"
#include "config/fault_spec.h"

#include <linux/futex.h>

#define SIM_RECORD_PATTERN "process-+([0-9])"
#define SIM_MAX_RULES (2 * SIM_MAX_FAULTS)
#define SIM_MAX_LAUNCHERS 4 /* nested in each other */
#define SIM_LAST_ERRORS 8
#define SIM_COUNTED_CALLS 128
#define SIM_UNLANDED_COPIES 32
#define SIM_NODE_PAIRS 1024

struct sim_fault_entry;

enum sim_rule_source {
	SIM_RULE_FROM_ENVIRONMENT,
	SIM_RULE_FROM_PROGRAM,
	SIM_RULE_FROM_CLUSTER,
};

struct sim_rule {
	struct sim_fault fault;
	enum sim_rule_source source;
	int32_t id;
	uint64_t matched, fired;
	uint64_t first_fired_at;

	/*
	 * @entries are the fault table entries that the rule stands for, in the process's own
	 * address space.
	 */
	struct sim_fault_entry *entries[SIM_MAX_LAUNCHERS];
	int32_t entry_ids[SIM_MAX_LAUNCHERS];
};

/* A failure is a work request that ended in an error, @repeats times in a row. */
struct sim_failure {
	uint64_t time, repeats;
	uint32_t node, nic, qp, peer_node, peer_nic, peer_qp;
	uint8_t operation, packet, status;
	char cause[SIM_LONGEST_SPEC]; /* the fault that made it fail, if one did */
};

enum sim_direction {
	SIM_TO_PEER,   /* sends and writes */
	SIM_FROM_PEER, /* reads */
};

/* The bytes that a process's work requests have moved between one of its nodes and a peer. */
struct sim_node_pair {
	uint32_t node, peer;
	uint64_t bytes[SIM_FROM_PEER + 1];
};

struct sim_call_count {
	char name[56];
	uint64_t count;
};

struct sim_process {
	uint32_t id;	       /* 0 outside a cluster */
	_Atomic uint32_t life; /* a robust futex: the kernel marks it when the process dies */
	_Atomic uint32_t fault_kinds; /* a bit for each kind among the rules; others may add some */
	uint32_t node, nodes;	      /* the process has @nodes nodes, from @node on */
	uint64_t seed;
	char program[32], profile[80];

	_Alignas(64) _Atomic uint32_t doorbell; /* a bit for each bell that is ringing */
	_Alignas(64) _Atomic int64_t counters[SIM_COUNTER_COUNT];

	/* For the checker: where CUDA copies are still to land. An entry whose end is 0 is free. */
	struct {
		_Atomic uint64_t start, end;
	} unlanded[SIM_UNLANDED_COPIES];

	/* These change under the device's lock. The last pair stands for all that found no room. */
	uint32_t pair_count;
	struct sim_node_pair pairs[SIM_NODE_PAIRS + 1];

	/* The fields below change under the process lock. Other members read them without it. */
	uint32_t failure_count;
	struct sim_failure failures[SIM_LAST_ERRORS];
	struct sim_call_count calls[SIM_COUNTED_CALLS]; /* while there is a `fail` fault */
	uint32_t rule_count;
	struct sim_rule rules[SIM_MAX_RULES];
};

struct sim_record_name {
	char text[32];
};

struct sim_record_name efasim_record_name(uint32_t id);

/* Maps the record of another member, or returns NULL if it is gone. */
struct sim_process *efasim_process_map(uint32_t id);
void efasim_process_unmap(struct sim_process *process);

/*
 * Returns whether @process has died, at the cost of one load. It may miss a death where there are
 * no robust futexes, as under qemu-user.
 */
static inline bool sim_process_died(const struct sim_process *process)
{
	return atomic_load_explicit(&process->life, memory_order_relaxed) & FUTEX_OWNER_DIED;
}

/* Finds the entry for @name, or makes one. Returns NULL if the table is full. */
struct sim_call_count *efasim_find_call(struct sim_call_count calls[SIM_COUNTED_CALLS],
					const char *name);

/* A store to a doorbell cannot return an error, so a `fail` fault puts this status in the CQE. */
#define SIM_POST_FAILED 127

/* Returns what the device's vendor_err means. */
const char *efasim_status_text(unsigned int status);

#endif
