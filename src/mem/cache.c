// SPDX-License-Identifier: BSD-2-Clause
#include "mem/cache.h"

#include "base/params.h"
#include "mem/monitor.h"

/* A buffer at whose address no entry starts is also sought inside this many recent entries. */
#define RECENT_ENTRIES 16

struct entry {
	struct region region;
	unsigned int references;
	bool kept;
	struct list link;
	struct node by_address;
};

static struct key address_index_key(const void *address)
{
	return (struct key){ .a = (uintptr_t)address };
}

void mr_cache_init(struct mr_cache *cache, struct pd *pd)
{
	*cache = (struct mr_cache){ .pd = pd, .seen = monitor_position() };
	pthread_mutex_init(&cache->lock, NULL);
	list_init(&cache->kept);
}

static void mr_cache_free_if_unused(struct mr_cache *cache, struct entry *entry)
{
	if (entry->references || entry->kept)
		return;
	region_close(&entry->region, cache->pd);
	free(entry);
}

static void mr_cache_evict(struct mr_cache *cache, struct entry *entry)
{
	ASSERT(entry->kept && cache->count && cache->bytes >= entry->region.length);
	list_unlink(&entry->link);
	index_remove(&cache->by_address, &entry->by_address);
	cache->count--;
	cache->bytes -= entry->region.length;
	entry->kept = false;
	mr_cache_free_if_unused(cache, entry);
}

static void mr_cache_evict_range(uintptr_t start, uintptr_t end, void *argument)
{
	struct mr_cache *cache = argument;

	list_for_each(entry, &cache->kept, struct entry, link) {
		const uintptr_t first = (uintptr_t)entry->region.start;

		if (first < end && start < first + entry->region.length)
			mr_cache_evict(cache, entry);
	}
}

static bool mr_cache_evict_unused(struct mr_cache *cache)
{
	const size_t before = cache->count;

	list_for_each(entry, &cache->kept, struct entry, link)
		if (!entry->references)
			mr_cache_evict(cache, entry);
	return cache->count < before;
}

static struct entry *mr_cache_find(struct mr_cache *cache, const void *address, size_t length)
{
	struct entry *entry =
		index_get(&cache->by_address, address_index_key(address), struct entry, by_address);
	const struct list *link = cache->kept.previous;

	if (entry && entry->region.length >= length)
		return entry;
	/* The entry is too short, and the caller is about to register a longer one. */
	if (entry) {
		mr_cache_evict(cache, entry);
		return NULL;
	}
	for (int i = 0; i < RECENT_ENTRIES && link != &cache->kept; i++, link = link->previous) {
		entry = container_of(link, struct entry, link);
		if (region_holds(&entry->region, address, length))
			return entry;
	}
	return NULL;
}

static void mr_cache_insert(struct mr_cache *cache, struct entry *entry)
{
	entry->kept = true;
	list_append(&cache->kept, &entry->link);
	index_add(&cache->by_address, &entry->by_address, address_index_key(entry->region.start));
	cache->count++;
	cache->bytes += entry->region.length;
	list_for_each(oldest, &cache->kept, struct entry, link) {
		if (cache->count <= params.mr_max_cached_count &&
		    (!params.mr_max_cached_size || cache->bytes <= params.mr_max_cached_size))
			break;
		mr_cache_evict(cache, oldest);
	}
}

static struct entry *mr_cache_register(struct mr_cache *cache, void *address, size_t length)
{
	struct region_request request = {
		.nic = { .address = address,
			 .length = length,
			 .access = ACCESS_LOCAL_WRITE | ACCESS_REMOTE_READ,
			 .is_host = true,
			 .dmabuf = -1 },
		.iface = FI_HMEM_SYSTEM,
	};
	/* The range is watched before it is registered, so that no change can be missed. */
	bool watched = params.mr_cache_enable && params.mr_max_cached_count && !nic_hides_pages() &&
		       monitor_watch(address, length);
	struct entry *entry = calloc(1, sizeof(*entry));
	int status = entry ? region_open(&entry->region, cache->pd, &request) : -FI_EAGAIN;

	if (status == -ENOMEM && mr_cache_evict_unused(cache))
		status = region_open(&entry->region, cache->pd, &request);
	/*
	 * Read-only pages are not cached: a write after mprotect() replaces them without an event.
	 */
	if (status == -EFAULT) {
		watched = false;
		request.nic.access = ACCESS_REMOTE_READ;
		status = region_open(&entry->region, cache->pd, &request);
	}
	if (status) {
		free(entry);
		return NULL;
	}
	entry->references = 1;
	if (watched && monitor_is_private(address, length))
		mr_cache_insert(cache, entry);
	return entry;
}

struct region *mr_cache_get(struct mr_cache *cache, void *address, size_t length,
			    const struct inspect *counts)
{
	struct entry *entry;

	pthread_mutex_lock(&cache->lock);
	monitor_catch_up(&cache->seen, mr_cache_evict_range, cache);
	entry = mr_cache_find(cache, address, length);
	inspect_count(counts, entry ? INSPECT_CACHE_HITS : INSPECT_CACHE_MISSES);
	if (entry) {
		entry->references++;
		list_unlink(&entry->link);
		list_append(&cache->kept, &entry->link);
	} else {
		entry = mr_cache_register(cache, address, length);
	}
	pthread_mutex_unlock(&cache->lock);
	return entry ? &entry->region : NULL;
}

void mr_cache_put(struct mr_cache *cache, struct region *region)
{
	struct entry *entry = container_of(region, struct entry, region);

	pthread_mutex_lock(&cache->lock);
	ASSERT(entry->references > 0);
	entry->references--;
	mr_cache_free_if_unused(cache, entry);
	pthread_mutex_unlock(&cache->lock);
}

bool mr_cache_flush(struct mr_cache *cache)
{
	bool any;

	pthread_mutex_lock(&cache->lock);
	any = mr_cache_evict_unused(cache);
	pthread_mutex_unlock(&cache->lock);
	return any;
}

void mr_cache_close(struct mr_cache *cache)
{
	mr_cache_evict_range(0, UINTPTR_MAX, cache);
	ASSERT(!cache->count && !cache->bytes);
	index_clear(&cache->by_address);
}
