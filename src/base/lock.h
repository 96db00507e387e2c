/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The mutex of the data path. It costs one test where the threading level needs no lock, and one
 * atomic instruction where it is free. A thread that finds it held soon sleeps on a futex, so the
 * holder may make a slow call, such as a registration or a CUDA wait.
 */
#ifndef BASE_LOCK_H
#define BASE_LOCK_H

#include "base/base.h"

/* All zeros is a lock that is not needed. */
struct lock {
	bool needed;
	atomic_uint held;
	atomic_uint has_sleepers; /* the futex word */
};

void lock_take_contended(struct lock *lock);
void lock_wake_sleepers(struct lock *lock);

static ALWAYS_INLINE bool lock_try_take(struct lock *lock)
{
	return !(atomic_fetch_or_explicit(&lock->held, 1, memory_order_acquire) & 1);
}

static ALWAYS_INLINE void lock_take(struct lock *lock)
{
	if (lock->needed && unlikely(!lock_try_take(lock)))
		lock_take_contended(lock);
}

/*
 * Takes even a lock that is not needed. Control calls exclude each other so at any threading level.
 */
static inline void lock_take_always(struct lock *lock)
{
	if (!lock_try_take(lock))
		lock_take_contended(lock);
}

/* No fence orders the store before the load; lock_take_contended() makes up for that. */
static ALWAYS_INLINE void lock_drop(struct lock *lock)
{
	ASSERT(!lock->needed || atomic_load_explicit(&lock->held, memory_order_relaxed));
	atomic_store_explicit(&lock->held, 0, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(atomic_load_explicit(&lock->has_sleepers, memory_order_relaxed)))
		lock_wake_sleepers(lock);
}

/* For assertions. It cannot tell which thread is the holder. */
static inline bool lock_is_held(const struct lock *lock)
{
	return !lock->needed || atomic_load_explicit(&lock->held, memory_order_relaxed);
}

#endif
