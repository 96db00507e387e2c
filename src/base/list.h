/* SPDX-License-Identifier: BSD-2-Clause */
/* A circular, doubly linked list of embedded links. A link on no list points to itself. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/base.h"

struct list {
	struct list *next, *previous;
};

static inline void list_init(struct list *list)
{
	list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *list, struct list *link)
{
	struct list *last = list->previous;

	link->next = list;
	link->previous = last;
	last->next = link;
	list->previous = link;
}

/* Takes @link off its list and leaves it dangling, to be freed or appended elsewhere. */
static inline void list_unlink(const struct list *link)
{
	struct list *next = link->next, *previous = link->previous;

	ASSERT(next->previous == link && previous->next == link);
	previous->next = next;
	next->previous = previous;
}

static inline void list_remove(struct list *link)
{
	list_unlink(link);
	list_init(link);
}

/* Moves everything in @from to the end of @to. */
static inline void list_move_all(struct list *to, struct list *from)
{
	if (list_is_empty(from))
		return;
	from->next->previous = to->previous;
	from->previous->next = to;
	to->previous->next = from->next;
	to->previous = from->previous;
	list_init(from);
}

/* Makes @link the first of its list, and keeps the cyclic order. */
static inline void list_rotate_to(struct list *list, struct list *link)
{
	list_unlink(list);
	list_append(link, list);
}

#define list_first(list, type, member) container_of((list)->next, type, member)

/* The loop's body may remove the current item, but no other. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define list_for_each(item, list, type, member)                                                  \
	for (type *item = list_first(list, type, member), *item##_next;                          \
	     &item->member != (list) && (item##_next = list_first(&item->member, type, member)); \
	     item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

#endif
