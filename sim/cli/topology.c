// SPDX-License-Identifier: BSD-2-Clause
/* A hwloc topology with the NICs and GPUs in it. */
#include "cli/run.h"
#include "cluster/cluster.h"
#include "config/pci.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_CPUS 1024

/* Writes a set of CPUs as hwloc does: words of 32 bits, the highest first. */
static void put_cpus(const cpu_set_t *cpus, FILE *out)
{
	for (int copy = 0; copy < 2; copy++) {
		fputs(copy ? "\" complete_cpuset=\"" : " cpuset=\"", out);
		for (int word = MOST_CPUS / 32 - 1, started = 0; word >= 0; word--) {
			uint32_t bits = 0;

			for (int bit = 0; bit < 32; bit++)
				bits |= (uint32_t) !!CPU_ISSET(32 * word + bit, cpus) << bit;
			if (bits || started)
				fprintf(out, "%s0x%08x", started++ ? "," : "", bits);
		}
	}
	fputs("\" nodeset=\"0x1\" complete_nodeset=\"0x1\"", out);
}

static void open_object(const char *type, int index, const cpu_set_t *cpus, const char *rest,
			FILE *out)
{
	fprintf(out, "<object type=\"%s\" os_index=\"%d\"", type, index);
	put_cpus(cpus, out);
	fprintf(out, "%s\n", rest);
}

/* A GPU and the NICs that are nearest to it share a switch. */
static void put_devices(const struct sim_profile *profile, FILE *out)
{
	const uint32_t groups = (uint32_t)larger(profile->gpus, 1);

	fputs("<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" bridge_pci=\"0000:[00-ff]\">\n",
	      out);
	for (uint32_t group = 0, nic = 0; group < groups; group++) {
		const unsigned int next_bus =
			group + 1 < groups ? sim_gpu_bus(profile, (int)group + 1) - 1 : 0x100;

		fprintf(out,
			"<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"1\" bridge_pci=\"0000:[%02x-%02x]\" pci_busid=\"0000:00:%02x.0\" "
			"pci_type=\"0604 [1d0f:0200] [0000:0000] 00\">\n",
			profile->gpus ? sim_gpu_bus(profile, (int)group) - 1 : sim_nic_bus(0),
			next_bus - 1, group + 1);
		for (bool gpu_is_due = profile->gpus;
		     gpu_is_due || (nic < profile->nics && sim_nic_bus(nic) < next_bus);) {
			if (gpu_is_due && (nic == profile->nics ||
					   sim_nic_bus(nic) > sim_gpu_bus(profile, (int)group))) {
				fprintf(out,
					"<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" pci_type=\"0302 [10de:0000] [10de:0000] a1\"/>\n",
					sim_gpu_bus(profile, (int)group));
				gpu_is_due = false;
				continue;
			}
			fprintf(out,
				"<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" pci_type=\"0200 [1d0f:%04x] [1d0f:%04x] 00\">"
				"<object type=\"OSDev\" name=\"rdmap%us0\" osdev_type=\"3\"/></object>\n",
				sim_nic_bus(nic), (unsigned int)profile->part,
				(unsigned int)profile->part, sim_nic_bus(nic));
			nic++;
		}
		fputs("</object>\n", out);
	}
	fputs("</object>\n", out);
}

/* The CPUs are those that this process may use, as one package with a core for each. */
static void put_topology(const struct sim_profile *profile, const cpu_set_t *cpus, FILE *out)
{
	char memory[48];

	snprintf(memory, sizeof(memory), " local_memory=\"%llu\"/>",
		 (unsigned long long)sysconf(_SC_PHYS_PAGES) * efasim_page_size());
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n",
	      out);
	open_object("Machine", 0, cpus, ">", out);
	open_object("Package", 0, cpus, ">", out);
	open_object("NUMANode", 0, cpus, memory, out);
	for (int cpu = 0; cpu < MOST_CPUS; cpu++) {
		cpu_set_t one;

		if (!CPU_ISSET(cpu, cpus))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		open_object("Core", cpu, &one, ">", out);
		open_object("PU", cpu, &one, "/></object>", out);
	}
	put_devices(profile, out);
	fputs("</object>\n</object>\n</topology>\n", out);
}

/* All nodes share one topology file, so it describes the profile that has the most NICs. */
static int write_topology(const char *path, struct sim_error *error)
{
	const char *list = efasim_setting("EFASIM_PROFILE");
	struct sim_profile largest, profile;
	cpu_set_t cpus;
	FILE *out;

	if (efasim_setting_profile(0, &largest, error))
		return -EINVAL;
	for (uint32_t node = 1; list && (list = strchr(list + 1, ',')); node++)
		if (!efasim_setting_profile(node, &profile, error) && profile.nics > largest.nics)
			largest = profile;
	if (sched_getaffinity(0, sizeof(cpus), &cpus) || !(out = fopen(path, "we")))
		return efasim_refuse(error, "cannot write %.300s: %s", path, strerror(errno));
	put_topology(&largest, &cpus, out);
	return fclose(out) ?
		       efasim_refuse(error, "cannot write %.300s: %s", path, strerror(errno)) :
		       0;
}

int topology_prepare(struct sim_error *error)
{
	const char *named = efasim_setting("HWLOC_XMLFILE");
	char folder[PATH_MAX], path[PATH_MAX];

	/* A topology that the user named stays; one from an outer run is replaced. */
	if ((named && !strstr(named, SIM_STATE_FOLDER)) || !efasim_setting_launcher(0, folder) ||
	    efasim_path(path, "%s/topology.xml", folder))
		return 0;
	return write_topology(path, error) || efasim_setting_set("HWLOC_XMLFILE", path, error) ||
			       efasim_setting_set("HWLOC_THISSYSTEM", "1", error) ?
		       -EINVAL :
		       0;
}
