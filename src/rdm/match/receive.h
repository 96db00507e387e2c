/* SPDX-License-Identifier: BSD-2-Clause */
/* Posted receives: taking one for a message, completing it, and cancelling it. */
#ifndef RDM_MATCH_RECEIVE_H
#define RDM_MATCH_RECEIVE_H

#include "rdm/match/show.h"
#include "rdm/peer/peer.h"

/* In a receive's flags, this says that the receive only discards a message, and is not reported. */
#define RECEIVE_IS_SILENT FI_DISCARD

struct receives {
	struct matcher matchers[2]; /* untagged and tagged */
	struct list claimed;	    /* unexpected messages that FI_CLAIM has set aside */
	struct index claims;	    /* the same, by their addresses */
	struct pool pool;
	struct endpoint *endpoint;
};

void receives_init(struct receives *receives, struct endpoint *endpoint, struct arena *arena);

/* Frees the messages that no receive took. No receive may still be posted. */
void receives_drop_messages(struct receives *receives);

void receives_free(struct receives *receives);

static inline struct matcher *matcher_for(struct receives *receives, uint64_t flags)
{
	return &receives->matchers[!!(flags & FI_TAGGED)];
}

static inline bool receives_are_posted(const struct receives *receives)
{
	return !list_is_empty(&receives->matchers[0].receives) ||
	       !list_is_empty(&receives->matchers[1].receives);
}

static ALWAYS_INLINE void receive_post(struct matcher *matcher, struct receive *receive)
{
	receive_show(receive);
	if (receive->pattern.peer)
		peer_get(receive->pattern.peer);
	matcher_add_receive(matcher, receive);
}

static ALWAYS_INLINE void receive_unpost(struct matcher *matcher, struct receive *receive)
{
	receive_hide(receive);
	matcher_remove_receive(matcher, receive);
	if (receive->pattern.peer)
		peer_put(receive->pattern.peer);
}

/*
 * Takes a receive that has matched @envelope out of the matcher. From a multi-receive it cuts a
 * part instead. Returns NULL, having changed nothing, if there is no memory for that part.
 */
struct receive *receive_take(struct receives *receives, struct receive *receive,
			     const struct envelope *envelope);

/* Sets aside a message that has left its matcher. */
void receives_claim(struct receives *receives, struct message *message);

/* Returns the claimed message that is at @address, or NULL if there is none. */
struct message *receives_find_claim(const struct receives *receives, const void *address);

void receives_unclaim(struct receives *receives, struct message *message);

bool multi_receive_is_full(const struct receives *receives, const struct receive *receive);

/* Reports a receive that has its data, or has failed with @status, and frees it. */
void receive_complete(struct receives *receives, struct receive *receive,
		      const struct envelope *envelope, enum status status);

void receive_cancel(struct receives *receives, struct receive *receive, enum status status);

/* Cancels the posted receive that has @context, if there is one. */
void receives_cancel_context(struct receives *receives, const void *context);

/* Cancels the receives that are directed at @peer, or all receives if that is NULL. */
void receives_cancel_from(struct receives *receives, const struct peer *peer);

#endif
