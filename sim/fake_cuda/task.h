/* SPDX-License-Identifier: BSD-2-Clause */
/* One piece of work on a stream or in a graph. */
#ifndef SIM_CUDA_TASK_H
#define SIM_CUDA_TASK_H

#include "fake_cuda/driver.h"

struct sim_task {
	/* @run does the work, or returns false if the task must wait and hold up its stream. */
	bool (*run)(struct sim_task *task);
	uint64_t destination, source, size;
	uint32_t value, mode;
	CUevent event;

	uint64_t cost; /* in nanoseconds */
	bool early;    /* the call claimed to be synchronous, and has returned */

	CUstream stream;
	int copy_id; /* from efasim_check_copy_started() */
	uint64_t due;
	struct sim_task *next;
	uint8_t staged[]; /* a copy of pageable memory, from when the call was made */
};

#endif
