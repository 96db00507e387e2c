/* SPDX-License-Identifier: BSD-2-Clause */
/* A region is a registered range of host or device memory. */
#ifndef MEM_REGION_H
#define MEM_REGION_H

#include "compat/fabric.h"
#include "nic/pd.h"

struct accelerator;
struct gdr_mapping;

struct region {
	/*
	 * The struct is reused after its region is closed, and each close raises this number. An
	 * operation that noted the number can tell whether its region is still open.
	 */
	_Atomic uint32_t generation;

	uint8_t *start;
	size_t length;
	struct registration nic; /* all zeros if the NIC cannot reach the memory */

	struct fid_mr *shm; /* the shm provider's MR for this range, or NULL */

	/* The remaining fields are zero for host memory. */
	const struct accelerator *accelerator;
	int device;
	void *context;
	bool holds_context;
	bool is_shareable;  /* another process can open the memory by IPC */
	bool can_be_pinned; /* for gdrcopy */
	const char *why_unreachable;
	struct gdr_mapping *gdr_mapping; /* for copies by the CPU, or NULL */
};

struct region_request {
	struct registration_request nic;
	enum fi_hmem_iface iface;
	bool forbid_p2p;      /* device memory is bounced even if the NIC could reach it */
	bool is_never_copied; /* so the CPU needs no mapping of device memory */
	bool has_no_address;  /* the region is a dma-buf, and its addresses are offsets in that */
};

/*
 * Returns 0 or a negative error. Device memory that the NIC cannot reach is not an error if its
 * accelerator can copy it.
 */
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
