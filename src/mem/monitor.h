/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Notices when the pages behind an address change, through userfaultfd. There is one to a process.
 */
#ifndef MEM_MONITOR_H
#define MEM_MONITOR_H

#include "base/base.h"

/* Starts watching a range. Returns false if a change to it could go unnoticed. */
bool monitor_watch(const void *address, size_t length);

/* For a range that is pinned by now: whether nothing but this process can replace its pages. */
bool monitor_is_private(const void *address, size_t length);

/*
 * Calls @changed for each range that changed since *@seen, which starts as monitor_position(). Any
 * change whose system call has returned is among them.
 */
void monitor_catch_up(uint64_t *seen,
		      void (*changed)(uintptr_t start, uintptr_t end, void *argument),
		      void *argument);
uint64_t monitor_position(void);

void monitor_stop(void);

#endif
