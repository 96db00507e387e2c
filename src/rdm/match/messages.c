// SPDX-License-Identifier: BSD-2-Clause
/*
 * The matcher's unexpected messages. Those that a view or the tree has are always at the front of
 * the list, so indexing resumes from the back, and any that found no memory are searched in turn.
 */
#include "rdm/match/match.h"

struct view_node {
	struct node node;
	struct message *message;
};

static struct message *message_at(const struct list *link)
{
	return container_of(link, struct message, link);
}

void matcher_add_message(struct matcher *matcher, struct message *message)
{
	memset(message->indexed, 0, sizeof(message->indexed));
	list_append(&matcher->messages, &message->link);
	matcher->message_count++;
}

static void unindex_message(struct matcher *matcher, struct message *message, int view)
{
	if (view == TREE_VIEW) {
		tag_tree_remove(&matcher->message_tree, message->indexed[view]);
	} else {
		struct view_node *node = message->indexed[view];

		index_remove(&matcher->views[view].index, &node->node);
		arena_put(matcher->arena, node);
	}
	message->indexed[view] = NULL;
}

void matcher_remove_message(struct matcher *matcher, struct message *message)
{
	list_unlink(&message->link);
	matcher->message_count--;
	for (int view = 0; view <= TREE_VIEW; view++)
		if (message->indexed[view])
			unindex_message(matcher, message, view);
}

static void drop_view(struct matcher *matcher, int view)
{
	list_for_each(message, &matcher->messages, struct message, link) {
		if (!message->indexed[view])
			break;
		unindex_message(matcher, message, view);
	}
}

void matcher_drop_views(struct matcher *matcher)
{
	for (int view = 0; view <= TREE_VIEW; view++)
		drop_view(matcher, view);
}

/*
 * Returns the view that has @shape, or else the tree. A view changes its shape only when it has
 * been unused for as many searches as there are messages, which pays for indexing them again.
 */
static int view_for(struct matcher *matcher, struct shape shape)
{
	struct view *stalest = matcher->views;

	matcher->searches++;
	for (struct view *view = matcher->views; view != matcher->views + MESSAGE_VIEWS; view++) {
		if (view->last_used && same_shape(view->shape, shape)) {
			view->last_used = matcher->searches;
			return (int)(view - matcher->views);
		}
		if (view->last_used < stalest->last_used)
			stalest = view;
	}
	if (stalest->index.keys && matcher->searches - stalest->last_used < matcher->message_count)
		return TREE_VIEW;
	drop_view(matcher, (int)(stalest - matcher->views));
	stalest->shape = shape;
	stalest->last_used = matcher->searches;
	return (int)(stalest - matcher->views);
}

static void *index_message(struct matcher *matcher, struct message *message, int view)
{
	const struct envelope *envelope = &message->envelope;
	struct view_node *node;

	if (view == TREE_VIEW)
		return tag_tree_add(&matcher->message_tree,
				    tag_bits_of(envelope->tag, 0, envelope->peer), message);
	node = arena_get(matcher->arena, sizeof(*node));
	if (!node)
		return NULL;
	node->message = message;
	index_add(&matcher->views[view].index, &node->node,
		  key_of_shape(matcher->views[view].shape, envelope->tag, envelope->peer));
	return node;
}

/* Returns the first message that @view lacks for want of memory, or the end of the list. */
static struct list *index_messages(struct matcher *matcher, int view)
{
	struct list *link = &matcher->messages;

	while (link->previous != &matcher->messages && !message_at(link->previous)->indexed[view])
		link = link->previous;
	for (; link != &matcher->messages; link = link->next) {
		message_at(link)->indexed[view] = index_message(matcher, message_at(link), view);
		if (!message_at(link)->indexed[view])
			break;
	}
	return link;
}

static struct message *search_messages(struct matcher *matcher, const struct pattern *pattern)
{
	const struct shape shape = shape_of(pattern);
	const int view = view_for(matcher, shape);
	const struct list *link = index_messages(matcher, view);
	struct message *found;

	if (view == TREE_VIEW) {
		found = tag_tree_find(&matcher->message_tree,
				      tag_bits_of(pattern->tag, pattern->ignore, pattern->peer));
	} else {
		const struct view_node *node = index_get(
			&matcher->views[view].index,
			key_of_shape(shape, pattern->tag, pattern->peer), struct view_node, node);

		found = node ? node->message : NULL;
	}
	for (; !found && link != &matcher->messages; link = link->next)
		if (pattern_accepts(pattern, &message_at(link)->envelope))
			found = message_at(link);
	return found;
}

struct message *matcher_find_message(struct matcher *matcher, const struct pattern *pattern)
{
	const struct list *link = matcher->messages.next;

	for (int i = 0; i < SHORT_SEARCH; i++, link = link->next) {
		if (link == &matcher->messages)
			return NULL;
		if (pattern_accepts(pattern, &message_at(link)->envelope))
			return message_at(link);
	}
	return search_messages(matcher, pattern);
}
