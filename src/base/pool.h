/* SPDX-License-Identifier: BSD-2-Clause */
/* A pool keeps freed objects of one size, so that steady traffic never calls malloc(). */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include "base/base.h"

struct pool {
	void *spare; /* each spare object begins with a pointer to the next */
	size_t size;
	size_t room; /* how many more objects the pool will keep */

	/* If these are set, they follow each malloc() and precede each free(). */
	void (*on_allocate)(struct pool *pool, void *object);
	void (*on_free)(struct pool *pool, void *object);
};

static inline void pool_init(struct pool *pool, size_t size, size_t max_spare)
{
	*pool = (struct pool){ .size = size, .room = max_spare };
}

/* Takes an object from a pool that has a spare one. */
static inline void *pool_take(struct pool *pool)
{
	void *object = pool->spare;

	ASSERT(object);
	memcpy(&pool->spare, object, sizeof(void *));
	pool->room++;
	return object;
}

static __attribute__((noinline, unused)) void *pool_allocate(struct pool *pool)
{
	void *object = malloc(pool->size);

	if (object && pool->on_allocate)
		pool->on_allocate(pool, object);
	return object;
}

static __attribute__((noinline, unused)) void pool_free(struct pool *pool, void *object)
{
	if (pool->on_free)
		pool->on_free(pool, object);
	free(object);
}

static inline void *pool_get(struct pool *pool)
{
	return likely(pool->spare) ? pool_take(pool) : pool_allocate(pool);
}

static inline void pool_put(struct pool *pool, void *object)
{
	if (unlikely(!pool->room)) {
		pool_free(pool, object);
		return;
	}
	memcpy(object, &pool->spare, sizeof(void *));
	pool->spare = object;
	pool->room--;
}

static inline void pool_empty(struct pool *pool)
{
	while (pool->spare)
		pool_free(pool, pool_take(pool));
}

#endif
