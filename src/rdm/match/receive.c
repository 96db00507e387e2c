// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/match/receive.h"

#include "rdm/io/txq.h"
#include "rdm/xfer/transfer.h"

static void take_off_list(struct rdm *rdm, struct receive *receive)
{
	receive_unlist(matcher_for(rdm, receive->flags), receive);
}

static bool is_used_up(const struct rdm *rdm, const struct receive *whole)
{
	return !whole->buffer.length || whole->buffer.length < rdm->base.options.min_multi_receive;
}

struct receive *receive_take_piece(struct rdm *rdm, struct receive *whole,
				   const struct envelope *envelope)
{
	struct receive *piece = pool_get(&rdm->receives);
	struct segment *rest = whole->buffer.segments;
	const size_t length = smaller(envelope->length, whole->buffer.length);

	if (!piece)
		return NULL;
	*piece = *whole;
	piece->whole = whole;
	piece->buffer.length = piece->buffer.segments[0].length = length;
	whole->holders++;
	whole->buffer.length -= length;
	if (length) {
		rest->start += length;
		rest->length -= length;
	}
	if (is_used_up(rdm, whole)) {
		take_off_list(rdm, whole);
		whole->holders--;
	}
	return piece;
}

void receive_finish_slowly(struct rdm *rdm, struct receive *receive,
			   const struct envelope *envelope, int status)
{
	struct fi_cq_tagged_entry entry = receive_entry(receive, envelope);
	const size_t excess = envelope->length - entry.len;

	/* The buffer is the application's again when the last of its pieces has finished. */
	if (receive->whole && !--receive->whole->holders) {
		entry.flags |= FI_MULTI_RECV;
		pool_put(&rdm->receives, receive->whole);
	}
	if (receive->flags & SILENT_RECEIVE) {
		pool_put(&rdm->receives, receive);
		return;
	}
	if (status || excess) {
		endpoint_fail(&rdm->base, &entry,
			      &(struct failure){ status ? status : STATUS_TRUNCATED, excess,
						 envelope->peer->source,
						 &envelope->peer->address });
	} else {
		if ((receive->flags & FI_COMPLETION ||
		     entry.flags & (FI_MULTI_RECV | FI_REMOTE_CQ_DATA)) &&
		    rdm->base.receive.cq)
			cq_write(rdm->base.receive.cq, &entry, envelope->peer->source);
		counter_note(rdm->base.counters[COUNT_RECEIVE], true);
	}
	pool_put(&rdm->receives, receive);
}

static void cancel(struct rdm *rdm, struct receive *receive, int status)
{
	const bool released = !(receive->flags & FI_MULTI_RECV) || !--receive->holders;

	take_off_list(rdm, receive);
	endpoint_fail(
		&rdm->base,
		&(struct fi_cq_tagged_entry){
			.op_context = receive->context,
			.flags = FI_RECV | (receive->flags &
					    (FI_MSG | FI_TAGGED | (released ? FI_MULTI_RECV : 0))),
			.tag = receive->pattern.tag },
		&(struct failure){ .status = status, .source = FI_ADDR_NOTAVAIL });
	if (released)
		pool_put(&rdm->receives, receive);
}

int receive_cancel(struct endpoint *endpoint, void *context)
{
	struct rdm *rdm = rdm_of(endpoint);

	for (size_t i = 0; i < ARRAY_SIZE(rdm->matchers); i++) {
		list_for_each(receive, &rdm->matchers[i].receives, struct receive, link) {
			if (receive->context == context) {
				cancel(rdm, receive, STATUS_CANCELLED);
				return 0;
			}
		}
	}
	/* It has matched, or is not a receive: either way it completes as usual. */
	return 0;
}

void receives_cancel_from(struct rdm *rdm, const struct peer *peer)
{
	for (size_t i = 0; i < ARRAY_SIZE(rdm->matchers) && (!peer || peer->users); i++)
		list_for_each(receive, &rdm->matchers[i].receives, struct receive, link)
			if (!peer || receive->pattern.peer == peer)
				cancel(rdm, receive, STATUS_ADDRESS_REMOVED);
}

void receives_forget_messages(struct rdm *rdm)
{
	for (size_t i = 0; i < ARRAY_SIZE(rdm->matchers); i++) {
		list_move_all(&rdm->claimed, &rdm->matchers[i].messages);
		matcher_free(&rdm->matchers[i]);
	}
	list_for_each(message, &rdm->claimed, struct message, link)
		message->kind->forget(message);
}

static void report_peek(struct rdm *rdm, const struct call *call, const struct envelope *envelope)
{
	if (rdm->base.receive.cq)
		cq_write(rdm->base.receive.cq,
			 &(struct fi_cq_tagged_entry){ call->context, envelope->flags | FI_RECV,
						       envelope->length, NULL, envelope->data,
						       envelope->tag },
			 envelope->peer->source);
}

static void discard(struct rdm *rdm, const struct call *call, struct message *message,
		    struct receive *receive)
{
	report_peek(rdm, call, &message->envelope);
	vector_init(&receive->buffer);
	receive->flags = SILENT_RECEIVE;
	message->kind->deliver(message, receive);
}

static void peek(struct rdm *rdm, const struct call *call, struct receive *receive)
{
	struct matcher *matcher = matcher_for(rdm, call->flags);
	struct message *message = matcher_find_message(matcher, &receive->pattern);

	if (message && call->flags & (FI_CLAIM | FI_DISCARD))
		matcher_remove_message(matcher, message);
	if (message && call->flags & FI_DISCARD) {
		discard(rdm, call, message, receive);
		return;
	}
	pool_put(&rdm->receives, receive);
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
		list_append(&rdm->claimed, &message->link);
		((struct fi_context *)call->context)->internal[0] = message;
	}
	report_peek(rdm, call, &message->envelope);
}

/* The context is the application's memory, so what it holds is looked for and not trusted. */
static int take_claimed(struct rdm *rdm, const struct call *call, struct receive *receive)
{
	const void *claimed = ((const struct fi_context *)call->context)->internal[0];

	list_for_each(message, &rdm->claimed, struct message, link) {
		if (message != claimed)
			continue;
		list_unlink(&message->link);
		if (call->flags & FI_DISCARD)
			discard(rdm, call, message, receive);
		else
			message->kind->deliver(message, receive);
		return 0;
	}
	pool_put(&rdm->receives, receive);
	return log_error(FI_EINVAL, "that context has not claimed a message");
}

static void post(struct rdm *rdm, struct receive *receive)
{
	struct matcher *matcher = matcher_for(rdm, receive->flags);
	bool on_list = true;

	receive->holders = 1;
	if (receive->pattern.peer)
		receive->pattern.peer->users++;
	matcher_add_receive(matcher, receive);
	while (on_list) {
		struct message *message = matcher_find_message(matcher, &receive->pattern);
		struct receive *taken = message && transfer_reserve(rdm) ?
						receive_take(rdm, receive, &message->envelope) :
						NULL;

		if (!taken)
			return;
		on_list = taken != receive && !is_used_up(rdm, receive);
		matcher_remove_message(matcher, message);
		message->kind->deliver(message, taken);
	}
}

static int check(const struct call *call)
{
	if (call->count > (call->flags & FI_MULTI_RECV ? 1 : VECTOR_LIMIT))
		return log_error(FI_EINVAL,
				 "a receive has %d buffers at most, and a multi-receive one",
				 VECTOR_LIMIT);
	if (call->flags & FI_MULTI_RECV && call->flags & (FI_TAGGED | FI_PEEK | FI_CLAIM))
		return log_error(FI_EINVAL,
				 "only a plain, untagged receive can have FI_MULTI_RECV");
	if ((call->flags & FI_CLAIM && !call->context) ||
	    (call->flags & FI_DISCARD && !(call->flags & (FI_PEEK | FI_CLAIM))))
		return log_error(
			FI_EINVAL,
			"FI_CLAIM needs a context, and FI_DISCARD needs FI_PEEK or FI_CLAIM");
	return 0;
}

ssize_t receive_post_slowly(struct rdm *rdm, const struct call *call)
{
	const bool has_buffers = !(call->flags & (FI_PEEK | FI_DISCARD));
	struct receive *receive;
	int status = check(call);

	if (status)
		return status;
	/* A program may peek in a loop, and read its queue only for the answer. */
	if (call->flags & FI_PEEK && rdm->base.enabled)
		rdm_progress(&rdm->base);
	else if (rdm->base.enabled && !peers_are_current(rdm))
		peers_catch_up(rdm);
	receive = transfer_reserve(rdm) ? pool_get(&rdm->receives) : NULL;
	if (!receive)
		return -FI_EAGAIN;
	receive->pattern = (struct pattern){ NULL, call->tag, call->ignore };
	receive->context = call->context;
	receive->flags = call->flags & ~(FI_PEEK | FI_CLAIM | FI_DISCARD);
	receive->whole = NULL;
	vector_init(&receive->buffer);
	if (call->peer != FI_ADDR_UNSPEC && rdm->base.caps & FI_DIRECTED_RECV)
		status = peer_at(rdm, call->peer, &receive->pattern.peer);
	if (!status && has_buffers)
		status = vector_of_call(rdm, call, &receive->buffer);
	if (status)
		pool_put(&rdm->receives, receive);
	else if (call->flags & FI_PEEK)
		peek(rdm, call, receive);
	else if (call->flags & FI_CLAIM)
		status = take_claimed(rdm, call, receive);
	else
		post(rdm, receive);
	outbox_flush(rdm);
	return status;
}
