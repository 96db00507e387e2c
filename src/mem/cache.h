/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registrations for host buffers that the application did not register. One is kept for next time
 * only if the monitor will see its pages change, and a forked child will not miss them; otherwise
 * it lasts for one operation.
 */
#ifndef MEM_CACHE_H
#define MEM_CACHE_H

#include "mem/region.h"

/* One to a domain. Thread-safe. */
struct mr_cache {
	struct pd *pd;
	pthread_mutex_t lock;
	struct list kept; /* the least recently used first */
	struct index by_address;
	size_t count, bytes;
	uint64_t seen;
};

void mr_cache_init(struct mr_cache *cache, struct pd *pd);

/*
 * Returns a region that a peer may read and, if the memory is writable, the NIC may fill; or NULL.
 */
struct region *mr_cache_get(struct mr_cache *cache, void *address, size_t length);
void mr_cache_put(struct mr_cache *cache, struct region *region);

/* Closes every registration that is not in use. Returns whether there was any. */
bool mr_cache_flush(struct mr_cache *cache);

void mr_cache_close(struct mr_cache *cache);

#endif
