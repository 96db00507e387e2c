/* SPDX-License-Identifier: BSD-2-Clause */
/* Work on streams. stream.c orders it; copy.c and event.c say what it is. */
#ifndef SIM_CUDA_STREAM_H
#define SIM_CUDA_STREAM_H

#include "fake_cuda/task.h"

/* Turns what a caller passed into a stream, or returns NULL. */
CUstream stream_resolve(CUstream given);

/* Returns the error for a stream that stream_resolve() has refused. */
static inline CUresult stream_refusal(void)
{
	return context_current() ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_CONTEXT;
}

/*
 * Queues a copy of @task, or captures it. With @staged, the source of a queued task is a copy of
 * that many bytes from there.
 */
CUresult stream_add(CUstream stream, const struct sim_task *task, const void *staged);

/*
 * Runs the tasks that are due. With @hurry, also runs those that only a GPU's slowness would delay.
 */
void streams_advance(bool hurry);

/* Runs work until *@pending is 0, dropping the lock while nothing can run. */
void streams_wait(const unsigned int *pending);

#endif
