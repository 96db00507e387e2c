// SPDX-License-Identifier: BSD-2-Clause
#include "base/intervals.h"

/* A hash of the node's own address serves as its random priority. */
static uint64_t priority_of(const struct interval *node)
{
	const uint64_t mixed = (uintptr_t)node * 0x9e3779b97f4a7c15;

	return (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
}

static uintptr_t highest_end_of(const struct interval *node)
{
	return node ? node->highest_end : 0;
}

static void summarise(struct interval *node)
{
	node->highest_end = larger(node->end, larger(highest_end_of(node->children[0]),
						     highest_end_of(node->children[1])));
}

static struct interval **link_to(struct intervals *set, const struct interval *node)
{
	return node->parent ? &node->parent->children[node->parent->children[1] == node] :
			      &set->root;
}

static void rotate_up(struct intervals *set, struct interval *node)
{
	struct interval *parent = node->parent;
	const bool side = parent->children[1] == node;

	*link_to(set, parent) = node;
	node->parent = parent->parent;
	parent->children[side] = node->children[!side];
	if (parent->children[side])
		parent->children[side]->parent = parent;
	node->children[!side] = parent;
	parent->parent = node;
	summarise(parent);
	summarise(node);
}

void intervals_add(struct intervals *set, struct interval *interval)
{
	struct interval **link = &set->root;

	*interval = (struct interval){ .start = interval->start,
				       .end = interval->end,
				       .highest_end = interval->end };
	for (; *link; link = &(*link)->children[interval->start >= (*link)->start]) {
		interval->parent = *link;
		(*link)->highest_end = larger((*link)->highest_end, interval->end);
	}
	*link = interval;
	while (interval->parent && priority_of(interval) > priority_of(interval->parent))
		rotate_up(set, interval);
}

void intervals_remove(struct intervals *set, struct interval *interval)
{
	struct interval *const *children = interval->children, *heir;

	while (children[0] && children[1])
		rotate_up(set, children[priority_of(children[1]) > priority_of(children[0])]);
	heir = children[!children[0]];
	*link_to(set, interval) = heir;
	if (heir)
		heir->parent = interval->parent;
	for (struct interval *node = interval->parent; node; node = node->parent)
		summarise(node);
}

struct interval *intervals_first_after(const struct intervals *set, uintptr_t address)
{
	struct interval *node = set->root;

	while (node) {
		if (highest_end_of(node->children[0]) > address)
			node = node->children[0];
		else if (node->end > address)
			break;
		else
			node = node->children[1];
	}
	return node;
}
