/* SPDX-License-Identifier: BSD-2-Clause */
/* The shape of a node, as a profile writes it: its PCI roots, and the speed of a PCIe link. */
#ifndef SIM_SHAPE_H
#define SIM_SHAPE_H

#include "base/common.h"
#include "config/profile_limits.h"

#define SIM_NO_NUMA_NODE (-1)

/* A PCIe link. Both fields are 0 if the device does not report its link. */
struct sim_pcie_link {
	uint8_t generation, lanes;
};

/* A root bus, with the NICs and GPUs that are below it. */
struct sim_pci_root {
	int8_t numa_node;
	/* The bridges above each device. The last is its own, and the others are shared. */
	uint8_t bridges;
	uint8_t gpus, nics;
};

struct sim_shape {
	uint32_t count;
	struct sim_pci_root roots[SIM_MAX_PCI_ROOTS];
};

/* Parses "16 GT/s x8" or "unknown". */
int efasim_link_parse(const char *text, struct sim_pcie_link *link, struct sim_error *error);
void efasim_link_format(struct sim_pcie_link link, char *text, size_t size);

/* Returns the rate of one lane in MT/s, or 0 for an unknown link. */
uint32_t efasim_link_rate(struct sim_pcie_link link);

/* Parses a list such as "4 x numa=0 bridges=3 gpus=1 nics=4, numa=none nics=1", or "even". */
int efasim_shape_parse(const char *text, struct sim_shape *shape, struct sim_error *error);
void efasim_shape_format(const struct sim_shape *shape, char *text, size_t size);

uint32_t efasim_shape_nics(const struct sim_shape *shape);
uint32_t efasim_shape_gpus(const struct sim_shape *shape);

/*
 * Gives @shape these totals. A kind whose total changes is spread evenly over the roots that had
 * it. An empty shape gets a switch for each GPU, or for each NIC if those are fewer.
 */
void efasim_shape_fit(struct sim_shape *shape, uint32_t nics, uint32_t gpus);

/* Keeps the first @gpus GPUs, their share of their roots' NICs, and the NICs that have no GPU. */
void efasim_shape_cut(struct sim_shape *shape, uint32_t gpus);

#endif
