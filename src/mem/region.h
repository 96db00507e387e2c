/* SPDX-License-Identifier: BSD-2-Clause */
/* Registered memory of any kind. */
#ifndef MEM_REGION_H
#define MEM_REGION_H

#include "compat/fabric.h"
#include "nic/pd.h"

struct accelerator;
struct gdr_mapping;

struct region {
	/*
	 * A region's struct outlives it and is used again. This goes up each time, so whoever noted
	 * it can tell whether the region is still the one they were given.
	 */
	_Atomic uint32_t generation;

	uint8_t *start;
	size_t length;
	struct registration nic; /* none if the NIC cannot reach it */

	struct fid_mr *shm; /* the same region as shm knows it, or NULL */

	/* The rest is unset for host memory. */
	const struct accelerator *accelerator;
	int device;
	void *context;
	bool holds_context;
	bool is_shareable; /* another process can open it */
	const char *why_unreachable;
	struct gdr_mapping *gdr_mapping; /* through which the CPU can copy, or NULL */
};

struct region_request {
	struct registration_request nic;
	enum fi_hmem_iface iface;
	bool forbid_p2p; /* device memory is to be bounced whatever the NIC could do */
};

/* Device memory that the NIC cannot reach is no error. Returns 0 or a negative error. */
int region_open(struct region *region, struct pd *pd, const struct region_request *request);
void region_close(struct region *region, struct pd *pd);

static inline uint32_t region_generation(const struct region *region)
{
	return atomic_load_explicit(&region->generation, memory_order_relaxed);
}

static inline bool region_holds(const struct region *region, const void *address, size_t length)
{
	return range_within((uintptr_t)address, length, (uintptr_t)region->start, region->length);
}

#endif
