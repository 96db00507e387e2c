/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the provider needs of a kind of device memory. Adding a kind is a file that fills in one of
 * these, and a line in region.c. Calls return 0 or a negative error, and work from any thread.
 */
#ifndef MEM_ACCELERATOR_H
#define MEM_ACCELERATOR_H

#include "mem/region.h"

enum direction {
	FROM_BUFFER,
	INTO_BUFFER,
};

/* A queue of copies for one context, of the accelerator's own making. */
struct copy_stream;

struct accelerator {
	enum fi_hmem_iface iface;

	/* These two must not start the accelerator's runtime, or make anything on a device. */
	bool (*is_present)(void);
	bool (*is_used_by_thread)(void);

	/*
	 * Checks that the region is all device memory, and fills in its device and context. Sets
	 * why_unreachable if no NIC could reach this particular buffer.
	 */
	int (*attach)(struct region *region);
	void (*map_for_cpu)(struct region *region);
	void (*detach)(struct region *region);

	/* Returns a descriptor. -FI_EOPNOTSUPP means that this device never will. */
	int (*export_dmabuf)(const struct region *region, uint64_t *offset);

	/* Lends @use a little device memory, and leaves nothing behind. */
	int (*with_test_buffer)(int (*use)(void *address, size_t length, void *argument),
				void *argument);

	/* Copies by the CPU. Returns false if that is impossible or, unless it @must, slower. */
	bool (*copy_by_cpu)(const struct region *region, void *device, void *host, size_t length,
			    enum direction direction, bool must);

	int (*open_stream)(const struct region *region, struct copy_stream **stream);
	void (*close_stream)(struct copy_stream *stream);

	/*
	 * Returns once the copy has landed, unless it is offered a @ticket and sets that. Then
	 * poll() says -FI_EAGAIN until it has.
	 */
	int (*copy)(struct copy_stream *stream, void *device, void *host, size_t length,
		    enum direction direction, void **event);
	int (*poll)(struct copy_stream *stream, void *event);

	/* Makes copies to and from some host memory faster. Failing to is harmless. */
	int (*pin)(struct copy_stream *stream, void *host, size_t length);
	void (*unpin)(struct copy_stream *stream, void *host);
};

extern const struct accelerator cuda_accelerator;

const struct accelerator *accelerator_for(enum fi_hmem_iface iface);

/* The first kind that this machine has, or NULL. */
const struct accelerator *accelerator_present(void);

#endif
