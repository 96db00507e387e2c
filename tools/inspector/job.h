/* SPDX-License-Identifier: BSD-2-Clause */
/* One reading of several processes, in which each peer is joined to its own endpoint. */
#ifndef TOOLS_INSPECTOR_JOB_H
#define TOOLS_INSPECTOR_JOB_H

#include "tools/inspector/process.h"

struct job {
	struct process *processes;   /* by rank, and then by pid */
	struct endpoint **endpoints; /* of all those processes */
	size_t count, endpoint_count;
	uint64_t time; /* in nanoseconds of CLOCK_MONOTONIC */
};

/*
 * Reads the processes that are named, even those that have a problem. With none named, it reads
 * each process of this user that uses the provider.
 */
void job_read(struct job *job, const pid_t *pids, size_t pid_count);
void job_free(struct job *job);

/* Notes what has happened since @before: moving data, polls, peeks, and packets that stayed. */
void job_note_activity(struct job *job, const struct job *before);

/* Returns the same endpoint in another reading, or NULL. */
const struct endpoint *job_find_again(const struct job *job, const struct endpoint *endpoint);

/* Returns the endpoint that has @address, or NULL. */
struct endpoint *job_find_address(const struct job *job, const struct inspect_address *address);

#endif
