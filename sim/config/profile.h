/* SPDX-License-Identifier: BSD-2-Clause */
/* A profile describes one instance type: its shape, its NICs, their limits and its GPUs. */
#ifndef SIM_PROFILE_H
#define SIM_PROFILE_H

#include "base/paths.h"
#include "config/shape.h"

#define SIM_PROFILE_NAME 80
#define SIM_PROFILE_TEXT 4096 /* holds any value that fits on a line of a file */

struct sim_profile {
	char name[SIM_PROFILE_NAME];
	char description[SIM_PROFILE_TEXT];
	uint64_t format;
	bool from_file; /* it was named by a path, and is not an installed one */
	bool real_gpu;	/* the run has the host's GPUs in place of these */

	char instance_type[SIM_PROFILE_NAME];
	uint64_t numa_nodes;
	struct sim_shape shape; /* its totals are always @nics and @gpus */
	struct sim_pcie_link bridge_link, nic_link, gpu_link;

	uint64_t nics;
	uint64_t part;
	uint64_t gbps;
	bool rdma_read;
	bool rdma_write;
	bool unsolicited_write;
	bool ordered_128;
	bool cq_doorbell;

	uint64_t mtu;
	uint64_t inline_size;
	uint64_t wide_inline_size;
	uint64_t max_rdma_size;
	uint64_t send_queue;
	uint64_t min_send_queue;
	uint64_t send_batch;
	uint64_t receive_queue;
	uint64_t send_sges;
	uint64_t receive_sges;
	uint64_t qps;
	uint64_t cqs;
	uint64_t cq_entries;
	uint64_t pds;
	uint64_t mrs;
	uint64_t mr_size;
	uint64_t ahs;
	uint64_t comp_counters;
	uint64_t latency_us;
	uint64_t rnr_delay_us;
	uint64_t timeout_ms;

	uint64_t gpus;
	char gpu_model[SIM_PROFILE_NAME];
	uint64_t gpu_part, gpu_subsystem;
	uint64_t gpu_memory;
	uint64_t gpu_capability;
	bool gpudirect;
	bool dmabuf;

	/* Bit i is set if the value of efasim_profile_keys[i] is assumed rather than published. */
	uint64_t assumed;
};

enum sim_value_type {
	SIM_VALUE_TEXT,
	SIM_VALUE_FLAG,
	SIM_VALUE_NUMBER,
	SIM_VALUE_HEXADECIMAL,
	SIM_VALUE_SIZE,
	SIM_VALUE_LINK,
	SIM_VALUE_SHAPE,
};

struct sim_profile_key {
	const char *name; /* section.key */
	enum sim_value_type type;
	size_t offset;
	uint64_t low, high; /* of a number; for text, @high is the size of the field */
	const char *help;
	const char *fallback; /* what is assumed if a file leaves it out; or NULL */
};

extern const struct sim_profile_key efasim_profile_keys[];
extern const size_t efasim_profile_key_count;

/* @name is that of an installed profile or of its instance type, or the path of a file. */
int efasim_profile_load(const char *name, struct sim_profile *profile, struct sim_error *error);

/* Cuts @profile to its first @gpus GPUs and the NICs that those have. */
int efasim_profile_cut(struct sim_profile *profile, uint64_t gpus, struct sim_error *error);

/*
 * Returns what to load for the profile that @file calls @name: @name itself, or a path that starts
 * at @file and is kept in @path.
 */
const char *efasim_profile_locate(const char *file, const char *name, char path[PATH_MAX]);

/* Writes the value of @key as a profile file would hold it. */
void efasim_profile_format(const struct sim_profile *profile, const struct sim_profile_key *key,
			   char text[SIM_PROFILE_TEXT]);

/* Calls @visit with the name of each installed profile, in order. Returns 0 or -EINVAL. */
int efasim_profile_list(void (*visit)(const char *name, void *context), void *context,
			struct sim_error *error);

#endif
