/* SPDX-License-Identifier: BSD-2-Clause */
/* A fault as plain data, and how NAME[:key=value,...] becomes one. */
#ifndef SIM_FAULT_SPEC_H
#define SIM_FAULT_SPEC_H

#include "base/common.h"

#define SIM_MAX_FAULTS 64
#define SIM_LONGEST_SPEC 256
#define SIM_ANY (-1)

enum sim_fault_kind {
	SIM_FAULT_NO_P2P,
	SIM_FAULT_NO_DMABUF,
	SIM_FAULT_NO_PEERMEM,
	SIM_FAULT_NO_GDRCOPY,
	SIM_FAULT_FAIL,
	SIM_FAULT_DELAY,
	SIM_FAULT_LATE_COMPLETION,
	SIM_FAULT_REORDER,
	SIM_FAULT_RNR,
	SIM_FAULT_MEMLOCK,
	SIM_FAULT_BAR1,
	SIM_FAULT_NO_COPY_ON_FORK,
	SIM_FAULT_PARTITION,
	SIM_FAULT_NIC_DOWN,
	SIM_FAULT_STATUS,
	SIM_FAULT_DROP,
	SIM_FAULT_HOLD,
	SIM_FAULT_KILL,
	SIM_FAULT_PAUSE,
	SIM_FAULT_EXHAUST,
	SIM_FAULT_CQ_OVERRUN,
	SIM_FAULT_QP_REUSE,
	SIM_FAULT_LINK,
	SIM_FAULT_UNKNOWN_SENDER,
	SIM_FAULT_FAILED_WRITE,
	SIM_FAULT_KINDS
};

enum sim_memory {
	SIM_MEMORY_UNSTATED,
	SIM_MEMORY_HOST,
	SIM_MEMORY_GPU,
};

enum sim_operation {
	SIM_SEND,
	SIM_READ,
	SIM_WRITE,
};

/* What a NIC has only so many of. Each but the last has a table in the NIC's file. */
enum sim_resource {
	SIM_PD,
	SIM_CQ,
	SIM_QP,
	SIM_AH,
	SIM_COMP_COUNTER,
	SIM_MR,
	SIM_RESOURCES,
	SIM_PAGES = SIM_RESOURCES,
};

struct sim_fault {
	enum sim_fault_kind kind;
	char text[SIM_LONGEST_SPEC]; /* as it was written */
	bool is_built_in; /* the fault is part of the scenario `rough`, and need not fire */

	/* The next fields select the events that the fault matches. */
	int32_t node, nic, gpu;
	enum sim_memory memory;
	char call[96];
	int32_t peer, operation, packet, resource;
	uint64_t smallest, largest;
	bool one_way, only_retried;

	/* The next fields choose which of the matched events the fault fires on. */
	uint64_t after, count;
	double probability;
	uint64_t fade; /* matches after which the probability begins to fall, or 0 */

	/* The next fields say what the fault does when it fires. */
	uint64_t amount; /* microseconds, packets, bytes or a limit */
	int32_t error_number;
	int32_t code; /* of CUDA, or of the device */
};

struct sim_fault_type {
	const char *name;
	unsigned int needs, takes; /* keys beyond those that every fault takes */
	const char *example;
	const char *help;
};

struct sim_fault_key {
	const char *name;
	const char *help;
};

extern const char *const efasim_operation_names[3];
extern const struct sim_fault_type efasim_fault_types[SIM_FAULT_KINDS];
extern const struct sim_fault_key efasim_fault_keys[];
extern const size_t efasim_fault_key_count;

int efasim_fault_parse(const char *spec, struct sim_fault *fault, struct sim_error *error);

/* Parses specs that ';' separates. Returns how many there were, or -EINVAL. */
int efasim_fault_parse_list(const char *list, struct sim_fault faults[SIM_MAX_FAULTS],
			    struct sim_error *error);

#endif
