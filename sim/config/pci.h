/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where a node's devices are. Each has a bus of its own, with the GPUs spread evenly among the
 * NICs.
 */
#ifndef SIM_PCI_H
#define SIM_PCI_H

#include "config/profile.h"

static inline unsigned int sim_nic_bus(uint32_t nic)
{
	return 0x10 + 2 * nic;
}

static inline unsigned int sim_gpu_bus(const struct sim_profile *profile, int gpu)
{
	return sim_nic_bus((uint32_t)((uint64_t)gpu * larger(profile->nics / profile->gpus, 1))) +
	       1;
}

#endif
