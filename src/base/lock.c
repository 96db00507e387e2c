// SPDX-License-Identifier: BSD-2-Clause
/* The contended paths of struct lock. */
#include "base/lock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Most holders are done sooner than a sleeper could wake, so a thread first yields this often. */
#define YIELDS_BEFORE_SLEEP 32

/*
 * lock_drop() saves a fence, which would double the cost of a lock. It can therefore miss a thread
 * that goes to sleep at the same instant. The next lock_drop() wakes that thread, or this time-out.
 */
#define MAX_SLEEP (10 * MILLISECOND)

static void futex(atomic_uint *word, int operation, int value, const struct timespec *timeout)
{
	const int saved_errno = errno;

	syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
	errno = saved_errno;
}

COLD void lock_take_contended(struct lock *lock)
{
	for (;;) {
		for (int i = 0; i < YIELDS_BEFORE_SLEEP; i++) {
			sched_yield();
			if (lock_try_take(lock))
				return;
		}
		atomic_store(&lock->has_sleepers, 1);
		if (atomic_load(&lock->held))
			futex(&lock->has_sleepers, FUTEX_WAIT_PRIVATE, 1,
			      &(struct timespec){ .tv_nsec = MAX_SLEEP });
		if (lock_try_take(lock))
			return;
	}
}

/* Every sleeper wakes, since the flag that would tell of the others has just been cleared. */
COLD void lock_wake_sleepers(struct lock *lock)
{
	atomic_store(&lock->has_sleepers, 0);
	futex(&lock->has_sleepers, FUTEX_WAKE_PRIVATE, INT_MAX, NULL);
}
