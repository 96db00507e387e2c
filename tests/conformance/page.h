/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each program in this folder holds a provider to one man page of libfabric 2.6. A check is a
 * function for one promise of the page. One scenario runs all of a page's checks on one fabric, on
 * ours or on stock. An expectation that fails is printed, and the later checks still run.
 */
#ifndef TESTS_CONFORMANCE_PAGE_H
#define TESTS_CONFORMANCE_PAGE_H

#include "support/node.h"

enum fabrics {
	EFA = 1,
	DIRECT = 2,
};

struct check {
	const char *name;
	void (*run)(void);
	enum fabrics fabrics;	  /* 0 means both */
	const char *not_on_stock; /* how stock crashes or hangs, if it cannot run the check */
};

#define CHECK(function, ...)                                    \
	{                                                       \
		.name = #function, .run = function, __VA_ARGS__ \
	}

/* Runs the checks of the scenario's fabric, and fails at the end if any expectation did. */
void run_checks(const struct check *checks, size_t count);

/* Whether this rank runs the stock provider. */
bool on_stock(void);

/* Returns "efa" or "efa-direct", as the scenario says. */
const char *fabric_name(void);

bool judge_value(long long found, long long expected, const char *text, const char *file, int line);

/* Each of these returns whether the value was the one expected. */
#define EXPECT_EQUAL(value, expected) \
	judge_value((long long)(value), (long long)(expected), #value, __FILE__, __LINE__)
#define EXPECT(condition) judge_value(!!(condition), 1, #condition, __FILE__, __LINE__)

/* Stock breaks the page here. Ours must give @expected, and stock must still give @from_stock. */
#define EXPECT_BUT_STOCK(value, expected, from_stock)                                     \
	judge_value((long long)(value),                                                   \
		    on_stock() ? (long long)(from_stock) : (long long)(expected), #value, \
		    __FILE__, __LINE__)

/* The same scenario on ours and on stock 2.6. Add `.alone = true` for a single rank. */
#define OURS_AND_STOCK(function, ...)                         \
	SCENARIO(function, BOTH(LIBFABRIC_2_6), __VA_ARGS__), \
		SCENARIO(function, BOTH(LIBFABRIC_2_6), .stock = { true, true }, __VA_ARGS__)
#define ON_BOTH_FABRICS(function, ...) \
	OURS_AND_STOCK(function, __VA_ARGS__), OURS_AND_STOCK(function, .direct = true, __VA_ARGS__)

#endif
