/* SPDX-License-Identifier: BSD-2-Clause */
/* From a packet in a receive buffer to the code that acts on it, in its sender's order. */
#ifndef RDM_ARRIVE_H
#define RDM_ARRIVE_H

#include "rdm/match/receive.h"

/* A copy of a packet in ordinary memory, so that its buffer can be posted again. */
struct held {
	struct node node;
	union {
		struct list in_peer; /* while it is early */
		struct held *next;   /* among those of an unexpected message */
	};
	uint32_t size;
	uint8_t pool;
	uint8_t bytes[];
};

struct held *held_get(struct rdm *rdm, size_t size);
struct held *held_copy(struct rdm *rdm, const struct parsed *packet);
void held_put(struct rdm *rdm, struct held *held);

static inline struct key message_key(const struct peer *peer, uint32_t message)
{
	return (struct key){ .a = message, .c = (uintptr_t)peer };
}

/*
 * Handles any packet. Nothing in it is trusted, and one that makes no sense is dropped. Returns
 * false, having done nothing, if there is no memory to handle it with.
 */
bool arrive(struct rdm *rdm, const uint8_t *bytes, size_t size, uint32_t source);

/* Handles the packets that were early and no longer are. Returns false if that is unfinished. */
bool arrivals_catch_up(struct peer *peer);
void arrivals_forget_early(struct peer *peer);

/* Gives an eager message to a receive that is one buffer of host memory, and reports that. */
void eager_deliver(struct rdm *rdm, struct receive *receive, const struct envelope *envelope,
		   const uint8_t *payload);

/* The same, if the message fits and the receive wants a completion. Returns whether it did. */
static ALWAYS_INLINE bool eager_deliver_whole(struct rdm *rdm, struct receive *receive,
					      const struct envelope *envelope,
					      const uint8_t *payload)
{
	uint8_t *start = receive->buffer.segments[0].start;

	if (unlikely(envelope->length > receive->buffer.length ||
		     !(receive->flags & FI_COMPLETION) || !rdm->base.receive.cq))
		return false;
	receive_unlist(matcher_for(rdm, envelope->flags), receive);
	copy_short(start, payload, envelope->length);
	cq_write(rdm->base.receive.cq,
		 &(struct fi_cq_tagged_entry){ receive->context, envelope->flags | FI_RECV,
					       envelope->length, start, envelope->data,
					       envelope->tag },
		 envelope->peer->source);
	endpoint_count(&rdm->base, FI_RECV);
	pool_put(&rdm->receives, receive);
	return true;
}

static ALWAYS_INLINE bool arrive_eagerly(struct rdm *rdm, const uint8_t *bytes, size_t size,
					 uint32_t source, bool tagged, bool has_data)
{
	const struct wire_eager *header = (const void *)bytes;
	const size_t payload_at =
		sizeof(*header) + (tagged + has_data) * sizeof(uint64_t) + sizeof(uint32_t);
	struct envelope envelope = { .flags = tagged ? FI_TAGGED : FI_MSG,
				     .length = size - payload_at };
	struct receive *receive;
	uint32_t connection;

	if (unlikely(size < payload_at))
		return false;
	memcpy(&connection, bytes + payload_at - sizeof(connection), sizeof(connection));
	envelope.peer = peer_from(rdm, source, &connection);
	if (unlikely(!envelope.peer || header->message != envelope.peer->next_expected ||
		     envelope.peer->early || !envelope.peer->greeted))
		return false;
	if (tagged)
		memcpy(&envelope.tag, header + 1, sizeof(envelope.tag));
	if (has_data) {
		memcpy(&envelope.data, bytes + payload_at - sizeof(connection) - sizeof(uint64_t),
		       sizeof(uint64_t));
		envelope.flags |= FI_REMOTE_CQ_DATA;
	}
	receive = matcher_find_receive(&rdm->matchers[tagged], &envelope);
	if (unlikely(!receive || receive->buffer.count != 1 || receive->buffer.on_device ||
		     receive->flags & FI_MULTI_RECV))
		return false;
	envelope.peer->next_expected++;
	if (!eager_deliver_whole(rdm, receive, &envelope, bytes + payload_at))
		eager_deliver(rdm, receive, ENVELOPE_IN_MEMORY(&envelope), bytes + payload_at);
	return true;
}

/*
 * Handles the usual packet: an eager message from a known peer, in its turn, that a receive awaits.
 */
static ALWAYS_INLINE bool arrive_quickly(struct rdm *rdm, const uint8_t *bytes, size_t size,
					 uint32_t source)
{
	uint32_t start;

	/* The buffer is an MTU long, so this can be read before the length is checked. */
	memcpy(&start, bytes, sizeof(start));
	if (start == wire_eager_start(true, false))
		return arrive_eagerly(rdm, bytes, size, source, true, false);
	if (start == wire_eager_start(false, false))
		return arrive_eagerly(rdm, bytes, size, source, false, false);
	return start == wire_eager_start(start & 1, true) &&
	       arrive_eagerly(rdm, bytes, size, source, start & 1, true);
}

#endif
