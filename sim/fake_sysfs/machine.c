// SPDX-License-Identifier: BSD-2-Clause
/* The instance type and the NUMA nodes. */
#include "fake_sysfs/describe.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void describe_cpus(struct entry *folder, const char *mask_name, const char *list_name,
		   const struct sim_numa *numa, const cpu_set_t *cpus)
{
	struct sim_cpu_text text;
	int highest = CPU_SETSIZE - 1;

	while (highest && !CPU_ISSET(highest, &numa->online))
		highest--;
	efasim_cpu_mask(cpus, highest / 32 + 1, "", &text);
	entry_text(folder, mask_name, "%s", text.text);
	efasim_cpu_list(cpus, &text);
	entry_text(folder, list_name, "%s", text.text);
}

static bool is_numa_node(const struct tree *tree, const char *name)
{
	return !strncmp(name, "node", 4) && isdigit((unsigned char)name[4]);
}

static void describe_memory(struct entry *folder, uint32_t node, const struct sim_numa *numa)
{
	const uint64_t total = numa->memory / KIB;
	const uint64_t unused = smaller((uint64_t)sysconf(_SC_AVPHYS_PAGES) / numa->count *
						efasim_page_size() / KIB,
					total);
	char distances[4 * SIM_MAX_NUMA_NODES] = "";

	entry_text(folder, "meminfo",
		   "Node %u MemTotal:       %8" PRIu64 " kB\nNode %u MemFree:        %8" PRIu64
		   " kB\nNode %u MemUsed:        %8" PRIu64 " kB",
		   node, total, node, unused, node, total - unused);
	for (size_t other = 0; other < numa->count; other++)
		snprintf(distances + 3 * other, 4, " %d",
			 other == node ? SIM_LOCAL_DISTANCE : SIM_REMOTE_DISTANCE);
	entry_text(folder, "distance", "%s", distances + 1);
}

static void describe_numa_node(struct tree *tree, uint32_t node, const struct sim_numa *numa)
{
	struct entry *folder = entry_folder(tree->top, "devices/system/node/node%u", node);

	entry_link(entry_folder(tree->top, "bus/node/devices"), NULL, folder);
	entry_link(folder, "subsystem", entry_folder(tree->top, "bus/node"));
	describe_cpus(folder, "cpumap", "cpulist", numa, &numa->cpus[node]);
	describe_memory(folder, node, numa);
	for (int number = 0; number < CPU_SETSIZE; number++) {
		struct entry *cpu;

		if (!CPU_ISSET(number, &numa->cpus[node]))
			continue;
		cpu = entry_merged(tree->top, "devices/system/cpu/cpu%d", number);
		entry_hide(cpu, is_numa_node);
		entry_link(cpu, NULL, folder);
		entry_link(folder, NULL, cpu);
	}
}

static void describe_numa(struct tree *tree, const struct sim_numa *numa)
{
	static const char *const states[] = { "possible", "online", "has_memory",
					      "has_normal_memory" };
	struct entry *folder = entry_merged(tree->top, "devices/system/node");
	struct sim_cpu_text list;
	cpu_set_t all, with_cpus;

	entry_hide(folder, is_numa_node);
	entry_merged(tree->top, "bus/node");
	CPU_ZERO(&all);
	CPU_ZERO(&with_cpus);
	for (uint32_t node = 0; node < numa->count; node++) {
		describe_numa_node(tree, node, numa);
		CPU_SET(node, &all);
		if (CPU_COUNT(&numa->cpus[node]))
			CPU_SET(node, &with_cpus);
	}
	efasim_cpu_list(&all, &list);
	for (size_t i = 0; i < ARRAY_SIZE(states); i++)
		entry_text(folder, states[i], "%s", list.text);
	efasim_cpu_list(&with_cpus, &list);
	entry_text(folder, "has_cpu", "%s", list.text);
}

/*
 * Of DMI, only the product's name is the node's. The vendor, the asset tags and the UUID stay the
 * host's, as programs that find EC2's there go on to query its metadata service.
 */
void describe_machine(struct tree *tree, const struct sim_profile *profile,
		      const struct sim_numa *numa)
{
	struct entry *dmi = entry_merged(tree->top, "devices/virtual/dmi/id");

	/* On a host that is itself on EC2, an empty name would have the same effect. */
	entry_text(dmi, "product_name", "%s",
		   *profile->instance_type ? profile->instance_type : "simulated");
	entry_link(entry_merged(tree->top, "class/dmi"), NULL, dmi);
	describe_numa(tree, numa);
}
