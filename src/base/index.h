/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table of embedded nodes. Nodes with equal keys queue behind the oldest, so duplicates do
 * not slow a search. Adding never fails: a table that cannot grow gets longer chains.
 */
#ifndef BASE_INDEX_H
#define BASE_INDEX_H

#include "base/list.h"

struct key {
	uint64_t a, b, c;
};

struct node {
	struct node *chain;
	struct list equals; /* a circular list of nodes with this key, oldest first */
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

/* Empties the index and frees its buckets. The nodes are left as they are. */
void index_clear(struct index *index);

#define index_get(index, key, type, member)                         \
	({                                                          \
		struct node *found_ = index_find(index, key);       \
		found_ ? container_of(found_, type, member) : NULL; \
	})

/*
 * Returns the next older node with the key of @oldest, starting from the newest if @node is NULL.
 */
static inline struct node *index_older(struct node *oldest, const struct node *node)
{
	if (!oldest || node == oldest)
		return NULL;
	return container_of((node ? node : oldest)->equals.previous, struct node, equals);
}

/* Visits the items that have @key, newest first. The body may add or remove none of them. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define index_for_each(item, index, key, type, member)                                           \
	for (struct node *oldest_ = index_find(index, key), *node_ = index_older(oldest_, NULL); \
	     node_; node_ = index_older(oldest_, node_))                                         \
		for (type *item = container_of(node_, type, member); item; item = NULL)
// NOLINTEND(bugprone-macro-parentheses)

#endif
