/* SPDX-License-Identifier: BSD-2-Clause */
/* The builders that fill a node's tree, each with one subsystem of the kernel. */
#ifndef SIM_SYSFS_DESCRIBE_H
#define SIM_SYSFS_DESCRIBE_H

#include "cluster/process.h"
#include "config/numa.h"
#include "config/pci.h"
#include "fake_sysfs/tree.h"

/* The instance type, the NUMA nodes and their CPUs. */
void describe_machine(struct tree *tree, const struct sim_profile *profile,
		      const struct sim_numa *numa);

/* Adds two files that give @cpus, as a mask and as a list. */
void describe_cpus(struct entry *folder, const char *mask_name, const char *list_name,
		   const struct sim_numa *numa, const cpu_set_t *cpus);

/* The PCI functions of all of a process's @nodes, with their RDMA devices. */
void describe_pci(struct tree *tree, const struct sim_node *nodes, const struct sim_numa *numa);

/* The classes of RDMA devices, which have none of the host's. */
void describe_rdma_classes(struct tree *tree);

/* The RDMA device of NIC @index of the node at @position. @function is its PCI folder. */
void describe_rdma_device(struct entry *function, const struct sim_node *nodes, uint32_t position,
			  uint32_t index);

#endif
