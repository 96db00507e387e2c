/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tag matching. The matcher knows a message's envelope, and nothing of how the message travels.
 *
 * Posted receives and unexpected messages are lists in order of arrival, and a match is usually
 * near the front. Only a search that gets further indexes its list: in hash tables for a few shapes
 * of pattern, and in a tree for all others.
 */
#ifndef RDM_MATCH_MATCH_H
#define RDM_MATCH_MATCH_H

#include "base/index.h"
#include "base/inspect.h"
#include "mem/vector.h"
#include "rdm/match/tag_tree.h"

#define SHORT_SEARCH 8
#define RECEIVE_SHAPES 4
#define TREE_SHAPE RECEIVE_SHAPES
#define MESSAGE_VIEWS 4
#define TREE_VIEW MESSAGE_VIEWS

struct peer;
struct receive_keys;

struct envelope {
	struct peer *peer;
	uint64_t tag, data, length;
	uint64_t flags; /* FI_MSG or FI_TAGGED, and FI_REMOTE_CQ_DATA */
};

/* Copies an envelope for a call that is not inline, so that the original can stay in registers. */
#define ENVELOPE_IN_MEMORY(of)                             \
	(&(const struct envelope){ .peer = (of)->peer,     \
				   .tag = (of)->tag,       \
				   .data = (of)->data,     \
				   .length = (of)->length, \
				   .flags = (of)->flags })

/* What a receive accepts. An untagged receive has zeros for its tag and its mask. */
struct pattern {
	struct peer *peer; /* or NULL for any */
	uint64_t tag, ignore;
};

/* Patterns of one shape differ only in values that can be hashed. */
struct shape {
	uint64_t ignore;
	bool directed;
};

struct receive {
	struct list link;
	struct pattern pattern;
	int8_t shape; /* an index into the matcher's shapes, TREE_SHAPE, or -1 while not indexed */

	/* These are set while the receive is indexed. */
	uint64_t sequence;
	union {
		struct node node;
		struct tag_node *leaf;
	};
	struct receive_keys *keys; /* or NULL until a cancellation has had to search */

	void *context;
	uint64_t flags;
	struct receive *parent;	 /* the multi-receive that it was cut from; NULL in a spare */
	unsigned int references; /* to a multi-receive, from its parts and from the matcher */
	struct inspect_slot slot;
	struct vector buffer;
};

struct message;

/* An unexpected message has come either through the NIC or through shm. */
struct message_ops {
	/* Takes over both the message and the receive. */
	void (*deliver)(struct message *message, struct receive *receive);
	void (*free)(struct message *message);
};

/* An unexpected message. */
struct message {
	struct list link;
	struct envelope envelope;
	const struct message_ops *ops;
	struct inspect_slot slot;
	union {
		void *indexed[TREE_VIEW + 1]; /* its node in each view and in the tree, or NULL */
		struct node by_claim;	      /* once FI_CLAIM has taken it from the matcher */
	};
};

/* A view indexes the unexpected messages for the patterns of one shape. */
struct view {
	struct shape shape;
	struct index index;
	uint64_t last_used; /* the matcher's count of searches */
};

struct matcher {
	struct list receives, messages;
	struct arena *arena;

	struct index receive_index, by_context, by_peer;
	struct tag_tree receive_tree;
	uint64_t sequence;
	struct shape shapes[RECEIVE_SHAPES];
	size_t shape_users[RECEIVE_SHAPES];

	struct view views[MESSAGE_VIEWS];
	struct tag_tree message_tree;
	size_t message_count;
	uint64_t searches;
};

void matcher_init(struct matcher *matcher, struct arena *arena);

/* The matcher must be empty. */
void matcher_free(struct matcher *matcher);

static inline struct shape shape_of(const struct pattern *pattern)
{
	return (struct shape){ .ignore = pattern->ignore, .directed = pattern->peer };
}

static inline bool same_shape(struct shape a, struct shape b)
{
	return a.ignore == b.ignore && a.directed == b.directed;
}

static inline struct key key_of_shape(struct shape shape, uint64_t tag, const struct peer *peer)
{
	return (struct key){ tag & ~shape.ignore, shape.ignore,
			     shape.directed ? (uintptr_t)peer : 0 };
}

static inline bool pattern_accepts(const struct pattern *pattern, const struct envelope *envelope)
{
	return !((pattern->tag ^ envelope->tag) & ~pattern->ignore) &&
	       (!pattern->peer || pattern->peer == envelope->peer);
}

static inline void matcher_add_receive(struct matcher *matcher, struct receive *receive)
{
	receive->shape = -1;
	list_append(&matcher->receives, &receive->link);
}

void matcher_unindex_receive(struct matcher *matcher, struct receive *receive);

static inline void matcher_remove_receive(struct matcher *matcher, struct receive *receive)
{
	list_unlink(&receive->link);
	if (unlikely(receive->shape >= 0))
		matcher_unindex_receive(matcher, receive);
}

struct receive *matcher_search_receives(struct matcher *matcher, const struct envelope *envelope);

/* Returns the oldest receive that accepts @envelope, or NULL. */
static inline struct receive *matcher_find_receive(struct matcher *matcher,
						   const struct envelope *envelope)
{
	struct receive *oldest = list_first(&matcher->receives, struct receive, link);

	if (list_is_empty(&matcher->receives))
		return NULL;
	return likely(pattern_accepts(&oldest->pattern, envelope)) ?
		       oldest :
		       matcher_search_receives(matcher, ENVELOPE_IN_MEMORY(envelope));
}

/* These return the oldest receive that has @context or is directed at @peer, or NULL. */
struct receive *matcher_find_context(struct matcher *matcher, const void *context);
struct receive *matcher_find_directed(struct matcher *matcher, const struct peer *peer);

void matcher_add_message(struct matcher *matcher, struct message *message);
void matcher_remove_message(struct matcher *matcher, struct message *message);

/* This must be called before the envelope of an unexpected message changes. */
void matcher_drop_views(struct matcher *matcher);

/* Returns the oldest message that @pattern accepts, or NULL. */
struct message *matcher_find_message(struct matcher *matcher, const struct pattern *pattern);

#endif
