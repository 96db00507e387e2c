/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A node's PCI functions, laid out from its profile. Verbs, sysfs, hwloc's file, NVML and CUDA all
 * take their addresses and ids from here.
 */
#ifndef SIM_PCI_H
#define SIM_PCI_H

#include "config/profile.h"

#define SIM_PCI_BUSES 256
#define SIM_AMAZON_VENDOR 0x1d0f
#define SIM_NVIDIA_VENDOR 0x10de

/* For printf(): an address as sysfs writes it. */
#define SIM_PCI_FORMAT "%04x:%02x:%02x.%x"
#define SIM_PCI_ADDRESS(f) (f)->domain, (f)->bus, (f)->slot, (f)->function

enum sim_pci_kind {
	SIM_PCI_BRIDGE,
	SIM_PCI_NIC,
	SIM_PCI_GPU,
};

struct sim_pci_function {
	enum sim_pci_kind kind;
	uint16_t domain;
	uint8_t bus, slot, function;
	uint8_t index;			/* of a NIC or a GPU, among the node's */
	uint8_t depth;			/* how many bridges are above it */
	uint8_t root_bus, last_bus;	/* the buses of its root */
	uint8_t secondary, subordinate; /* the buses below a bridge */
	int8_t numa_node;
	uint16_t vendor, device, subsystem, class;
	uint8_t revision;
	struct sim_pcie_link link;
};

/* The functions are in order of a walk from each root, with a bridge before what is below it. */
struct sim_pci_tree {
	uint32_t count;
	struct sim_pci_function functions[SIM_PCI_BUSES + SIM_MAX_NICS + SIM_MAX_GPUS];
};

struct sim_nic_name {
	char text[24];
};

/*
 * Lays out the node that is at @position among the nodes of one process. Only the first of those
 * has GPUs, and none has beside a real GPU.
 */
void efasim_pci_tree(const struct sim_profile *profile, uint32_t position,
		     struct sim_pci_tree *tree);

/* Returns one NIC or GPU, which the profile must have. */
struct sim_pci_function efasim_pci_find(const struct sim_profile *profile, uint32_t position,
					enum sim_pci_kind kind, uint32_t index);

/* Returns whether one PCI domain has buses enough for the profile's shape. */
bool efasim_pci_fits(const struct sim_profile *profile);

/* A NIC's name depends on its index alone, so that one command works on every profile. */
struct sim_nic_name efasim_nic_name(uint32_t index, uint32_t position);

/* Returns a NIC's GUID, in the host's byte order. */
uint64_t efasim_nic_guid(const struct sim_profile *profile, uint32_t node, uint32_t index);

#endif
