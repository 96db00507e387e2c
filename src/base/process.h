/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mutexes that belong to the whole process, and not to one object. fork() may find one held by a
 * thread that the child does not have, so the child gets each of them unlocked.
 */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/base.h"

#include <pthread.h>

/* Defines a mutex whose data a child can use as it finds it, or does not use. */
#define DEFINE_PROCESS_LOCK(name)                                      \
	static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER;       \
	static void renew_##name(void)                                 \
	{                                                              \
		pthread_mutex_init(&(name), NULL);                     \
	}                                                              \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		pthread_atfork(NULL, NULL, renew_##name);              \
	}                                                              \
	static pthread_mutex_t name

/*
 * Defines a mutex for which fork() also waits. It is for calls into another library, whose own
 * locks a child could not renew. It uses no thread-local variable, as GCC 12's leak sanitizer can
 * crash on those of a library that was loaded at run time.
 */
#define DEFINE_FORK_LOCK(name)                                          \
	static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER;        \
	static _Atomic pthread_t forker_of_##name;                      \
	static void take_##name(void)                                   \
	{                                                               \
		if (process_lock_await(&(name)))                        \
			forker_of_##name = pthread_self();              \
	}                                                               \
	static void drop_##name(void)                                   \
	{                                                               \
		if (!pthread_equal(forker_of_##name, pthread_self()))   \
			return;                                         \
		forker_of_##name = 0;                                   \
		pthread_mutex_unlock(&(name));                          \
	}                                                               \
	static void renew_##name(void)                                  \
	{                                                               \
		drop_##name();                                          \
		forker_of_##name = 0;                                   \
		pthread_mutex_init(&(name), NULL);                      \
	}                                                               \
	__attribute__((constructor)) static void register_##name(void)  \
	{                                                               \
		pthread_atfork(take_##name, drop_##name, renew_##name); \
	}                                                               \
	static pthread_mutex_t name

/*
 * Takes @lock for fork() or exit(), and returns whether it could. It gives up after some seconds,
 * as the caller may be a signal handler that has interrupted the holder.
 */
bool process_lock_await(pthread_mutex_t *lock);

#endif
