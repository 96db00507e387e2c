/* SPDX-License-Identifier: BSD-2-Clause */
/* gdrcopy maps GPU memory for the CPU, which then beats CUDA at small copies. It is optional. */
#ifndef MEM_GDRCOPY_H
#define MEM_GDRCOPY_H

#include "base/base.h"

/* Laid out as libfabric's own, so that its shm provider can be given one. */
struct gdr_mapping {
	unsigned long handle;
	uint8_t *device; /* the first of the GPU's pages */
	uint8_t *mapped;
	size_t length;
};

/* Returns NULL if there is no gdrcopy, or it cannot map this. */
struct gdr_mapping *gdrcopy_open(void *address, size_t length);
void gdrcopy_close(struct gdr_mapping *mapping);

bool gdrcopy_write(const struct gdr_mapping *mapping, const uint8_t *device, const void *host,
		   size_t length);
bool gdrcopy_read(const struct gdr_mapping *mapping, void *host, const uint8_t *device,
		  size_t length);

void gdrcopy_stop(void);

#endif
