// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/match/receive.h"

#define MAX_SPARE_RECEIVES 4096

static void receive_on_allocate(struct pool *pool, void *object)
{
	struct receive *receive = object;

	receive->parent = NULL;
	receive_get_entry(&container_of(pool, struct receives, pool)->endpoint->inspect, receive);
}

static void receive_on_free(struct pool *pool, void *receive)
{
	receive_put_entry(&container_of(pool, struct receives, pool)->endpoint->inspect, receive);
}

void receives_init(struct receives *receives, struct endpoint *endpoint, struct arena *arena)
{
	receives->endpoint = endpoint;
	for (size_t i = 0; i < ARRAY_SIZE(receives->matchers); i++)
		matcher_init(&receives->matchers[i], arena);
	list_init(&receives->claimed);
	pool_init(&receives->pool, sizeof(struct receive), MAX_SPARE_RECEIVES);
	receives->pool.on_allocate = receive_on_allocate;
	receives->pool.on_free = receive_on_free;
}

void receives_drop_messages(struct receives *receives)
{
	for (size_t i = 0; i < ARRAY_SIZE(receives->matchers); i++) {
		list_for_each(message, &receives->matchers[i].messages, struct message, link) {
			matcher_remove_message(&receives->matchers[i], message);
			message->ops->free(message);
		}
		matcher_free(&receives->matchers[i]);
	}
	list_for_each(message, &receives->claimed, struct message, link)
		message->ops->free(message);
	index_clear(&receives->claims);
}

void receives_claim(struct receives *receives, struct message *message)
{
	list_append(&receives->claimed, &message->link);
	index_add(&receives->claims, &message->by_claim, (struct key){ .a = (uintptr_t)message });
}

struct message *receives_find_claim(const struct receives *receives, const void *address)
{
	const struct key key = { .a = (uintptr_t)address };

	return index_get(&receives->claims, key, struct message, by_claim);
}

void receives_unclaim(struct receives *receives, struct message *message)
{
	list_unlink(&message->link);
	index_remove(&receives->claims, &message->by_claim);
}

void receives_free(struct receives *receives)
{
	pool_empty(&receives->pool);
}

bool multi_receive_is_full(const struct receives *receives, const struct receive *receive)
{
	return !receive->buffer.length ||
	       receive->buffer.length < receives->endpoint->options.min_multi_receive;
}

static struct receive *multi_receive_cut(struct receives *receives, struct receive *parent,
					 const struct envelope *envelope)
{
	struct receive *part = pool_get(&receives->pool);
	struct segment *rest = parent->buffer.segments;
	const size_t length = smaller(envelope->length, parent->buffer.length);
	struct inspect_slot slot;

	if (!part)
		return NULL;
	slot = part->slot;
	*part = *parent;
	part->slot = slot;
	part->parent = parent;
	part->buffer.length = part->buffer.segments[0].length = length;
	parent->references++;
	parent->buffer.length -= length;
	if (length) {
		rest->start += length;
		rest->length -= length;
	}
	receive_show(parent);
	if (multi_receive_is_full(receives, parent)) {
		receive_unpost(matcher_for(receives, parent->flags), parent);
		parent->references--;
	}
	return part;
}

struct receive *receive_take(struct receives *receives, struct receive *receive,
			     const struct envelope *envelope)
{
	if (unlikely(receive->flags & FI_MULTI_RECV))
		return multi_receive_cut(receives, receive, envelope);
	receive_unpost(matcher_for(receives, envelope->flags), receive);
	return receive;
}

/* Drops one reference to a multi-receive. Returns whether its buffer is the application's again. */
static bool multi_receive_put(struct receive *receive)
{
	ASSERT(receive->references);
	return !--receive->references;
}

static void receive_report(struct endpoint *endpoint, const struct receive *receive,
			   const struct envelope *envelope, uint64_t flags, enum status status)
{
	const struct vector *buffer = &receive->buffer;
	const struct fi_cq_tagged_entry entry = {
		.op_context = receive->context,
		.flags = flags,
		.len = smaller(envelope->length, buffer->length),
		.buf = buffer->count ? buffer->segments[0].start : NULL,
		.data = envelope->data,
		.tag = envelope->tag,
	};

	if (unlikely(status || entry.len < envelope->length)) {
		endpoint_fail(endpoint, &entry,
			      &(struct failure){ .status = status ? (int)status : STATUS_TRUNCATED,
						 .excess = envelope->length - entry.len,
						 .source = envelope->peer->source,
						 .peer = &envelope->peer->address });
		return;
	}
	if ((receive->flags & FI_COMPLETION || flags & (FI_MULTI_RECV | FI_REMOTE_CQ_DATA)) &&
	    endpoint->receive.cq)
		cq_write(endpoint->receive.cq, &entry, envelope->peer->source);
	endpoint_count(endpoint, FI_RECV, entry.len);
}

void receive_complete(struct receives *receives, struct receive *receive,
		      const struct envelope *envelope, enum status status)
{
	uint64_t flags = envelope->flags | FI_RECV;

	if (receive->parent && multi_receive_put(receive->parent)) {
		flags |= FI_MULTI_RECV;
		pool_put(&receives->pool, receive->parent);
	}
	receive->parent = NULL;
	if (!(receive->flags & RECEIVE_IS_SILENT))
		receive_report(receives->endpoint, receive, envelope, flags, status);
	pool_put(&receives->pool, receive);
}

void receive_cancel(struct receives *receives, struct receive *receive, enum status status)
{
	const bool is_released = !(receive->flags & FI_MULTI_RECV) || multi_receive_put(receive);
	const uint64_t reported = FI_MSG | FI_TAGGED | (is_released ? FI_MULTI_RECV : 0);

	receive_unpost(matcher_for(receives, receive->flags), receive);
	endpoint_fail(receives->endpoint,
		      &(struct fi_cq_tagged_entry){ .op_context = receive->context,
						    .flags = FI_RECV | (receive->flags & reported),
						    .tag = receive->pattern.tag },
		      &(struct failure){ .status = status, .source = FI_ADDR_NOTAVAIL });
	if (is_released)
		pool_put(&receives->pool, receive);
}

void receives_cancel_context(struct receives *receives, const void *context)
{
	for (size_t i = 0; i < ARRAY_SIZE(receives->matchers); i++) {
		struct receive *receive = matcher_find_context(&receives->matchers[i], context);

		if (receive) {
			receive_cancel(receives, receive, STATUS_CANCELLED);
			return;
		}
	}
}

static struct receive *first_receive_from(struct matcher *matcher, const struct peer *peer)
{
	if (list_is_empty(&matcher->receives) || (peer && !peer->references))
		return NULL;
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a cancelled receive has left the list
	return peer ? matcher_find_directed(matcher, peer) :
		      list_first(&matcher->receives, struct receive, link);
}

void receives_cancel_from(struct receives *receives, const struct peer *peer)
{
	struct receive *receive;

	for (size_t i = 0; i < ARRAY_SIZE(receives->matchers); i++)
		while ((receive = first_receive_from(&receives->matchers[i], peer)))
			receive_cancel(receives, receive, STATUS_ADDRESS_REMOVED);
}
