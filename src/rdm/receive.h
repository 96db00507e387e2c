/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives: posting them, giving one to a message, and reporting it. */
#ifndef RDM_RECEIVE_H
#define RDM_RECEIVE_H

#include "fabric/transfer_ops.h"
#include "rdm/peer.h"

#define UNUSUAL_RECEIVE (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)
#define SILENT_RECEIVE FI_DISCARD /* in a receive's flags: it only swallows a message */

static inline struct matcher *matcher_for(struct rdm *rdm, uint64_t flags)
{
	return &rdm->matchers[!!(flags & FI_TAGGED)];
}

/* Under the lock. */
ssize_t receive_post_slowly(struct rdm *rdm, const struct call *call);

static ALWAYS_INLINE ssize_t receive_post(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	struct matcher *matcher = matcher_for(rdm, call->flags);
	const struct region *region = call->count == 1 ? call_region(call, 0) : NULL;
	struct peer *peer = NULL;
	ssize_t status = 0;

	lock_take(&endpoint->lock);
	if (call->peer != FI_ADDR_UNSPEC && endpoint->caps & FI_DIRECTED_RECV)
		status = peer_at(rdm, call->peer, &peer);
	if (likely(!status && call->count == 1 && !(call->flags & UNUSUAL_RECEIVE) &&
		   rdm->receives.spare && list_is_empty(&matcher->messages) &&
		   (!region || !region->accelerator))) {
		struct receive *receive = pool_get(&rdm->receives);

		receive->pattern = (struct pattern){ peer, call->tag, call->ignore };
		receive->context = call->context;
		receive->flags = call->flags;
		receive->whole = NULL;
		vector_init(&receive->buffer);
		vector_add(&receive->buffer, call->buffers->iov_base, call->buffers->iov_len,
			   call_region(call, 0));
		if (peer)
			peer->users++;
		matcher_add_receive(matcher, receive);
	} else if (!status) {
		status = receive_post_slowly(rdm, CALL_IN_MEMORY(call));
	}
	lock_drop(&endpoint->lock);
	return status;
}

struct receive *receive_take_piece(struct rdm *rdm, struct receive *whole,
				   const struct envelope *envelope);

/*
 * Takes a receive that has matched off its list. Returns NULL, and changes nothing, without memory.
 */
static ALWAYS_INLINE struct receive *receive_take(struct rdm *rdm, struct receive *receive,
						  const struct envelope *envelope)
{
	if (unlikely(receive->flags & FI_MULTI_RECV))
		return receive_take_piece(rdm, receive, envelope);
	matcher_remove_receive(matcher_for(rdm, envelope->flags), receive);
	if (receive->pattern.peer)
		receive->pattern.peer->users--;
	return receive;
}

void receive_finish_slowly(struct rdm *rdm, struct receive *receive,
			   const struct envelope *envelope, int status);

static ALWAYS_INLINE struct fi_cq_tagged_entry receive_entry(const struct receive *receive,
							     const struct envelope *envelope)
{
	return (struct fi_cq_tagged_entry){ receive->context,
					    envelope->flags | FI_RECV,
					    smaller(envelope->length, receive->buffer.length),
					    receive->buffer.count ?
						    receive->buffer.segments[0].start :
						    NULL,
					    envelope->data,
					    envelope->tag };
}

/* Reports a receive that has its data, or has failed with @status, and frees it. */
static ALWAYS_INLINE void receive_finish(struct rdm *rdm, struct receive *receive,
					 const struct envelope *envelope, int status)
{
	if (likely(!status && !receive->whole && envelope->length <= receive->buffer.length &&
		   (receive->flags & (FI_COMPLETION | SILENT_RECEIVE)) == FI_COMPLETION &&
		   rdm->base.receive.cq)) {
		const struct fi_cq_tagged_entry entry = receive_entry(receive, envelope);

		cq_write(rdm->base.receive.cq, &entry, envelope->peer->source);
		counter_note(rdm->base.counters[COUNT_RECEIVE], true);
		pool_put(&rdm->receives, receive);
		return;
	}
	receive_finish_slowly(rdm, receive, envelope, status);
}

int receive_cancel(struct endpoint *endpoint, void *context);

/* Cancels the receives that are directed at @peer, or all of them if that is NULL. */
void receives_cancel_from(struct rdm *rdm, const struct peer *peer);

/* Forgets the messages that no receive took. */
void receives_forget_messages(struct rdm *rdm);

#endif
