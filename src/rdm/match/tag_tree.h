/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A crit-bit tree of patterns, which finds the oldest that agrees with a given one under any ignore
 * masks. Each node knows which values each bit can have below it, and the oldest item there, so a
 * search leaves out the subtrees that cannot agree or cannot be older.
 */
#ifndef RDM_MATCH_TAG_TREE_H
#define RDM_MATCH_TAG_TREE_H

#include "base/arena.h"

/* The bits of a tag and then of a peer that may be 1, and that may be 0. An ignored bit is both. */
struct tag_bits {
	uint64_t ones[2], zeros[2];
};

struct tag_node;

struct tag_tree {
	struct tag_node *root;
	struct arena *arena;
	uint64_t sequence;
};

/* A null @peer stands for any. */
static inline struct tag_bits tag_bits_of(uint64_t tag, uint64_t ignore, const void *peer)
{
	return (struct tag_bits){ .ones = { tag | ignore, peer ? (uintptr_t)peer : UINT64_MAX },
				  .zeros = { ~tag | ignore, ~(uint64_t)(uintptr_t)peer } };
}

/* Adds @item as the newest. Returns its leaf, or NULL if there is no memory. */
struct tag_node *tag_tree_add(struct tag_tree *tree, struct tag_bits bits, void *item);
void tag_tree_remove(struct tag_tree *tree, struct tag_node *leaf);

/* Returns the oldest item that agrees with @bits, or NULL. */
void *tag_tree_find(const struct tag_tree *tree, struct tag_bits bits);

#endif
