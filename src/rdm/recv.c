// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/recv.h"

#include "rdm/submit.h"

static void report_peek(struct rdm *rdm, const struct call *call, const struct envelope *envelope)
{
	if (rdm->base.receive.cq)
		cq_write(rdm->base.receive.cq,
			 &(struct fi_cq_tagged_entry){ .op_context = call->context,
						       .flags = envelope->flags | FI_RECV,
						       .len = envelope->length,
						       .data = envelope->data,
						       .tag = envelope->tag },
			 envelope->peer->source);
}

/* The message's sender may be waiting for its end, so it is received into no buffer. */
static void recv_discard(struct rdm *rdm, const struct call *call, struct message *message,
			 struct receive *receive)
{
	report_peek(rdm, call, &message->envelope);
	vector_init(&receive->buffer);
	receive->flags = RECEIVE_IS_SILENT;
	message->ops->deliver(message, receive);
}

static void recv_peek(struct rdm *rdm, const struct call *call, struct receive *receive)
{
	struct matcher *matcher = matcher_for(&rdm->receives, call->flags);
	struct message *message = matcher_find_message(matcher, &receive->pattern);

	if (!message)
		peek_show(&rdm->base.inspect, &receive->pattern, call->flags);
	if (message && call->flags & (FI_CLAIM | FI_DISCARD))
		matcher_remove_message(matcher, message);
	if (message && call->flags & FI_DISCARD) {
		recv_discard(rdm, call, message, receive);
		return;
	}
	pool_put(&rdm->receives.pool, receive);
	if (!message) {
		endpoint_fail(&rdm->base,
			      &(struct fi_cq_tagged_entry){
				      .op_context = call->context,
				      .flags = FI_RECV | (call->flags & (FI_MSG | FI_TAGGED)),
				      .tag = call->tag },
			      &(struct failure){ .status = STATUS_NO_MESSAGE,
						 .source = FI_ADDR_NOTAVAIL });
		return;
	}
	if (call->flags & FI_CLAIM) {
		receives_claim(&rdm->receives, message);
		((struct fi_context *)call->context)->internal[0] = message;
	}
	report_peek(rdm, call, &message->envelope);
}

/* The context is the application's memory, so the pointer in it is looked for and not trusted. */
static int recv_claimed(struct rdm *rdm, const struct call *call, struct receive *receive)
{
	const void *claimed = ((const struct fi_context *)call->context)->internal[0];
	struct message *message = receives_find_claim(&rdm->receives, claimed);

	if (!message) {
		pool_put(&rdm->receives.pool, receive);
		return log_error(FI_EINVAL, "that context has not claimed a message");
	}
	receives_unclaim(&rdm->receives, message);
	if (call->flags & FI_DISCARD)
		recv_discard(rdm, call, message, receive);
	else
		message->ops->deliver(message, receive);
	return 0;
}

/* Posts a receive, and gives it the unexpected messages that it has room for. */
static void recv_post_and_match(struct rdm *rdm, struct receive *receive)
{
	struct matcher *matcher = matcher_for(&rdm->receives, receive->flags);
	bool is_posted = true;

	receive->references = 1;
	receive_post(matcher, receive);
	while (is_posted) {
		struct message *message = matcher_find_message(matcher, &receive->pattern);
		struct receive *taken =
			message && transfers_reserve(&rdm->transfers) ?
				receive_take(&rdm->receives, receive, &message->envelope) :
				NULL;

		/* Left posted, the receive would let later messages pass this one. */
		if (message && !taken)
			receive_cancel(&rdm->receives, receive, STATUS_NO_MEMORY);
		if (!taken)
			return;
		is_posted = taken != receive && !multi_receive_is_full(&rdm->receives, receive);
		matcher_remove_message(matcher, message);
		message->ops->deliver(message, taken);
	}
}

static int recv_check_call(const struct call *call)
{
	if (call->count > (call->flags & FI_MULTI_RECV ? 1 : VECTOR_LIMIT))
		return log_error(FI_EINVAL,
				 "a receive has %d buffers at most, and a multi-receive one",
				 VECTOR_LIMIT);
	if (call->flags & FI_MULTI_RECV && call->flags & (FI_PEEK | FI_CLAIM))
		return log_error(FI_EINVAL, "a peek or a claim cannot have FI_MULTI_RECV");
	if ((call->flags & FI_CLAIM && !call->context) ||
	    (call->flags & FI_DISCARD && !(call->flags & (FI_PEEK | FI_CLAIM))))
		return log_error(
			FI_EINVAL,
			"FI_CLAIM needs a context, and FI_DISCARD needs FI_PEEK or FI_CLAIM");
	return 0;
}

int recv_submit(struct rdm *rdm, const struct call *call)
{
	struct receive *receive;
	int error = recv_check_call(call);

	if (error)
		return error;
	if (rdm->base.enabled)
		peers_sync_if_needed(&rdm->peers, rdm->base.av);
	io_expect_traffic(&rdm->io);
	receive = transfers_reserve(&rdm->transfers) ? pool_get(&rdm->receives.pool) : NULL;
	if (!receive)
		return -FI_EAGAIN;
	receive->pattern = (struct pattern){ .tag = call->tag, .ignore = call->ignore };
	receive->context = call->context;
	receive->flags = call->flags & ~(FI_PEEK | FI_CLAIM | FI_DISCARD);
	vector_init(&receive->buffer);
	if (call->peer != FI_ADDR_UNSPEC && rdm->base.caps & FI_DIRECTED_RECV)
		error = peers_get_by_index(&rdm->peers, call->peer, &receive->pattern.peer);
	if (!error && !(call->flags & (FI_PEEK | FI_DISCARD)))
		error = vector_of_call(&rdm->base, call, &receive->buffer);
	if (error)
		pool_put(&rdm->receives.pool, receive);
	else if (call->flags & FI_PEEK)
		recv_peek(rdm, call, receive);
	else if (call->flags & FI_CLAIM)
		error = recv_claimed(rdm, call, receive);
	else
		recv_post_and_match(rdm, receive);
	io_flush(&rdm->io);
	return error;
}
