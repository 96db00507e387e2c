/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory monitor uses userfaultfd to learn when the pages behind an address change. A process
 * has one monitor.
 */
#ifndef MEM_MONITOR_H
#define MEM_MONITOR_H

#include "base/base.h"

/* Starts watching a range. Returns false if a change to it could go unnoticed. */
bool monitor_watch(const void *address, size_t length);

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

void monitor_stop(void);

#endif
