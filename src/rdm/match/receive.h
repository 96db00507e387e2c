/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives: posting them, giving one to a message, and reporting it. */
#ifndef RDM_RECEIVE_H
#define RDM_RECEIVE_H

#include "fabric/transfer_ops.h"
#include "rdm/peer/table.h"

#define UNUSUAL_RECEIVE (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)
#define SILENT_RECEIVE FI_DISCARD /* in a receive's flags: it only swallows a message */

static inline struct matcher *matcher_for(struct rdm *rdm, uint64_t flags)
{
	return &rdm->matchers[!!(flags & FI_TAGGED)];
}

/* Under the lock. */
ssize_t receive_post_slowly(struct rdm *rdm, const struct call *call);

/* Under the lock. The usual receive is one buffer of host memory, and no message waits. */
static ALWAYS_INLINE bool receive_post_fast(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	struct matcher *matcher = matcher_for(rdm, call->flags);
	struct region *region = call->count == 1 ? call_region(call, 0) : NULL;
	struct peer *peer = NULL;
	struct receive *receive;

	if (call->count != 1 || call->flags & UNUSUAL_RECEIVE || !rdm->receives.spare ||
	    !list_is_empty(&matcher->messages) || (region && region->accelerator))
		return false;
	if (call->peer != FI_ADDR_UNSPEC && endpoint->caps & FI_DIRECTED_RECV) {
		peer = peer_known_at(rdm, call->peer);
		if (!peer)
			return false;
	}
	receive = pool_take(&rdm->receives);
	receive->pattern = (struct pattern){ peer, call->tag, call->ignore };
	receive->context = call->context;
	receive->flags = call->flags;
	receive->whole = NULL;
	vector_init_on_host(&receive->buffer, call->buffers->iov_base, call->buffers->iov_len,
			    region);
	if (peer)
		peer->users++;
	matcher_add_receive(matcher, receive);
	return true;
}

static ALWAYS_INLINE ssize_t receive_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t status = 0;

	endpoint_lock_to_post(endpoint);
	if (!receive_post_fast(endpoint, call))
		status = receive_post_slowly(rdm_of(endpoint), CALL_IN_MEMORY(call));
	lock_drop(&endpoint->lock);
	return status;
}

struct receive *receive_take_piece(struct rdm *rdm, struct receive *whole,
				   const struct envelope *envelope);

static ALWAYS_INLINE void receive_unlist(struct matcher *matcher, struct receive *receive)
{
	matcher_remove_receive(matcher, receive);
	if (receive->pattern.peer)
		receive->pattern.peer->users--;
}

/*
 * Takes a receive that has matched off its list. Returns NULL, and changes nothing, without memory.
 */
static ALWAYS_INLINE struct receive *receive_take(struct rdm *rdm, struct receive *receive,
						  const struct envelope *envelope)
{
	if (unlikely(receive->flags & FI_MULTI_RECV))
		return receive_take_piece(rdm, receive, envelope);
	receive_unlist(matcher_for(rdm, envelope->flags), receive);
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
		endpoint_count(&rdm->base, FI_RECV);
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
