/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory monitor uses userfaultfd to learn when the pages behind an address change. A process
 * has one monitor.
 */
#ifndef MEM_MONITOR_H
#define MEM_MONITOR_H

#include "base/intervals.h"

struct watch {
	struct interval pages;
	unsigned int forks;
	atomic_bool is_broken;
};

/* Starts the monitor at the first call, or logs why it cannot. */
bool monitor_is_available(void);

/*
 * Starts watching a range, which splits its mapping until monitor_unwatch(). The range must be
 * pinned already: parts of a mapping that are first touched while it is split never join again.
 * Returns false, and needs no monitor_unwatch(), if a change to the range could go unnoticed.
 */
bool monitor_watch(struct watch *watch, const void *address, size_t length);
void monitor_unwatch(struct watch *watch);

/* Whether a part of the range is still in the mapping that was watched. shmat() raises no event. */
bool monitor_still_watches(const struct watch *watch, const void *address, size_t length);

/* Whether only this process can replace the pages of a range. The range must be pinned. */
bool monitor_is_private(const void *address, size_t length);

/*
 * Calls @changed for each range that has changed since *@seen, and advances *@seen, whose first
 * value comes from monitor_position(). Every change whose system call has returned is reported.
 */
void monitor_catch_up(uint64_t *seen,
		      void (*changed)(uintptr_t start, uintptr_t end, void *argument),
		      void *argument);
uint64_t monitor_position(void);

#endif
