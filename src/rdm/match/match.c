// SPDX-License-Identifier: BSD-2-Clause
/* The indexed entries are always at the front of their list, so indexing resumes from the back. */
#include "rdm/match/match.h"

#define SHORT_SEARCH 8

void matcher_init(struct matcher *matcher)
{
	list_init(&matcher->receives);
	list_init(&matcher->messages);
}

void matcher_free(struct matcher *matcher)
{
	index_clear(&matcher->receive_index);
	for (int i = 0; i < MESSAGE_VIEWS; i++)
		index_clear(&matcher->views[i].index);
}

static struct shape shape_of(const struct pattern *pattern)
{
	return (struct shape){ .ignore = pattern->ignore, .directed = pattern->peer };
}

static bool same_shape(struct shape a, struct shape b)
{
	return a.ignore == b.ignore && a.directed == b.directed;
}

static struct key key_of(struct shape shape, uint64_t tag, const struct peer *peer)
{
	return (struct key){ tag & ~shape.ignore, shape.ignore,
			     shape.directed ? (uintptr_t)peer : 0 };
}

static bool index_receive(struct matcher *matcher, struct receive *receive)
{
	const struct shape shape = shape_of(&receive->pattern);
	int place = -1;

	for (int i = RECEIVE_SHAPES; i--;) {
		if (!matcher->shape_users[i]) {
			place = i;
		} else if (same_shape(matcher->shapes[i], shape)) {
			place = i;
			break;
		}
	}
	if (place < 0)
		return false;
	matcher->shapes[place] = shape;
	matcher->shape_users[place]++;
	receive->shape = (int8_t)place;
	receive->sequence = matcher->sequence++;
	index_add(&matcher->receive_index, &receive->node,
		  key_of(shape, receive->pattern.tag, receive->pattern.peer));
	return true;
}

void matcher_unindex_receive(struct matcher *matcher, struct receive *receive)
{
	index_remove(&matcher->receive_index, &receive->node);
	matcher->shape_users[receive->shape]--;
}

static struct receive *receive_at(const struct list *link)
{
	return container_of(link, struct receive, link);
}

/* Returns the first receive that too many shapes have left unindexed, or the end of the list. */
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
	for (int i = 0; i < RECEIVE_SHAPES; i++) {
		struct receive *found;

		if (!matcher->shape_users[i])
			continue;
		found = index_get(&matcher->receive_index,
				  key_of(matcher->shapes[i], envelope->tag, envelope->peer),
				  struct receive, node);
		if (found && (!oldest || found->sequence < oldest->sequence))
			oldest = found;
	}
	for (; !oldest && link != &matcher->receives; link = link->next)
		if (pattern_accepts(&receive_at(link)->pattern, envelope))
			oldest = receive_at(link);
	return oldest;
}

void matcher_add_message(struct matcher *matcher, struct message *message)
{
	message->indexed = 0;
	list_append(&matcher->messages, &message->link);
}

void matcher_remove_message(struct matcher *matcher, struct message *message)
{
	list_unlink(&message->link);
	for (int view = 0; message->indexed >> view; view++)
		if (message->indexed >> view & 1)
			index_remove(&matcher->views[view].index, &message->nodes[view]);
}

static struct message *message_at(const struct list *link)
{
	return container_of(link, struct message, link);
}

static void drop_view(struct matcher *matcher, int view)
{
	if (!matcher->views[view].last_used)
		return;
	list_for_each(message, &matcher->messages, struct message, link)
		message->indexed &= ~(1U << view);
	index_clear(&matcher->views[view].index);
	matcher->views[view].last_used = 0;
}

void matcher_drop_views(struct matcher *matcher)
{
	for (int view = 0; view < MESSAGE_VIEWS; view++)
		drop_view(matcher, view);
}

/* If no view has @shape, the least recently used view is emptied and takes it. */
static int view_for(struct matcher *matcher, struct shape shape)
{
	int stalest = 0;

	for (int view = 0; view < MESSAGE_VIEWS; view++) {
		if (matcher->views[view].last_used && same_shape(matcher->views[view].shape, shape))
			return view;
		if (matcher->views[view].last_used < matcher->views[stalest].last_used)
			stalest = view;
	}
	drop_view(matcher, stalest);
	matcher->views[stalest].shape = shape;
	return stalest;
}

static struct message *search_messages(struct matcher *matcher, const struct pattern *pattern)
{
	const struct shape shape = shape_of(pattern);
	const int view = view_for(matcher, shape);
	struct index *index = &matcher->views[view].index;
	struct list *link = &matcher->messages;
	struct node *found;

	matcher->views[view].last_used = ++matcher->sequence;
	while (link->previous != &matcher->messages &&
	       !(message_at(link->previous)->indexed >> view & 1))
		link = link->previous;
	for (; link != &matcher->messages; link = link->next) {
		struct message *message = message_at(link);

		message->indexed |= 1U << view;
		index_add(index, &message->nodes[view],
			  key_of(shape, message->envelope.tag, message->envelope.peer));
	}
	found = index_find(index, key_of(shape, pattern->tag, pattern->peer));
	return found ? container_of(found - view, struct message, nodes[0]) : NULL;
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
