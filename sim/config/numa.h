/* SPDX-License-Identifier: BSD-2-Clause */
/* A node has the host's CPUs and memory, divided among the NUMA nodes of its profile. */
#ifndef SIM_NUMA_H
#define SIM_NUMA_H

#include "config/profile.h"

#include <sched.h>

#define SIM_LOCAL_DISTANCE 10
#define SIM_REMOTE_DISTANCE 21

struct sim_numa {
	uint32_t count;
	uint64_t memory; /* bytes of each NUMA node */
	cpu_set_t online;
	cpu_set_t cpus[SIM_MAX_NUMA_NODES]; /* some are empty on a host with too few CPUs */
};

void efasim_numa_divide(const struct sim_profile *profile, struct sim_numa *numa);

/* Room for any set of CPUs, as a mask or as a list. */
struct sim_cpu_text {
	char text[4 * CPU_SETSIZE];
};

/* Writes at least @words words of 32 bits, the highest first, each after @prefix. */
void efasim_cpu_mask(const cpu_set_t *cpus, int words, const char *prefix,
		     struct sim_cpu_text *mask);

/* Writes ranges, such as "0-3,8". */
void efasim_cpu_list(const cpu_set_t *cpus, struct sim_cpu_text *list);

#endif
