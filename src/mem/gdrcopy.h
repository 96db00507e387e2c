/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * gdrcopy maps GPU memory for the CPU, whose small copies are faster than CUDA's. It is optional.
 */
#ifndef MEM_GDRCOPY_H
#define MEM_GDRCOPY_H

#include "base/base.h"

/* The layout is that of libfabric's own gdrcopy handle, so the shm provider can use a mapping. */
struct gdr_mapping {
	unsigned long handle;
	uint8_t *device; /* the address of the first GPU page */
	uint8_t *mapped;
	size_t length;
};

/* Returns NULL if gdrcopy is not available, or cannot map the range. */
struct gdr_mapping *gdrcopy_open(void *address, size_t length);
void gdrcopy_close(struct gdr_mapping *mapping);

bool gdrcopy_write(const struct gdr_mapping *mapping, const uint8_t *device, const void *host,
		   size_t length);
bool gdrcopy_read(const struct gdr_mapping *mapping, void *host, const uint8_t *device,
		  size_t length);

#endif
