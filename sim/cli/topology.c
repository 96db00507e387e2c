// SPDX-License-Identifier: BSD-2-Clause
/*
 * The node as a file for hwloc, which spares each process of a job the reading of a thousand files
 * in /sys. The text is written here because hwloc's library cannot add a PCI object to a topology.
 */
#include "base/text.h"
#include "cli/run.h"
#include "cluster/cluster.h"
#include "config/numa.h"
#include "config/pci.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define OPENFABRICS_DEVICE 3

/* Leaves the object's tag open for more attributes. */
static void begin_object(const char *type, uint32_t index, const cpu_set_t *cpus,
			 uint32_t numa_nodes, FILE *out)
{
	struct sim_cpu_text mask;

	efasim_cpu_mask(cpus, 1, "0x", &mask);
	fprintf(out,
		"<object type=\"%s\" os_index=\"%u\" cpuset=\"%s\" complete_cpuset=\"%s\" "
		"nodeset=\"%#x\" complete_nodeset=\"%#x\"",
		type, index, mask.text, mask.text, numa_nodes, numa_nodes);
}

/* Returns what a link carries in GB/s, after its line code. */
static double link_speed(struct sim_pcie_link link)
{
	return efasim_link_rate(link) / 8000.0 * link.lanes *
	       (link.generation <= 2 ? 8.0 / 10 : 128.0 / 130);
}

/* Leaves the object open, as a bridge has others below it. */
static void put_function(const struct sim_pci_function *function, FILE *out)
{
	if (function->kind == SIM_PCI_BRIDGE)
		fprintf(out,
			"<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"%d\" bridge_pci=\"%04x:[%02x-%02x]\"",
			function->depth + 1, function->domain, function->secondary,
			function->subordinate);
	else
		fputs("<object type=\"PCIDev\"", out);
	fprintf(out,
		" pci_busid=\"" SIM_PCI_FORMAT "\" pci_type=\"%04x [%04x:%04x] [%04x:%04x] %02x\" "
		"pci_link_speed=\"%f\">\n",
		SIM_PCI_ADDRESS(function), function->class, function->vendor, function->device,
		function->vendor, function->subsystem, function->revision,
		link_speed(function->link));
	if (function->kind == SIM_PCI_NIC)
		fprintf(out, "<object type=\"OSDev\" name=\"%s\" osdev_type=\"%d\"/>\n",
			efasim_nic_name(function->index, 0).text, OPENFABRICS_DEVICE);
}

/* Writes the PCI roots of one NUMA node, or those that have none. */
static void put_roots(const struct sim_pci_tree *tree, int numa_node, FILE *out)
{
	const struct sim_pci_function *end = tree->functions + tree->count;

	for (const struct sim_pci_function *at = tree->functions; at < end; at++) {
		const bool ends_root = at + 1 == end || at[1].root_bus != at->root_bus;

		if (at->numa_node != numa_node)
			continue;
		if (at == tree->functions || at[-1].root_bus != at->root_bus)
			fprintf(out,
				"<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" bridge_pci=\"%04x:[%02x-%02x]\">\n",
				at->domain, at->root_bus, at->last_bus);
		put_function(at, out);
		for (int depth = at->depth; depth >= (ends_root ? -1 : at[1].depth); depth--)
			fputs("</object>\n", out);
	}
}

/* A NUMA node is a package, with a core for each of its CPUs. */
static void put_package(const struct sim_numa *numa, uint32_t node, const cpu_set_t *allowed,
			const struct sim_pci_tree *tree, FILE *out)
{
	cpu_set_t cpus, one;

	CPU_AND(&cpus, &numa->cpus[node], allowed);
	begin_object("Package", node, &cpus, 1U << node, out);
	fputs(">\n", out);
	begin_object("NUMANode", node, &cpus, 1U << node, out);
	fprintf(out, " local_memory=\"%" PRIu64 "\"/>\n", numa->memory);
	for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cpus))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		begin_object("Core", cpu, &one, 1U << node, out);
		fputc('>', out);
		begin_object("PU", cpu, &one, 1U << node, out);
		fputs("/></object>\n", out);
	}
	put_roots(tree, (int)node, out);
	fputs("</object>\n", out);
}

/* hwloc wants packages in the order of their first CPUs, and those without any at the end. */
static void put_packages(const struct sim_numa *numa, const cpu_set_t *allowed,
			 const struct sim_pci_tree *tree, FILE *out)
{
	uint32_t written = 0;

	for (int cpu = 0; cpu <= CPU_SETSIZE; cpu++) {
		for (uint32_t node = 0; node < numa->count; node++) {
			const bool is_due =
				cpu == CPU_SETSIZE ||
				(CPU_ISSET(cpu, allowed) && CPU_ISSET(cpu, &numa->cpus[node]));

			if (is_due && !(written & 1U << node))
				put_package(numa, node, allowed, tree, out);
			written |= (uint32_t)is_due << node;
		}
	}
}

static void put_attribute_text(const char *text, FILE *out)
{
	for (; *text; text++) {
		if (strchr("<>&\"", *text))
			fputs(*text == '<' ? "&lt;" :
			      *text == '>' ? "&gt;" :
			      *text == '&' ? "&amp;" :
					     "&quot;",
			      out);
		else
			fputc(*text, out);
	}
}

/* The CPUs are those that this process may use. */
static void put_topology(const struct sim_profile *profile, FILE *out)
{
	char name[sizeof(profile->instance_type)];
	struct sim_pci_tree tree;
	struct sim_numa numa;
	cpu_set_t allowed;

	efasim_pci_tree(profile, 0, &tree);
	efasim_numa_divide(profile, &numa);
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		allowed = numa.online;
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n",
	      out);
	begin_object("Machine", 0, &allowed, (1U << numa.count) - 1, out);
	fputs(">\n<info name=\"DMIProductName\" value=\"", out);
	put_attribute_text(efasim_printable(memcpy(name, profile->instance_type, sizeof(name))),
			   out);
	fputs("\"/>\n", out);
	put_packages(&numa, &allowed, &tree, out);
	put_roots(&tree, SIM_NO_NUMA_NODE, out);
	fputs("</object>\n</topology>\n", out);
}

static int write_topology(const char *path, const struct sim_profile *profile,
			  struct sim_error *error)
{
	FILE *out = fopen(path, "we");

	if (out)
		put_topology(profile, out);
	if (!out || fclose(out))
		return efasim_refuse(error, "cannot write %.300s: %s", path, strerror(errno));
	return 0;
}

/*
 * All nodes share one HWLOC_XMLFILE. With a list of profiles, each later entry i gets a file of
 * that name with ".i" added, to which fake_sysfs leads the processes of its nodes.
 */
static int write_topologies(const char *path, struct sim_error *error)
{
	const uint32_t count = efasim_setting_profile_count();
	struct sim_profile profile;
	char numbered[PATH_MAX];

	for (uint32_t entry = 0; entry < count; entry++) {
		if (efasim_setting_profile(entry, &profile, error) ||
		    (!entry && write_topology(path, &profile, error)))
			return -EINVAL;
		if (entry && !efasim_path(numbered, "%s.%u", path, entry) &&
		    write_topology(numbered, &profile, error))
			return -EINVAL;
	}
	return 0;
}

int topology_prepare(struct sim_error *error)
{
	const char *named = efasim_setting("HWLOC_XMLFILE");
	char folder[PATH_MAX], path[PATH_MAX];

	/* A topology that the user named stays; one from an outer run is replaced. */
	if ((named && !strstr(named, SIM_STATE_FOLDER)) || !efasim_setting_launcher(0, folder) ||
	    efasim_path(path, "%s/" SIM_TOPOLOGY_FILE, folder))
		return 0;
	return write_topologies(path, error) || efasim_setting_set("HWLOC_XMLFILE", path, error) ||
			       efasim_setting_set("HWLOC_THISSYSTEM", "1", error) ?
		       -EINVAL :
		       0;
}
