/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The operations that the provider needs for a kind of device memory. To add a kind, fill in a
 * struct accelerator in a new file and list it in accelerator.c. Every operation may be called from
 * any thread, and those that can fail return a negative error.
 */
#ifndef MEM_ACCELERATOR_H
#define MEM_ACCELERATOR_H

#include "mem/region.h"

enum direction {
	FROM_BUFFER,
	INTO_BUFFER,
};

/* An in-order queue of copies for one context. Each accelerator defines this struct. */
struct copy_stream;

struct accelerator {
	enum fi_hmem_iface iface;

	/* These three must not start the accelerator's runtime, or create anything on a device. */
	bool (*is_present)(void);
	bool (*is_used_by_thread)(void);
	bool (*rules_out_p2p)(bool needs_dmabuf); /* for every device, as far as is known */

	/* Starts the runtime, which must come before any operation below. It makes no context. */
	int (*start)(void);

	/* These two are for SPARE_CAPTURES(). */
	int (*relax_capture)(void);
	void (*restore_capture)(int saved);

	/*
	 * attach() fills in the region's device and context, or returns -FI_EFAULT if the region is
	 * not device memory. It sets why_unreachable if no NIC could reach this particular buffer.
	 * map_for_cpu() sets gdr_mapping if it can, and detach() undoes both.
	 */
	int (*attach)(struct region *region);
	void (*map_for_cpu)(struct region *region);
	void (*detach)(struct region *region);

	/* Returns a dma-buf's file descriptor. -FI_EOPNOTSUPP means that this device has none. */
	int (*export_dmabuf)(const struct region *region, uint64_t *offset);

	/*
	 * with_test_buffer() calls @use with memory of device_in_use(), and leaves nothing behind.
	 */
	int (*device_in_use)(void);
	int (*with_test_buffer)(int (*use)(void *address, size_t length, void *argument),
				void *argument);

	/*
	 * Copies through the CPU's mapping. Returns false if the region has none, or if a stream
	 * would be faster and @must is not set.
	 */
	bool (*copy_by_cpu)(const struct region *region, void *device, void *host, size_t length,
			    enum direction direction, bool must);

	int (*open_stream)(const struct region *region, struct copy_stream **stream);
	void (*close_stream)(struct copy_stream *stream);

	/* A stream dies with its context. It then takes no copy, and its pins have lapsed. */
	bool (*is_alive)(const struct copy_stream *stream);

	/*
	 * Returns once the copy is complete, unless @event is given and the call sets *@event.
	 * poll() then returns -FI_EAGAIN until the copy is complete.
	 */
	int (*copy)(struct copy_stream *stream, void *device, void *host, size_t length,
		    enum direction direction, void **event);
	int (*poll)(struct copy_stream *stream, void *event);

	/* Pins host memory so that copies to and from it are faster. A failure is harmless. */
	int (*pin)(struct copy_stream *stream, void *host, size_t length);
	void (*unpin)(struct copy_stream *stream, void *host);
};

extern const struct accelerator cuda_accelerator;

/*
 * An opaque region is a dma-buf that only the NIC can touch, as no accelerator here knows its
 * address. It has this accelerator, whose only operation is a copy_by_cpu() that always declines.
 */
extern const struct accelerator opaque_accelerator;

static inline bool region_is_opaque(const struct region *region)
{
	return region->accelerator == &opaque_accelerator;
}

struct capture_guard {
	const struct accelerator *accelerator;
	int saved;
};

static ALWAYS_INLINE struct capture_guard capture_guard_begin(const struct accelerator *accelerator)
{
	return (struct capture_guard){ accelerator,
				       accelerator ? accelerator->relax_capture() : 0 };
}

static ALWAYS_INLINE void capture_guard_end(const struct capture_guard *guard)
{
	if (guard->accelerator)
		guard->accelerator->restore_capture(guard->saved);
}

/*
 * While an application records a graph, many calls of the runtime fail on every thread, and spoil
 * the graph. This exempts the calling thread until the end of the block. Each call that may
 * allocate, free, pin, wait or query a stream belongs in such a block. @accelerator may be NULL.
 */
#define SPARE_CAPTURES(accelerator)                                                            \
	__attribute__((cleanup(capture_guard_end))) const struct capture_guard capture_guard = \
		capture_guard_begin(accelerator)

const struct accelerator *accelerator_for(enum fi_hmem_iface iface);

/* Returns the first kind of accelerator that this machine has, or NULL. */
const struct accelerator *accelerator_present(void);

#endif
