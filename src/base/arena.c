// SPDX-License-Identifier: BSD-2-Clause
#include "base/arena.h"

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

#define CHUNK_SIZE (256 * KIB)
#define MAX_SPARE_CHUNKS 16
#define UNIT 16

/* An object follows its slot. */
union slot {
	struct chunk *chunk;
	union slot *next_free;
};

/* The slots of a chunk have one size. Their pages are first touched when they are needed. */
struct chunk {
	struct list link; /* on no list while the chunk is full */
	union slot *free_slots;
	uint32_t size_class, slot_size;
	uint32_t used, untouched_from;
};

void arena_init(struct arena *arena)
{
	for (size_t i = 0; i < ARENA_CLASSES; i++)
		list_init(&arena->open[i]);
	list_init(&arena->spare);
	arena->spare_count = arena->chunk_count = 0;
}

static void chunk_unmap(struct arena *arena, struct chunk *chunk)
{
	arena->chunk_count--;
	ASAN_UNPOISON_MEMORY_REGION(chunk, CHUNK_SIZE);
	munmap(chunk, CHUNK_SIZE);
}

void arena_free(struct arena *arena)
{
	list_for_each(chunk, &arena->spare, struct chunk, link)
		chunk_unmap(arena, chunk);
	ASSERT(!arena->chunk_count);
}

static bool chunk_open(struct arena *arena, uint32_t size_class, uint32_t slot_size)
{
	struct chunk *chunk = list_first(&arena->spare, struct chunk, link);

	if (arena->spare_count) {
		list_unlink(&chunk->link);
		arena->spare_count--;
	} else {
		chunk = mmap(NULL, CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0);
		if (chunk == MAP_FAILED)
			return false;
		arena->chunk_count++;
	}
	*chunk = (struct chunk){ .size_class = size_class,
				 .slot_size = slot_size,
				 .untouched_from = sizeof(*chunk) };
	list_append(&arena->open[size_class], &chunk->link);
	return true;
}

static bool chunk_is_full(const struct chunk *chunk)
{
	return !chunk->free_slots && chunk->untouched_from + chunk->slot_size > CHUNK_SIZE;
}

void *arena_get(struct arena *arena, size_t size)
{
	/* Each doubling of the size has eight classes. */
	const uint32_t units = (uint32_t)((size + sizeof(union slot) - 1) / UNIT);
	const uint32_t shift = 28 - (uint32_t)__builtin_clz(units | 8);
	const uint32_t size_class = shift * 8 + (units >> shift);
	struct chunk *chunk;
	union slot *slot;

	ASSERT(size <= ARENA_MAX_SIZE && size_class < ARENA_CLASSES);
	if (list_is_empty(&arena->open[size_class]) &&
	    !chunk_open(arena, size_class, (((units >> shift) + 1) << shift) * UNIT))
		return NULL;
	chunk = list_first(&arena->open[size_class], struct chunk, link);
	slot = chunk->free_slots;
	if (slot) {
		chunk->free_slots = slot->next_free;
	} else {
		slot = (union slot *)((char *)chunk + chunk->untouched_from);
		chunk->untouched_from += chunk->slot_size;
	}
	ASAN_UNPOISON_MEMORY_REGION(slot, sizeof(*slot) + size);
	slot->chunk = chunk;
	chunk->used++;
	if (chunk_is_full(chunk))
		list_unlink(&chunk->link);
	return slot + 1;
}

void arena_put(struct arena *arena, void *object)
{
	union slot *slot = (union slot *)object - 1;
	struct chunk *chunk = slot->chunk;

	ASSERT(chunk->used);
	ASAN_POISON_MEMORY_REGION(object, chunk->slot_size - sizeof(*slot));
	if (chunk_is_full(chunk))
		list_append(&arena->open[chunk->size_class], &chunk->link);
	slot->next_free = chunk->free_slots;
	chunk->free_slots = slot;
	if (--chunk->used)
		return;
	list_unlink(&chunk->link);
	if (arena->spare_count == MAX_SPARE_CHUNKS) {
		chunk_unmap(arena, chunk);
		return;
	}
	/* The chunk goes to the front, to be used again while it is in the CPU's cache. */
	list_append(arena->spare.next, &chunk->link);
	arena->spare_count++;
}

size_t arena_size_of(const void *object)
{
	return ((const union slot *)object - 1)->chunk->slot_size;
}
