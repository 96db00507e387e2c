/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How long GPU operations take with EFASIM_GPU_COSTS on. Without it they are as fast as memcpy().
 *
 * The copy and pin figures are those that gdrcopy's README gives for a V100, and the context is
 * from users' reports. The rate of a CUDA copy is assumed: about what PCIe 3.0 x16 carries.
 */
#ifndef SIM_CUDA_COST_H
#define SIM_CUDA_COST_H

#include "node/node.h"

struct sim_cost {
	uint64_t nanoseconds;
	uint64_t megabytes_per_second;
};

#define COST_CONTEXT ((struct sim_cost){ 100 * MILLISECOND, 1 })
#define COST_CUDA_COPY ((struct sim_cost){ 6500, 12000 })
#define COST_GDR_WRITE ((struct sim_cost){ 83, 9600 })
#define COST_GDR_READ ((struct sim_cost){ 2980, 530 })
#define COST_GDR_PIN ((struct sim_cost){ 1300 * MICROSECOND, 1 })

static inline uint64_t cost_of(struct sim_cost cost, uint64_t bytes)
{
	const struct sim_node *node = efasim_start();

	return node && node->gpu_costs ?
		       cost.nanoseconds + bytes * 1000 / cost.megabytes_per_second :
		       0;
}

/* Spins until @deadline, as the real CUDA calls do. */
static inline void wait_until(uint64_t deadline)
{
	while (efasim_now() < deadline)
		;
}

#endif
