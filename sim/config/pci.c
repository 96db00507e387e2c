// SPDX-License-Identifier: BSD-2-Clause
/*
 * NIC i is named after bus 0x10 + 2i, and is on that bus unless the bridges of earlier roots have
 * pushed it higher or it shares a root bus. Below bridges, the GPUs take the odd buses in between.
 */
#include "config/pci.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_NIC_BUS 0x10
#define SLOTS 32
#define SPARE_DOMAIN 0xefa0
#define PAIRED_PART 0xefa1 /* two NICs of this part share a Nitro card */

/* A tree that is being laid out. */
struct layout {
	const struct sim_profile *profile;
	struct sim_pci_tree *tree;
	bool has_gpus;
	uint32_t nics, gpus, next_bus; /* what the earlier roots have used */
	struct sim_pci_function place; /* the fields that all functions of this root share */
};

static uint32_t named_bus(uint32_t nic)
{
	return FIRST_NIC_BUS + 2 * nic;
}

/* The question goes straight to the kernel, as the C library's /sys may be the node's. */
static bool host_uses_buses(void)
{
	char path[48];

	for (unsigned int bus = FIRST_NIC_BUS - SIM_MAX_BRIDGES; bus < SIM_PCI_BUSES; bus++) {
		snprintf(path, sizeof(path), "/sys/class/pci_bus/0000:%02x", bus);
		if (!syscall(SYS_faccessat, AT_FDCWD, path, F_OK))
			return true;
	}
	return false;
}

/* A real GPU and its bridges must stay in sight, so the node avoids their PCI domain. */
static uint32_t first_domain(const struct sim_profile *profile)
{
	static atomic_int known = -1;

	if (!profile->real_gpu)
		return 0;
	if (known < 0)
		known = host_uses_buses() ? SPARE_DOMAIN : 0;
	return (uint32_t)known;
}

static struct sim_pci_function *add_function(struct layout *layout, uint32_t depth, uint32_t bus,
					     uint32_t port)
{
	struct sim_pci_function *added = &layout->tree->functions[layout->tree->count++];

	*added = layout->place;
	added->depth = (uint8_t)depth;
	added->bus = (uint8_t)bus;
	added->slot = (uint8_t)(port % SLOTS);
	added->function = (uint8_t)(port / SLOTS);
	added->vendor = SIM_AMAZON_VENDOR;
	return added;
}

static struct sim_pci_function *add_bridge(struct layout *layout, uint32_t depth, uint32_t port,
					   uint32_t secondary, uint32_t subordinate)
{
	struct sim_pci_function *bridge =
		add_function(layout, depth, layout->place.root_bus + depth, port);

	bridge->kind = SIM_PCI_BRIDGE;
	bridge->class = 0x0604;
	bridge->device = bridge->subsystem = 0x0200;
	bridge->secondary = (uint8_t)secondary;
	bridge->subordinate = (uint8_t)subordinate;
	bridge->link = layout->profile->bridge_link;
	return bridge;
}

/* Adds the @port-th device of @root. It has @bus to itself if it is below a bridge. */
static void add_device(struct layout *layout, const struct sim_pci_root *root,
		       enum sim_pci_kind kind, uint32_t port, uint32_t bus)
{
	const struct sim_profile *profile = layout->profile;
	const bool is_gpu = kind == SIM_PCI_GPU;
	const struct sim_pcie_link link = is_gpu ? profile->gpu_link : profile->nic_link;
	struct sim_pci_function *device;

	if (is_gpu && !layout->has_gpus)
		return;
	if (root->bridges) {
		struct sim_pci_function *own =
			add_bridge(layout, root->bridges - 1, port, bus, bus);

		if (link.generation)
			own->link = link;
	}
	device = root->bridges ? add_function(layout, root->bridges, bus, 0) :
				 add_function(layout, 0, layout->place.root_bus, port);
	device->kind = kind;
	device->link = link;
	device->index = (uint8_t)(is_gpu ? layout->gpus++ : layout->nics++);
	device->class = is_gpu ? 0x0302 : 0x0200;
	device->vendor = is_gpu ? SIM_NVIDIA_VENDOR : SIM_AMAZON_VENDOR;
	device->device = (uint16_t)(is_gpu ? profile->gpu_part : profile->part);
	device->subsystem = (uint16_t)(is_gpu ? profile->gpu_subsystem : profile->part);
	device->revision = is_gpu ? 0xa1 : 0;
}

static bool add_root(struct layout *layout, const struct sim_pci_root *root)
{
	const uint32_t pairs = (uint32_t)larger(root->nics, root->gpus);
	const uint32_t stride = root->gpus ? pairs / root->gpus : 1;
	const uint32_t first =
		(uint32_t)larger(layout->next_bus + root->bridges, named_bus(layout->nics));
	const uint32_t last = root->bridges ? first + 2 * pairs - 1 : first;
	uint32_t port = 0;

	if (last >= SIM_PCI_BUSES)
		return false;
	layout->place.numa_node = root->numa_node;
	layout->place.root_bus = (uint8_t)(first - root->bridges);
	layout->place.last_bus = (uint8_t)last;
	layout->next_bus = last + 1;
	for (uint32_t depth = 0; depth + 1 < root->bridges; depth++)
		if (root->nics || layout->has_gpus)
			add_bridge(layout, depth, 0, layout->place.root_bus + depth + 1, last);
	for (uint32_t pair = 0; pair < pairs; pair++) {
		if (pair < root->nics)
			add_device(layout, root, SIM_PCI_NIC, port++, first + 2 * pair);
		if (pair % stride == 0 && pair / stride < root->gpus)
			add_device(layout, root, SIM_PCI_GPU, port++, first + 2 * pair + 1);
	}
	return true;
}

static bool lay_out(const struct sim_profile *profile, uint32_t position, bool has_gpus,
		    struct sim_pci_tree *tree)
{
	struct layout layout = { .profile = profile,
				 .tree = tree,
				 .has_gpus = has_gpus,
				 .place.domain = (uint16_t)(first_domain(profile) + position) };

	tree->count = 0;
	for (uint32_t i = 0; i < profile->shape.count; i++)
		if (!add_root(&layout, &profile->shape.roots[i]))
			return false;
	return true;
}

void efasim_pci_tree(const struct sim_profile *profile, uint32_t position,
		     struct sim_pci_tree *tree)
{
	lay_out(profile, position, !position && !profile->real_gpu, tree);
}

struct sim_pci_function efasim_pci_find(const struct sim_profile *profile, uint32_t position,
					enum sim_pci_kind kind, uint32_t index)
{
	struct sim_pci_tree tree;

	lay_out(profile, position, true, &tree);
	for (uint32_t i = 0; i < tree.count; i++)
		if (tree.functions[i].kind == kind && tree.functions[i].index == index)
			return tree.functions[i];
	return (struct sim_pci_function){ 0 };
}

bool efasim_pci_fits(const struct sim_profile *profile)
{
	struct sim_pci_tree tree;

	return lay_out(profile, 0, true, &tree);
}

struct sim_nic_name efasim_nic_name(uint32_t index, uint32_t position)
{
	struct sim_nic_name name;

	snprintf(name.text, sizeof(name.text), "rdmap%us%u", named_bus(index), position);
	return name;
}

/*
 * aws-ofi-nccl reads three fields of a GUID: 32 bits of a MAC address, 24 that name the Nitro card
 * within its node, and 8 for the NIC's place on that card.
 */
uint64_t efasim_nic_guid(const struct sim_profile *profile, uint32_t node, uint32_t index)
{
	const uint32_t to_a_card = profile->part == PAIRED_PART ? 2 : 1;

	return (uint64_t)(0xe0000000 | node << 8 | index) << 32 | (index / to_a_card) << 8 |
	       index % to_a_card;
}
