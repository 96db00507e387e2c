/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory that a program shares with the device: its rings and doorbells. All of it is in one
 * memfd, so that the real libraries can map it by offset as they would a device file.
 */
#ifndef SIM_BAR_H
#define SIM_BAR_H

#include "base/common.h"

struct sim_bar_range {
	uint8_t *bytes; /* NULL for none */
	uint64_t offset, size;
};

/* Returns the memfd, or -1 with errno set. */
int sim_bar_descriptor(void);

/* Maps @size zeroed bytes, in whole pages. Call under the device's lock. Returns 0 or an errno. */
int bar_allocate(struct sim_bar_range *range, uint64_t size);

/* The pages of an @inherited range are still the parent's, and are only unmapped. */
void bar_free(const struct sim_bar_range *range, bool inherited);

#endif
