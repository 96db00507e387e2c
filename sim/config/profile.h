/* SPDX-License-Identifier: BSD-2-Clause */
/* A profile describes one instance type: its NICs, their limits and its GPUs. */
#ifndef SIM_PROFILE_H
#define SIM_PROFILE_H

#include "base/common.h"
#include "config/profile_limits.h"

#define SIM_PROFILE_TEXT 80

struct sim_profile {
	char name[SIM_PROFILE_TEXT];
	char description[SIM_PROFILE_TEXT];
	uint64_t format;
	bool from_file; /* it was named by a path, and is not an installed one */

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
	uint64_t latency_us;
	uint64_t rnr_delay_us;
	uint64_t timeout_ms;

	uint64_t gpus;
	char gpu_model[SIM_PROFILE_TEXT];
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
};

struct sim_profile_key {
	const char *name; /* section.key */
	enum sim_value_type type;
	size_t offset;
	uint64_t low, high;
	const char *help;
	const char *fallback; /* what is assumed if a file leaves it out; or NULL */
};

extern const struct sim_profile_key efasim_profile_keys[];
extern const size_t efasim_profile_key_count;

/* @name is that of an installed profile, or the path of a file. */
int efasim_profile_load(const char *name, struct sim_profile *profile, struct sim_error *error);

/* Whether a name that a file gives may be a path, which would start at that file. */
bool efasim_profile_is_path(const char *name);

/* Writes the value of @key as a profile file would hold it. */
void efasim_profile_format(const struct sim_profile *profile, const struct sim_profile_key *key,
			   char text[SIM_PROFILE_TEXT]);

/* Calls @visit with the name of each installed profile, in order. Returns 0 or -EINVAL. */
int efasim_profile_list(void (*visit)(const char *name, void *context), void *context,
			struct sim_error *error);

#endif
