// SPDX-License-Identifier: BSD-2-Clause
#include "base/process.h"

#include <time.h>

#define PATIENCE_SECONDS 10

bool process_lock_await(pthread_mutex_t *lock)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	return !pthread_mutex_timedlock(lock, &deadline);
}
