/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread that makes one blocking call. */
#ifndef TESTS_CONFORMANCE_SLEEPER_H
#define TESTS_CONFORMANCE_SLEEPER_H

#include "page.h"

#include <pthread.h>
#include <stdatomic.h>

struct sleeper {
	long (*call)(void);
	pthread_t thread;
	atomic_int thread_id;
	atomic_bool has_returned;
	long result;
};

/* Starts a thread that makes @call, and returns once that sleeps in the kernel or has returned. */
void sleeper_start(struct sleeper *sleeper, long (*call)(void));

/* Waits for the call to return, and gives its result. */
long sleeper_join(struct sleeper *sleeper);

/* Makes signal handlers run in the thread until its call returns, and gives its result. */
long sleeper_interrupt(struct sleeper *sleeper);

#endif
