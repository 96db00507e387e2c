/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A registration pins pages, not addresses. When a process gives up registered memory, the device
 * goes on using the old pages, and never sees whatever appears at that address next.
 *
 * So the calls that give up memory are interposed. What they are about to take is copied aside, and
 * the region is pointed at the copy.
 */
#ifndef SIM_PAGES_H
#define SIM_PAGES_H

#include "device/nic.h"

#include <sys/types.h>

struct sim_pages {
	struct sim_slot *slot;
	uint64_t length;
	uint8_t *copy;
	struct sim_pages *next, **link;
	pid_t owner;
};

/* Sets the function that hears of freed registered memory while the checker is on. */
void pages_on_free(void (*report)(const void *address, size_t length, const char *call));

void pages_watch(struct sim_pages *pages, struct sim_slot *slot);

/* Makes a range stale: from now on, the NIC and the CPU see different pages there. */
void pages_give_up(const void *address, size_t length);

/* Stops watching @pages. Does nothing if they are not watched. */
void pages_unwatch(struct sim_pages *pages);

/* Faults pages in as pinning does. Returns EFAULT for a hole, or a read-only page to be written. */
int pages_fault_in(void *address, uint64_t length, bool to_write);

#endif
