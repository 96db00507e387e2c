// SPDX-License-Identifier: BSD-2-Clause
/*
 * The matcher's posted receives. Those that are indexed are always at the front of the list, so
 * indexing resumes from the back, and any that found no memory are searched in turn.
 */
#include "rdm/match/match.h"

struct receive_keys {
	struct node by_context, by_peer;
	struct receive *receive;
};

void matcher_init(struct matcher *matcher, struct arena *arena)
{
	list_init(&matcher->receives);
	list_init(&matcher->messages);
	matcher->arena = matcher->receive_tree.arena = matcher->message_tree.arena = arena;
}

void matcher_free(struct matcher *matcher)
{
	ASSERT(list_is_empty(&matcher->receives) && list_is_empty(&matcher->messages));
	index_clear(&matcher->receive_index);
	index_clear(&matcher->by_context);
	index_clear(&matcher->by_peer);
	for (int i = 0; i < MESSAGE_VIEWS; i++)
		index_clear(&matcher->views[i].index);
}

static bool index_receive(struct matcher *matcher, struct receive *receive)
{
	const struct pattern *pattern = &receive->pattern;
	const struct shape shape = shape_of(pattern);
	int place = TREE_SHAPE;

	for (int i = RECEIVE_SHAPES; i--;) {
		if (!matcher->shape_users[i]) {
			place = i;
		} else if (same_shape(matcher->shapes[i], shape)) {
			place = i;
			break;
		}
	}
	if (place == TREE_SHAPE) {
		receive->leaf = tag_tree_add(
			&matcher->receive_tree,
			tag_bits_of(pattern->tag, pattern->ignore, pattern->peer), receive);
		if (!receive->leaf)
			return false;
	} else {
		matcher->shapes[place] = shape;
		matcher->shape_users[place]++;
		index_add(&matcher->receive_index, &receive->node,
			  key_of_shape(shape, pattern->tag, pattern->peer));
	}
	receive->shape = (int8_t)place;
	receive->sequence = matcher->sequence++;
	receive->keys = NULL;
	return true;
}

void matcher_unindex_receive(struct matcher *matcher, struct receive *receive)
{
	if (receive->keys) {
		index_remove(&matcher->by_context, &receive->keys->by_context);
		index_remove(&matcher->by_peer, &receive->keys->by_peer);
		arena_put(matcher->arena, receive->keys);
	}
	if (receive->shape == TREE_SHAPE) {
		tag_tree_remove(&matcher->receive_tree, receive->leaf);
	} else {
		index_remove(&matcher->receive_index, &receive->node);
		matcher->shape_users[receive->shape]--;
	}
}

static struct receive *receive_at(const struct list *link)
{
	return container_of(link, struct receive, link);
}

/* Returns the first receive that is left unindexed, or the end of the list. */
static struct list *index_receives(struct matcher *matcher)
{
	struct list *link = &matcher->receives;

	while (link->previous != &matcher->receives && receive_at(link->previous)->shape < 0)
		link = link->previous;
	while (link != &matcher->receives && index_receive(matcher, receive_at(link)))
		link = link->next;
	return link;
}

struct receive *matcher_search_receives(struct matcher *matcher, const struct envelope *envelope)
{
	struct list *link = matcher->receives.next;
	struct receive *oldest = NULL;

	for (int i = 0; i < SHORT_SEARCH; i++, link = link->next) {
		if (link == &matcher->receives)
			return NULL;
		if (pattern_accepts(&receive_at(link)->pattern, envelope))
			return receive_at(link);
	}
	link = index_receives(matcher);
	if (matcher->receive_tree.root)
		oldest = tag_tree_find(&matcher->receive_tree,
				       tag_bits_of(envelope->tag, 0, envelope->peer));
	for (int i = 0; i < RECEIVE_SHAPES; i++) {
		struct receive *found;

		if (!matcher->shape_users[i])
			continue;
		found = index_get(&matcher->receive_index,
				  key_of_shape(matcher->shapes[i], envelope->tag, envelope->peer),
				  struct receive, node);
		if (found && (!oldest || found->sequence < oldest->sequence))
			oldest = found;
	}
	for (; !oldest && link != &matcher->receives; link = link->next)
		if (pattern_accepts(&receive_at(link)->pattern, envelope))
			oldest = receive_at(link);
	return oldest;
}

static struct key pointer_key(const void *pointer)
{
	return (struct key){ .a = (uintptr_t)pointer };
}

/* Returns the first receive that is left without keys, or the end of the list. */
static struct list *give_keys(struct matcher *matcher)
{
	const struct list *unindexed = index_receives(matcher);
	struct list *link = unindexed->previous->next;

	while (link->previous != &matcher->receives && !receive_at(link->previous)->keys)
		link = link->previous;
	for (; link != unindexed; link = link->next) {
		struct receive *receive = receive_at(link);
		struct receive_keys *keys = arena_get(matcher->arena, sizeof(*keys));

		if (!keys)
			break;
		keys->receive = receive;
		receive->keys = keys;
		index_add(&matcher->by_context, &keys->by_context, pointer_key(receive->context));
		index_add(&matcher->by_peer, &keys->by_peer, pointer_key(receive->pattern.peer));
	}
	return link;
}

static bool receive_has(const struct receive *receive, const void *wanted, bool is_peer)
{
	return (is_peer ? (const void *)receive->pattern.peer : receive->context) == wanted;
}

static struct receive *find_by_key(struct matcher *matcher, const void *wanted, bool is_peer)
{
	const struct key key = pointer_key(wanted);
	const struct list *link = matcher->receives.next;
	const struct receive_keys *keys;

	for (int i = 0; i < SHORT_SEARCH; i++, link = link->next) {
		if (link == &matcher->receives)
			return NULL;
		if (receive_has(receive_at(link), wanted, is_peer))
			return receive_at(link);
	}
	link = give_keys(matcher);
	keys = is_peer ? index_get(&matcher->by_peer, key, struct receive_keys, by_peer) :
			 index_get(&matcher->by_context, key, struct receive_keys, by_context);
	if (keys)
		return keys->receive;
	for (; link != &matcher->receives; link = link->next)
		if (receive_has(receive_at(link), wanted, is_peer))
			return receive_at(link);
	return NULL;
}

struct receive *matcher_find_context(struct matcher *matcher, const void *context)
{
	return find_by_key(matcher, context, false);
}

struct receive *matcher_find_directed(struct matcher *matcher, const struct peer *peer)
{
	return find_by_key(matcher, peer, true);
}
