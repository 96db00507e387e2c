/* SPDX-License-Identifier: BSD-2-Clause */
/* Work on streams. stream.c orders it; copy.c and event.c say what it is. */
#ifndef SIM_CUDA_STREAM_H
#define SIM_CUDA_STREAM_H

#include "fake_cuda/driver.h"

struct sim_task {
	/*
	 * @run does the work, or returns false if the task has to wait, which holds up its stream.
	 */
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

/* Turns what a caller passed into a stream, or returns NULL. */
CUstream stream_resolve(CUstream given);

/* Queues a copy of @task. With @staged, its source is a copy of that many bytes from there. */
CUresult stream_add(CUstream stream, const struct sim_task *task, const void *staged);

/*
 * Runs the tasks that are due. With @hurry, also runs those that only a GPU's slowness would delay.
 */
void streams_advance(bool hurry);

/* Runs work until *@pending is 0, dropping the lock while nothing can run. */
void streams_wait(const unsigned int *pending);

#endif
