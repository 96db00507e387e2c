// SPDX-License-Identifier: BSD-2-Clause
#include "tools/verbs/shape.h"

#include "config/profile_limits.h"
#include "tools/verbs/gpu.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A NIC or a GPU, at a path such as /sys/devices/pci0000:44/0000:44:00.0/.../0000:4f:00.0. */
struct place {
	char path[PATH_MAX];
	bool is_gpu;
	int bridges, numa_node;
	int root_length; /* of the part of @path that all devices of one root share */
};

struct attribute {
	char text[80];
};

/* Returns the first line of a file, or "". */
static struct attribute read_attribute(const char *folder, const char *name)
{
	struct attribute value = { "" };
	char path[PATH_MAX + NAME_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (!file)
		return value;
	if (!fgets(value.text, sizeof(value.text), file))
		value.text[0] = '\0';
	fclose(file);
	value.text[strcspn(value.text, "\n")] = '\0';
	return value;
}

static void write_link(FILE *out, const char *key, const char *folder)
{
	const double rate = strtod(read_attribute(folder, "max_link_speed").text, NULL);
	const long lanes = strtol(read_attribute(folder, "max_link_width").text, NULL, 10);

	if (rate > 0 && rate <= 64 && lanes > 0 && lanes <= 32 && !(lanes & (lanes - 1)))
		fprintf(out, "%s = %g GT/s x%ld\n", key, rate, lanes);
	else
		fprintf(out, "%s = unknown\n", key);
}

/* Devices that share their topmost bridge make one root. So do the others of one root bus. */
static bool examine_place(struct place *place, int numa_nodes)
{
	const char *root = strstr(place->path, "/pci"), *top = root ? strchr(root + 1, '/') : NULL;
	const struct attribute numa = read_attribute(place->path, "numa_node");

	if (!top)
		return false;
	place->bridges = 0;
	for (const char *at = top; (at = strchr(at + 1, '/'));)
		place->bridges++;
	place->root_length = (int)((place->bridges > 1 ? strchr(top + 1, '/') : top) - place->path);
	place->numa_node = numa.text[0] ? (int)strtol(numa.text, NULL, 10) : -1;
	return place->bridges <= SIM_MAX_BRIDGES && place->numa_node < numa_nodes;
}

static int compare_places(const void *a, const void *b)
{
	return strcmp(((const struct place *)a)->path, ((const struct place *)b)->path);
}

/* Describes the root that begins at *@next, and moves *@next past its devices. */
static struct attribute describe_root(const struct place **next, const struct place *end)
{
	const struct place *first = *next;
	struct attribute root;
	char numa[16] = "none";
	int gpus = 0, nics = 0;

	for (; *next < end && (*next)->bridges == first->bridges &&
	       !strncmp((*next)->path, first->path, (size_t)first->root_length);
	     ++*next)
		++*((*next)->is_gpu ? &gpus : &nics);
	if (first->numa_node >= 0)
		snprintf(numa, sizeof(numa), "%d", first->numa_node);
	snprintf(root.text, sizeof(root.text), "numa=%s bridges=%d gpus=%d nics=%d", numa,
		 first->bridges, gpus, nics);
	return root;
}

static void write_roots(FILE *out, struct place *places, int count)
{
	const struct place *next = places, *end = places + count;

	qsort(places, (size_t)count, sizeof(*places), compare_places);
	for (const char *before = "pci_roots = "; next < end; before = ", ") {
		const struct attribute root = describe_root(&next, end);
		int repeats = 1;

		for (const struct place *after = next;
		     after < end && !strcmp(describe_root(&after, end).text, root.text);
		     next = after)
			repeats++;
		fprintf(out, "%s%d x %s", before, repeats, root.text);
	}
	fputc('\n', out);
	for (struct place *place = places; place < end; place++) {
		if (place->bridges > 1) {
			place->path[place->root_length] = '\0';
			write_link(out, "bridge_link", place->path);
			return;
		}
	}
}

/* The list of NUMA nodes, such as "0-1", ends in the highest. */
static int count_numa_nodes(void)
{
	const struct attribute list = read_attribute("/sys/devices/system/node", "online");
	const char *last = strchr(list.text, '\0');
	long highest;

	while (last > list.text && !strchr(",-", last[-1]))
		last--;
	highest = strtol(last, NULL, 10);
	return highest < SIM_MAX_NUMA_NODES ? (int)highest + 1 : SIM_MAX_NUMA_NODES;
}

void shape_write_node(FILE *out, const struct device *devices, int nic_count, int gpu_count)
{
	const struct attribute type = read_attribute("/sys/devices/virtual/dmi/id", "product_name");
	const int count = nic_count + gpu_count, numa_nodes = count_numa_nodes();
	struct place *places = calloc((size_t)count, sizeof(*places));
	bool is_known = places != NULL;

	fputs("\n[node]\n", out);
	if (type.text[0])
		fprintf(out, "instance_type = %s\n", type.text);
	fprintf(out, "numa_nodes = %d\n", numa_nodes);
	for (int i = 0; i < count && is_known; i++) {
		places[i].is_gpu = i >= nic_count;
		is_known = (places[i].is_gpu ? gpu_pci_folder(i - nic_count, places[i].path) :
					       device_pci_folder(&devices[i], places[i].path)) &&
			   examine_place(&places[i], numa_nodes);
	}
	if (is_known)
		write_roots(out, places, count);
	free(places);
}

void shape_write_nic(FILE *out, const struct device *device)
{
	char folder[PATH_MAX];

	if (device_pci_folder(device, folder))
		write_link(out, "link", folder);
}

void shape_write_gpu(FILE *out, int gpu)
{
	char folder[PATH_MAX];

	if (!gpu_pci_folder(gpu, folder))
		return;
	fprintf(out, "part = %#lx\nsubsystem = %#lx\n",
		strtoul(read_attribute(folder, "device").text, NULL, 16),
		strtoul(read_attribute(folder, "subsystem_device").text, NULL, 16));
	write_link(out, "link", folder);
}
