/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table of embedded nodes. Nodes with equal keys queue behind the first, so any number of
 * them cost a search nothing. Adding never fails: a table that cannot grow gets longer chains.
 */
#ifndef BASE_INDEX_H
#define BASE_INDEX_H

#include "base/list.h"

struct key {
	uint64_t a, b, c;
};

struct node {
	struct node *chain;
	struct list equals; /* a ring in order of arrival, with no separate head */
	struct key key;
};

/* All zeros is an empty index. */
struct index {
	struct node **buckets;
	struct node *only_bucket;
	size_t mask, keys;
};

void index_add(struct index *index, struct node *node, struct key key);
void index_remove(struct index *index, struct node *node);

/* Returns the oldest node that has @key, or NULL. */
struct node *index_find(const struct index *index, struct key key);

/* Forgets all nodes, and gives back the table. */
void index_clear(struct index *index);

#define index_get(index, key, type, member)                         \
	({                                                          \
		struct node *found_ = index_find(index, key);       \
		found_ ? container_of(found_, type, member) : NULL; \
	})

#endif
