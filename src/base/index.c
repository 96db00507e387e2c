// SPDX-License-Identifier: BSD-2-Clause
#include "base/index.h"

/* A table that a burst has made large shrinks when it is down to this many keys. */
#define SHRINK_AT ((size_t)1024)

static struct node **index_bucket(const struct index *index, struct key key)
{
	const unsigned __int128 product =
		(unsigned __int128)(key.a ^ 0x2d358dccaa6c78a5 ^ key.c * 0x9e3779b97f4a7c15) *
		(key.b * 0xbf58476d1ce4e5b9 ^ 0x8bb84b93962eacc9);

	if (!index->buckets)
		return (struct node **)&index->only_bucket;
	return &index->buckets[((uint64_t)product ^ (uint64_t)(product >> 64)) & index->mask];
}

/* Returns the link to the oldest node with @key, or the null link that ends its chain. */
static struct node **index_locate(const struct index *index, struct key key)
{
	struct node **link = index_bucket(index, key);

	while (*link &&
	       ((*link)->key.a != key.a || (*link)->key.b != key.b || (*link)->key.c != key.c))
		link = &(*link)->chain;
	return link;
}

static COLD void index_resize(struct index *index, size_t size)
{
	struct index old = *index;
	struct node **from = old.buckets ? old.buckets : &old.only_bucket;
	struct node **buckets = calloc(size, sizeof(struct node *));

	if (!buckets)
		return;
	*index = (struct index){ .buckets = buckets, .mask = size - 1, .keys = old.keys };
	for (size_t i = 0; i <= old.mask; i++) {
		for (struct node *node = from[i], *next; node; node = next) {
			struct node **bucket = index_bucket(index, node->key);

			next = node->chain;
			node->chain = *bucket;
			*bucket = node;
		}
	}
	free(old.buckets);
}

void index_add(struct index *index, struct node *node, struct key key)
{
	struct node **link = index_locate(index, key);

	node->key = key;
	if (*link) {
		list_append(&(*link)->equals, &node->equals);
		return;
	}
	node->chain = NULL;
	list_init(&node->equals);
	*link = node;
	if (++index->keys > index->mask + 2)
		index_resize(index, larger(4 * (index->mask + 1), 16));
}

void index_remove(struct index *index, struct node *node)
{
	struct node **link = index_locate(index, node->key);

	ASSERT(*link && index->keys);
	if (list_is_empty(&node->equals)) {
		*link = node->chain;
		if (unlikely(--index->keys == SHRINK_AT) && index->mask > 16 * SHRINK_AT)
			index_resize(index, 4 * SHRINK_AT);
		return;
	}
	if (*link == node) {
		*link = list_first(&node->equals, struct node, equals);
		(*link)->chain = node->chain;
	}
	list_unlink(&node->equals);
}

struct node *index_find(const struct index *index, struct key key)
{
	return *index_locate(index, key);
}

void index_clear(struct index *index)
{
	free(index->buckets);
	*index = (struct index){ 0 };
}
