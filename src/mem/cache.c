// SPDX-License-Identifier: BSD-2-Clause
#include "mem/cache.h"

#include "base/params.h"
#include "mem/monitor.h"

#include <sys/mman.h>

/* Of the entries that enter a full cache, one in this many counts as recently used. */
#define ADMISSION_RATIO 8

/* The sizes of bounce buffers double from the smallest. A larger buffer repays its registration. */
#define SMALLEST_BOUNCE (64 * KIB)
#define LARGEST_BOUNCE (SMALLEST_BOUNCE << (BOUNCE_SIZES - 1))
#define MAX_BOUNCE_BYTES (64 * MIB)

struct entry {
	struct region region;
	unsigned int references;
	bool kept;
	struct list link;
	struct interval by_address;
	struct watch watch;
	struct list *idle_list; /* set if the entry is a bounce buffer */
};

void mr_cache_init(struct mr_cache *cache, struct pd *pd)
{
	*cache = (struct mr_cache){ .pd = pd, .seen = monitor_position() };
	pthread_mutex_init(&cache->lock, NULL);
	list_init(&cache->kept);
	for (int i = 0; i < BOUNCE_SIZES; i++)
		list_init(&cache->idle_bounces[i]);
}

static void mr_cache_free_if_unused(struct mr_cache *cache, struct entry *entry)
{
	if (entry->references || entry->kept)
		return;
	if (entry->idle_list) {
		list_append(entry->idle_list, &entry->link);
		return;
	}
	region_close(&entry->region, cache->pd);
	free(entry);
}

static void mr_cache_evict(struct mr_cache *cache, struct entry *entry)
{
	ASSERT(entry->kept && cache->count && cache->bytes >= entry->region.length);
	list_unlink(&entry->link);
	intervals_remove(&cache->by_address, &entry->by_address);
	monitor_unwatch(&entry->watch);
	cache->count--;
	cache->bytes -= entry->region.length;
	entry->kept = false;
	mr_cache_free_if_unused(cache, entry);
}

static void mr_cache_evict_range(uintptr_t start, uintptr_t end, void *argument)
{
	struct mr_cache *cache = argument;
	struct interval *found;

	while ((found = intervals_find_overlap(&cache->by_address, start, end)))
		mr_cache_evict(cache, container_of(found, struct entry, by_address));
}

static void mr_cache_free_idle_bounces(struct mr_cache *cache)
{
	for (int i = 0; i < BOUNCE_SIZES; i++) {
		list_for_each(entry, &cache->idle_bounces[i], struct entry, link) {
			region_close(&entry->region, cache->pd);
			munmap(entry->region.start, SMALLEST_BOUNCE << i);
			cache->bounce_bytes -= SMALLEST_BOUNCE << i;
			free(entry);
		}
		list_init(&cache->idle_bounces[i]);
	}
}

static bool mr_cache_evict_unused(struct mr_cache *cache)
{
	const size_t before = cache->count + cache->bounce_bytes;

	list_for_each(entry, &cache->kept, struct entry, link)
		if (!entry->references)
			mr_cache_evict(cache, entry);
	mr_cache_free_idle_bounces(cache);
	return cache->count + cache->bounce_bytes < before;
}

static struct entry *mr_cache_find(struct mr_cache *cache, const void *address, size_t length)
{
	const uintptr_t start = (uintptr_t)address, end = start + length;
	struct interval *found = intervals_find_cover(&cache->by_address, start, end);

	if (found && monitor_still_watches(&container_of(found, struct entry, by_address)->watch,
					   address, length))
		return container_of(found, struct entry, by_address);
	if (found)
		mr_cache_evict_range(start, end, cache);
	/* The caller is about to register the buffer, which makes the entries inside it useless. */
	while ((found = intervals_find_overlap(&cache->by_address, start, end)) &&
	       found->start >= start && found->end <= end)
		mr_cache_evict(cache, container_of(found, struct entry, by_address));
	return NULL;
}

static bool mr_cache_has_room(size_t count, size_t bytes)
{
	return count <= params.mr_max_cached_count &&
	       (!params.mr_max_cached_size || bytes <= params.mr_max_cached_size);
}

/*
 * Most entries that enter a full cache are the first to leave unless they are used again. Otherwise
 * a program that went round one buffer more than the cache holds would never find any.
 */
static void mr_cache_insert(struct mr_cache *cache, struct entry *entry)
{
	const size_t length = entry->region.length;
	bool is_on_trial = false;

	if (!mr_cache_has_room(cache->count + 1, cache->bytes + length))
		is_on_trial = ++cache->replacements % ADMISSION_RATIO;
	list_for_each(oldest, &cache->kept, struct entry, link) {
		if (mr_cache_has_room(cache->count + 1, cache->bytes + length))
			break;
		mr_cache_evict(cache, oldest);
	}
	entry->kept = true;
	list_append(is_on_trial ? cache->kept.next : &cache->kept, &entry->link);
	entry->by_address.start = (uintptr_t)entry->region.start;
	entry->by_address.end = entry->by_address.start + length;
	intervals_add(&cache->by_address, &entry->by_address);
	cache->count++;
	cache->bytes += length;
}

static int mr_cache_open_region(struct mr_cache *cache, struct region *region, void *address,
				size_t length, unsigned int access)
{
	const struct region_request request = {
		.nic = { .address = address,
			 .length = length,
			 .access = access,
			 .is_host = true,
			 .dmabuf = -1 },
		.iface = FI_HMEM_SYSTEM,
	};
	const int status = region_open(region, cache->pd, &request);

	return status == -ENOMEM && mr_cache_evict_unused(cache) ?
		       region_open(region, cache->pd, &request) :
		       status;
}

static bool caching_is_wanted(void)
{
	return params.mr_cache_enable && !nic_hides_pages();
}

/* The buffer belongs to an operation, so its pages cannot change between the pin and the watch. */
static struct entry *mr_cache_register(struct mr_cache *cache, void *address, size_t length)
{
	struct entry *entry = calloc(1, sizeof(*entry));
	int status = entry ? mr_cache_open_region(cache, &entry->region, address, length,
						  ACCESS_LOCAL_WRITE | ACCESS_REMOTE_READ) :
			     -FI_EAGAIN;

	/*
	 * Read-only pages are not cached: a write after mprotect() replaces them without an event.
	 */
	if (status == -EFAULT)
		status = mr_cache_open_region(cache, &entry->region, address, length,
					      ACCESS_REMOTE_READ);
	else if (!status && caching_is_wanted() && mr_cache_has_room(1, length) &&
		 monitor_is_available() && monitor_is_private(address, length) &&
		 monitor_watch(&entry->watch, address, length))
		mr_cache_insert(cache, entry);
	if (status) {
		free(entry);
		return NULL;
	}
	entry->references = 1;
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

bool mr_cache_prefers_copy(size_t length)
{
	return length <= LARGEST_BOUNCE && caching_is_wanted() && !monitor_is_available();
}

static void mr_cache_add_bounce(struct mr_cache *cache, int size_class)
{
	const size_t size = SMALLEST_BOUNCE << size_class;
	struct entry *entry;
	void *start;

	if (cache->bounce_bytes + size > MAX_BOUNCE_BYTES)
		mr_cache_free_idle_bounces(cache);
	entry = cache->bounce_bytes + size <= MAX_BOUNCE_BYTES ? calloc(1, sizeof(*entry)) : NULL;
	if (!entry)
		return;
	start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED || mr_cache_open_region(cache, &entry->region, start, size,
							ACCESS_LOCAL_WRITE | ACCESS_REMOTE_READ)) {
		if (start != MAP_FAILED)
			munmap(start, size);
		free(entry);
		return;
	}
	entry->idle_list = &cache->idle_bounces[size_class];
	list_append(entry->idle_list, &entry->link);
	cache->bounce_bytes += size;
}

struct region *mr_cache_get_copy(struct mr_cache *cache, const void *address, size_t length)
{
	struct entry *entry = NULL;
	int size_class = 0;

	ASSERT(length <= LARGEST_BOUNCE);
	while (SMALLEST_BOUNCE << size_class < length)
		size_class++;
	pthread_mutex_lock(&cache->lock);
	if (list_is_empty(&cache->idle_bounces[size_class]))
		mr_cache_add_bounce(cache, size_class);
	if (!list_is_empty(&cache->idle_bounces[size_class])) {
		entry = container_of(cache->idle_bounces[size_class].previous, struct entry, link);
		list_unlink(&entry->link);
		entry->references = 1;
	}
	pthread_mutex_unlock(&cache->lock);
	if (!entry)
		return NULL;
	memcpy(entry->region.start, address, length);
	return &entry->region;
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
	mr_cache_free_idle_bounces(cache);
	ASSERT(!cache->count && !cache->bytes && !cache->bounce_bytes);
}
