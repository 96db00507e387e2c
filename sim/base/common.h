/* SPDX-License-Identifier: BSD-2-Clause */
/* Small things that every part of the simulator uses: arithmetic, time, a lock and messages. */
#ifndef SIM_COMMON_H
#define SIM_COMMON_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_EXPORT __attribute__((visibility("default")))
#define SIM_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define SIM_FOREVER UINT64_MAX

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t round_down(uint64_t value, uint64_t power_of_two)
{
	return value & ~(power_of_two - 1);
}

static inline uint64_t round_up(uint64_t value, uint64_t power_of_two)
{
	return round_down(value + power_of_two - 1, power_of_two);
}

static inline uint32_t next_power_of_two(uint32_t value)
{
	return value <= 1 ? 1 : 1U << (32 - __builtin_clz(value - 1));
}

/* One round of SplitMix64. */
static inline uint64_t sim_mix(uint64_t value)
{
	value += 0x9e3779b97f4a7c15;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

/* Whether [start, start + length) lies inside [base, base + size). Safe against overflow. */
static inline bool range_within(uint64_t start, uint64_t length, uint64_t base, uint64_t size)
{
	return start >= base && length <= size && start - base <= size - length;
}

/* Returns the time in nanoseconds, on the clock that every process of a cluster shares. */
uint64_t efasim_now(void);
uint64_t efasim_page_size(void);

/* efasim_reads_clock is set within efasim_now(), so that an interposer can tell who is asking. */
extern __thread bool efasim_reads_clock __attribute__((tls_model("initial-exec")));

/* Gives up the core, without passing through anything that stands in front of sched_yield(). */
void efasim_yield(void);

/* Adds one to a count that has one writer at a time, or that is only a hint. */
static inline void sim_bump(_Atomic uint32_t *count)
{
	atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

/* A lock for the data path, where a mutex would cost more than the work that it guards. */
struct sim_lock {
	atomic_bool held;
};

static inline void sim_lock(struct sim_lock *lock)
{
	/* The holder may have been preempted, and a laptop has few cores: give way at once. */
	while (unlikely(atomic_exchange_explicit(&lock->held, true, memory_order_acquire)))
		efasim_yield();
}

static inline bool sim_try_lock(struct sim_lock *lock)
{
	return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

static inline void sim_unlock(struct sim_lock *lock)
{
	atomic_store_explicit(&lock->held, false, memory_order_release);
}

/* Why some input was refused, in words for the user. */
struct sim_error {
	char text[640];
};

/* Fills @error. Always returns -EINVAL, so that a parser can return it. */
SIM_PRINTF(2) int efasim_refuse(struct sim_error *error, const char *format, ...);

/* Puts "<format>: " in front of what @error already says. Returns -EINVAL. */
SIM_PRINTF(2) int efasim_refuse_within(struct sim_error *error, const char *format, ...);

/*
 * Call this when a file cannot be opened. If errno says that the descriptors have run out, it names
 * their limit, once. Keeps errno.
 */
void efasim_explain_open_failure(void);

/* Passes on the result of a call that makes descriptors, which is negative for a failure. */
static inline int sim_opened(int result)
{
	if (result < 0)
		efasim_explain_open_failure();
	return result;
}

/* Writes one line to standard error. Keeps errno. */
SIM_PRINTF(1) void efasim_say(const char *format, ...);

#endif
