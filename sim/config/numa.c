// SPDX-License-Identifier: BSD-2-Clause
#include "config/numa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CPU_FOLDER "/sys/devices/system/cpu"

/* Reads a list such as "0-3,8". A file that is missing gives an empty set. */
static void read_cpu_list(const char *path, cpu_set_t *cpus)
{
	FILE *file = fopen(path, "re");
	struct sim_cpu_text list = { "" };

	CPU_ZERO(cpus);
	if (!file)
		return;
	if (!fgets(list.text, sizeof(list.text), file))
		list.text[0] = '\0';
	fclose(file);
	for (char *at = list.text; *at >= '0' && *at <= '9'; at += *at == ',') {
		const long first = strtol(at, &at, 10);
		const long last = *at == '-' ? strtol(at + 1, &at, 10) : first;

		for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, cpus);
	}
}

/*
 * Numbers the groups of CPUs that share what the file @sharing describes, and returns how many
 * there are. Without that file, each CPU is a group.
 */
static uint32_t group_cpus(const cpu_set_t *online, const char *sharing, int16_t group[CPU_SETSIZE])
{
	char path[128];
	uint32_t count = 0;

	memset(group, -1, CPU_SETSIZE * sizeof(group[0]));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		cpu_set_t sharers;

		if (!CPU_ISSET(cpu, online) || group[cpu] >= 0)
			continue;
		CPU_ZERO(&sharers);
		if (sharing) {
			snprintf(path, sizeof(path), CPU_FOLDER "/cpu%d/%s", cpu, sharing);
			read_cpu_list(path, &sharers);
		}
		for (int other = cpu; other < CPU_SETSIZE; other++)
			if (other == cpu || CPU_ISSET(other, &sharers))
				group[other] = (int16_t)count;
		count++;
	}
	return count;
}

/* hwloc rejects a NUMA node that cuts across a package, a cache or a core, so those stay whole. */
void efasim_numa_divide(const struct sim_profile *profile, struct sim_numa *numa)
{
	static const char *const sharings[] = { "topology/core_siblings_list",
						"cache/index3/shared_cpu_list",
						"cache/index2/shared_cpu_list",
						"topology/thread_siblings_list", NULL };
	int16_t group[CPU_SETSIZE] = { 0 };
	uint32_t groups = 0;
	cpu_set_t allowed;

	*numa = (struct sim_numa){ .count = (uint32_t)profile->numa_nodes };
	numa->memory = (uint64_t)sysconf(_SC_PHYS_PAGES) / numa->count * efasim_page_size();
	read_cpu_list(CPU_FOLDER "/online", &numa->online);
	/* A container may have no such list, or one that it has made up. */
	if (!sched_getaffinity(0, sizeof(allowed), &allowed))
		CPU_OR(&numa->online, &numa->online, &allowed);
	for (size_t i = 0; i < ARRAY_SIZE(sharings) && groups < numa->count; i++)
		groups = group_cpus(&numa->online, sharings[i], group);
	for (int cpu = 0; groups && cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &numa->online))
			CPU_SET(cpu, &numa->cpus[(uint32_t)group[cpu] * numa->count /
						 larger(groups, numa->count)]);
}

void efasim_cpu_mask(const cpu_set_t *cpus, int words, const char *prefix,
		     struct sim_cpu_text *mask)
{
	size_t length = 0;

	for (int word = CPU_SETSIZE / 32 - 1; word >= 0; word--) {
		uint32_t bits = 0;

		for (int bit = 0; bit < 32; bit++)
			bits |= (uint32_t) !!CPU_ISSET(32 * word + bit, cpus) << bit;
		if (bits || length || word < words)
			length += (size_t)snprintf(mask->text + length, sizeof(mask->text) - length,
						   "%s%s%08x", length ? "," : "", prefix, bits);
	}
}

void efasim_cpu_list(const cpu_set_t *cpus, struct sim_cpu_text *list)
{
	size_t length = 0;

	list->text[0] = '\0';
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		const bool follows = cpu && CPU_ISSET(cpu - 1, cpus);

		if (CPU_ISSET(cpu, cpus) && !(follows && CPU_ISSET(cpu + 1, cpus)))
			length += (size_t)snprintf(list->text + length, sizeof(list->text) - length,
						   "%s%d",
						   follows ? "-" :
						   length  ? "," :
							     "",
						   cpu);
	}
}
