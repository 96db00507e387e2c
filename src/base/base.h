/* SPDX-License-Identifier: BSD-2-Clause */
/* What every part of the provider uses: arithmetic, assertions, time, randomness and the log. */
#ifndef BASE_BASE_H
#define BASE_BASE_H

#include <assert.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

/* libfabric's container_of() does not parenthesise its first argument, so it is replaced. */
#undef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))

/* States an invariant. Only a build with --enable-debug checks it, so a release never aborts. */
#ifdef EFAKIT_DEBUG
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)(false && (condition)))
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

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

/* Whether [start, start + length) lies inside [base, base + size). Safe against overflow. */
static inline bool range_within(uint64_t start, uint64_t length, uint64_t base, uint64_t size)
{
	return start >= base && length <= size && start - base <= size - length;
}

/* memcpy() with no call for 8 to 16 bytes, so that the caller need save no registers for those. */
static ALWAYS_INLINE void copy_short(void *to, const void *from, size_t length)
{
	if (likely(length - 8 <= 8)) {
		memcpy(to, from, 8);
		memcpy((char *)to + length - 8, (const char *)from + length - 8, 8);
	} else if (length) {
		memcpy(to, from, length);
	}
}

static inline void *as_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* Drops a reference to an object whose close checks that none is left. */
static inline void reference_put(atomic_uint *references)
{
	const unsigned int before = atomic_fetch_sub(references, 1);

	ASSERT(before > 0);
}

/* The provider's only sources of time, in nanoseconds, and of randomness. */
uint64_t time_now(void);
uint32_t random_number(void);

size_t page_size(void);

/*
 * Returns a number that rises in each forked child. An object that was created under a different
 * number belongs to the parent.
 */
unsigned int fork_count(void);

/* The provider's descriptor, which the log and the variables need. provider.c fills it in. */
extern struct fi_provider provider;

#define log_at(level, ...) FI_LOG(&provider, level, FI_LOG_CORE, __VA_ARGS__)
#define log_warning(format, ...) log_at(FI_LOG_WARN, format "\n", ##__VA_ARGS__)
#define log_info(format, ...) log_at(FI_LOG_INFO, format "\n", ##__VA_ARGS__)

/* Logs a warning at a limited rate. It is for events that a peer can cause without end. */
#define log_sparsely(format, ...) FI_WARN_SPARSE(&provider, FI_LOG_CORE, format "\n", ##__VA_ARGS__)

/*
 * Reports a mistake in the setup, which the user must see although libfabric is silent by default.
 * The message goes to the log if warnings are on, and otherwise to standard error.
 */
__attribute__((format(printf, 1, 2))) void tell_user(const char *format, ...);

/* Logs as a warning why a call fails, and evaluates to the negative of @error. */
#define log_error(error, ...)             \
	({                                \
		log_warning(__VA_ARGS__); \
		-(error);                 \
	})

#endif
