// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/match/tag_tree.h"

#define KEY_BITS 256

struct tag_node {
	struct tag_bits bits;
	uint64_t oldest;
	struct tag_node *parent;
	union {
		struct tag_node *children[2];
		void *item;
	};
	uint32_t critical_bit; /* where the children's keys first differ; KEY_BITS in a leaf */
};

static bool is_leaf(const struct tag_node *node)
{
	return node->critical_bit == KEY_BITS;
}

/* A key is the tag, the peer, the mask and the age, so no two leaves have the same. */
static uint64_t key_word(const struct tag_node *leaf, uint32_t word)
{
	if (word < 2)
		return ~leaf->bits.zeros[word];
	return word == 2 ? leaf->bits.ones[0] : leaf->oldest;
}

static bool key_bit(const struct tag_node *leaf, uint32_t bit)
{
	return key_word(leaf, bit / 64) >> (63 - bit % 64) & 1;
}

static uint32_t first_difference(const struct tag_node *a, const struct tag_node *b)
{
	uint32_t word = 0;

	while (key_word(a, word) == key_word(b, word))
		word++;
	return word * 64 + (uint32_t)__builtin_clzll(key_word(a, word) ^ key_word(b, word));
}

static struct tag_node **link_to(struct tag_tree *tree, const struct tag_node *node)
{
	return node->parent ? &node->parent->children[node->parent->children[1] == node] :
			      &tree->root;
}

static void summarise_up_from(struct tag_node *node)
{
	for (; node; node = node->parent) {
		const struct tag_node *left = node->children[0], *right = node->children[1];

		for (int i = 0; i < 2; i++) {
			node->bits.ones[i] = left->bits.ones[i] | right->bits.ones[i];
			node->bits.zeros[i] = left->bits.zeros[i] | right->bits.zeros[i];
		}
		node->oldest = smaller(left->oldest, right->oldest);
	}
}

struct tag_node *tag_tree_add(struct tag_tree *tree, struct tag_bits bits, void *item)
{
	struct tag_node *leaf = arena_get(tree->arena, sizeof(*leaf));
	struct tag_node *sibling = tree->root, *branch;
	uint32_t bit;

	if (!leaf)
		return NULL;
	*leaf = (struct tag_node){
		.bits = bits, .oldest = tree->sequence++, .item = item, .critical_bit = KEY_BITS
	};
	if (!sibling)
		return tree->root = leaf;
	branch = arena_get(tree->arena, sizeof(*branch));
	if (!branch) {
		arena_put(tree->arena, leaf);
		return NULL;
	}
	while (!is_leaf(sibling))
		sibling = sibling->children[key_bit(leaf, sibling->critical_bit)];
	bit = first_difference(leaf, sibling);
	while (sibling->parent && sibling->parent->critical_bit > bit)
		sibling = sibling->parent;
	*link_to(tree, sibling) = branch;
	branch->parent = sibling->parent;
	branch->critical_bit = bit;
	branch->children[key_bit(leaf, bit)] = leaf;
	branch->children[!key_bit(leaf, bit)] = sibling;
	leaf->parent = sibling->parent = branch;
	summarise_up_from(branch);
	return leaf;
}

void tag_tree_remove(struct tag_tree *tree, struct tag_node *leaf)
{
	struct tag_node *branch = leaf->parent;

	if (branch) {
		struct tag_node *sibling = branch->children[branch->children[0] == leaf];

		*link_to(tree, branch) = sibling;
		sibling->parent = branch->parent;
		summarise_up_from(sibling->parent);
		arena_put(tree->arena, branch);
	} else {
		tree->root = NULL;
	}
	arena_put(tree->arena, leaf);
}

static bool bits_agree(const struct tag_bits *a, const struct tag_bits *b)
{
	return (((a->ones[0] & b->ones[0]) | (a->zeros[0] & b->zeros[0])) &
		((a->ones[1] & b->ones[1]) | (a->zeros[1] & b->zeros[1]))) == UINT64_MAX;
}

void *tag_tree_find(const struct tag_tree *tree, struct tag_bits bits)
{
	const struct tag_node *stack[KEY_BITS + 1], *best = NULL;
	size_t depth = !!tree->root;

	stack[0] = tree->root;
	while (depth) {
		const struct tag_node *node = stack[--depth];
		bool older;

		if (!bits_agree(&node->bits, &bits) || (best && node->oldest > best->oldest))
			continue;
		if (is_leaf(node)) {
			best = node;
			continue;
		}
		older = node->children[1]->oldest == node->oldest;
		stack[depth++] = node->children[!older];
		stack[depth++] = node->children[older];
	}
	return best ? best->item : NULL;
}
