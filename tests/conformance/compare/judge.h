/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rank 0 runs ours and rank 1 runs stock. Both draw the same random numbers, make the same call,
 * and trade their answers. A rank decides its next step only by what both know, so they keep step.
 */
#ifndef TESTS_COMPARE_JUDGE_H
#define TESTS_COMPARE_JUDGE_H

#include "conformance/newer.h"
#include "differences.h"

struct answers {
	long long ours, stock;
};

/* Each part of a seed has random numbers and a history of its own. */
void begin_seed(uint64_t seed, uint64_t part);
uint64_t random_below(uint64_t bound);

static inline bool one_in(uint64_t count)
{
	return !random_below(count);
}

#define PICK(...)                                            \
	({                                                   \
		const uint64_t choices_[] = { __VA_ARGS__ }; \
		choices_[random_below(COUNT_OF(choices_))];  \
	})

/* Adds a line to the seed's history, which is printed with a difference that is not allowed. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Trades this rank's answer to a call for the other's, and notes the call. */
__attribute__((format(printf, 2, 3))) struct answers trade(long long own, const char *format, ...);

/* Returns whether the answers are equal. Unequal ones are a failure, unless there is an @excuse. */
bool judge(const char *subject, struct answers answers, enum difference excuse);

#define IF(condition, difference) ((condition) ? (difference) : NO_DIFFERENCE)

/* Whether this seed has met a difference that is not allowed, after which it cannot go on. */
bool seed_has_failed(void);

/* Fails if any seed has, or if one of the differences before @needed has never been seen. */
void give_verdict(enum difference needed);

static inline bool has_cuda(void)
{
	return scenario->library[1] == LIBFABRIC_CUDA;
}

static inline bool only_ours_succeeds(struct answers answers)
{
	return !answers.ours && answers.stock < 0;
}

static inline bool only_stock_succeeds(struct answers answers)
{
	return !answers.stock && answers.ours < 0;
}

static inline bool both_succeed(struct answers answers)
{
	return !answers.ours && !answers.stock;
}

#endif
