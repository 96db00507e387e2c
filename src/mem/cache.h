/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The MR cache: registrations of host buffers that the application did not register. A registration
 * is kept for reuse only if the monitor will see its pages change, and if a forked child will not
 * lack those pages. Otherwise it lasts for one operation.
 *
 * A process that can have no monitor keeps registered bounce buffers here instead.
 */
#ifndef MEM_CACHE_H
#define MEM_CACHE_H

#include "base/inspect.h"
#include "base/intervals.h"
#include "mem/region.h"

#define BOUNCE_SIZES 8

/* Each domain has one cache, which is thread-safe. */
struct mr_cache {
	struct pd *pd;
	pthread_mutex_t lock;
	struct list kept; /* the least recently used first */
	struct intervals by_address;
	size_t count, bytes;
	uint64_t seen; /* how far the monitor's log has been read */
	unsigned int replacements;

	struct list idle_bounces[BOUNCE_SIZES];
	size_t bounce_bytes; /* of those in use too */
};

void mr_cache_init(struct mr_cache *cache, struct pd *pd);

/*
 * Takes a reference to a region that holds the buffer, or returns NULL. A peer may read the region
 * and, if the memory is writable, the NIC may write it. The hit or the miss goes into @counts.
 */
struct region *mr_cache_get(struct mr_cache *cache, void *address, size_t length,
			    const struct inspect *counts);

/* Whether a buffer of @length should be copied and not registered, for want of a monitor. */
bool mr_cache_prefers_copy(size_t length);

/* Returns a region that starts with a copy of such a buffer, or NULL. */
struct region *mr_cache_get_copy(struct mr_cache *cache, const void *address, size_t length);

void mr_cache_put(struct mr_cache *cache, struct region *region);

/* Closes every registration that is not in use. Returns whether there were any. */
bool mr_cache_flush(struct mr_cache *cache);

void mr_cache_close(struct mr_cache *cache);

#endif
