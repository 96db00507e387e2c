// SPDX-License-Identifier: BSD-2-Clause
#include "cluster/record.h"

#include "cluster/cluster.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define NAME(id, name, help) name,

const char *const efasim_counter_names[] = { SIM_COUNTERS(NAME) };

struct sim_record_name efasim_record_name(uint32_t id)
{
	struct sim_record_name name;

	snprintf(name.text, sizeof(name.text), "process-%u", id);
	return name;
}

struct sim_process *efasim_process_map(uint32_t id)
{
	const struct sim_record_name name = efasim_record_name(id);

	return efasim_shared_map(name.text, sizeof(struct sim_process));
}

void efasim_process_unmap(struct sim_process *process)
{
	munmap(process, sizeof(*process));
}

struct sim_call_count *efasim_find_call(struct sim_call_count calls[SIM_COUNTED_CALLS],
					const char *name)
{
	for (struct sim_call_count *call = calls; call < calls + SIM_COUNTED_CALLS; call++) {
		if (!call->name[0])
			snprintf(call->name, sizeof(call->name), "%.*s",
				 (int)sizeof(call->name) - 1, name);
		if (!strncmp(call->name, name, sizeof(call->name) - 1))
			return call;
	}
	return NULL;
}

const char *efasim_status_text(unsigned int status)
{
	static const char *const texts[] = {
		"success",
		"flushed",
		"internal error",
		"unsupported operation",
		"bad address handle",
		"bad local key",
		"too long",
		"bad remote key or range",
		"reset by the peer",
		"no such queue pair",
		"receiver not ready",
		"receive buffer too short",
		"bad response",
		"the peer stopped answering",
		"the target has no handle for this NIC",
		"the peer never answered",
		[18] = "feature mismatch",
	};

	if (status == SIM_POST_FAILED)
		return "a fault failed its doorbell";
	return status < ARRAY_SIZE(texts) && texts[status] ? texts[status] : "unknown error";
}
