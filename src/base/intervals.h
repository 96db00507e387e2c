/* SPDX-License-Identifier: BSD-2-Clause */
/* A set of ranges of addresses that may overlap. It is a treap of embedded nodes. */
#ifndef BASE_INTERVALS_H
#define BASE_INTERVALS_H

#include "base/base.h"

struct interval {
	uintptr_t start, end; /* the caller sets these before it adds the interval */
	uintptr_t highest_end;
	struct interval *parent, *children[2];
};

/* All zeros is an empty set. */
struct intervals {
	struct interval *root;
};

void intervals_add(struct intervals *set, struct interval *interval);
void intervals_remove(struct intervals *set, struct interval *interval);

/* Of the intervals that end after @address, returns the one that starts first, or NULL. */
struct interval *intervals_first_after(const struct intervals *set, uintptr_t address);

/* Returns an interval that shares an address with [@start, @end), or NULL. */
static inline struct interval *intervals_find_overlap(const struct intervals *set, uintptr_t start,
						      uintptr_t end)
{
	struct interval *first = intervals_first_after(set, start);

	return first && first->start < end ? first : NULL;
}

/* Returns an interval that holds all of [@start, @end), which is not empty, or NULL. */
static inline struct interval *intervals_find_cover(const struct intervals *set, uintptr_t start,
						    uintptr_t end)
{
	struct interval *first = intervals_first_after(set, end - 1);

	return first && first->start <= start ? first : NULL;
}

#endif
