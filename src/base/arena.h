/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An arena holds objects of any size that may come in bursts of millions. It maps its own chunks
 * and unmaps those that are empty, whereas malloc() would keep the memory for good. An object takes
 * at most an eighth more than its size, and 8 bytes.
 */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/list.h"

#define ARENA_CLASSES 88
#define ARENA_MAX_SIZE (120 * KIB)

struct arena {
	struct list open[ARENA_CLASSES]; /* for each class of size, the chunks that have room */
	struct list spare;		 /* empty chunks, so that steady traffic maps none */
	size_t spare_count, chunk_count;
};

void arena_init(struct arena *arena);

/* Every object must have been put back. */
void arena_free(struct arena *arena);

/* Returns an object that is aligned to 8 bytes, or NULL. */
void *arena_get(struct arena *arena, size_t size);
void arena_put(struct arena *arena, void *object);

/* Returns the bytes that @object takes. */
size_t arena_size_of(const void *object);

#endif
