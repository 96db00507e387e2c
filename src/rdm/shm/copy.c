// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/copy.h"

#include "rdm/peer/pushback.h"

/* Over the limit, shm is interrupted after this many copies, so that a PAUSE can leave. */
#define COPIES_PER_POLL 64

/* shm nearly always lands a small message before it does anything else, but does not promise to. */
struct shm_copy {
	struct message message;
	struct receive *receive; /* that has taken the message before it landed */
	enum status status;
	bool has_landed, is_dropped;
	uint8_t bytes[];
};

bool shm_copy_reserve(struct shm_path *path)
{
	void *arrival = pool_get(&path->arrivals);

	if (!arrival)
		return false;
	pool_put(&path->arrivals, arrival);
	if (!path->spare_copy)
		path->spare_copy = arena_get(&path->transfers->io->copies,
					     sizeof(struct shm_copy) + SHM_MAX_BUFFERED);
	return path->spare_copy;
}

static void shm_copy_free(struct message *message)
{
	struct shm_copy *copy = container_of(message, struct shm_copy, message);
	struct peer *peer = message->envelope.peer;

	copy->is_dropped = true;
	if (!copy->has_landed)
		return;
	message_hide(&peer_endpoint(peer)->inspect, message);
	pushback_put(peer, HELD_UNEXPECTED, copy);
	peer_put(peer);
}

static void shm_copy_deliver(struct message *message, struct receive *receive)
{
	struct shm_copy *copy = container_of(message, struct shm_copy, message);
	struct transfers *transfers = shm_path_of(message->envelope.peer)->transfers;

	copy->receive = receive;
	if (!copy->has_landed)
		return;
	if (!copy->status && copier_copy(&transfers->copier, &receive->buffer, 0, copy->bytes,
					 smaller(message->envelope.length, receive->buffer.length),
					 INTO_BUFFER, NULL))
		copy->status = STATUS_COPY_FAILED;
	if (!copy->status)
		inspect_count_traffic(&transfers->endpoint->inspect, INSPECT_SHM, INSPECT_RECEIVED,
				      message->envelope.length);
	receive_complete(transfers->receives, receive, &message->envelope, copy->status);
	shm_copy_free(message);
}

struct shm_copy *shm_copy_begin(struct shm_path *path, struct shm_arrival *arrival,
				const struct envelope *envelope)
{
	static const struct message_ops ops = { .deliver = shm_copy_deliver,
						.free = shm_copy_free };
	struct shm_copy *copy;

	/* Only shm can later name the sender of a message that it holds. */
	if (!path->copies_unexpected || arrival->length > SHM_MAX_BUFFERED ||
	    envelope->peer == &path->implicit_peer)
		return NULL;
	copy = arena_get(&path->transfers->io->copies, sizeof(*copy) + arrival->length);
	if (!copy) {
		pushback_note_no_memory(envelope->peer);
		copy = path->spare_copy;
		path->spare_copy = NULL;
		path->shm.must_yield = true;
	}
	if (!copy)
		return NULL;
	memset(copy, 0, sizeof(*copy));
	copy->message.envelope = *envelope;
	copy->message.ops = &ops;
	peer_get(envelope->peer);
	shm_path_charge(path, envelope->peer, arena_size_of(copy));
	message_show(&path->transfers->endpoint->inspect, &copy->message, INSPECT_SHM, false);
	matcher_add_message(matcher_for(path->transfers->receives, envelope->flags),
			    &copy->message);
	arrival->buffers[0] = (struct iovec){ .iov_base = copy->bytes, .iov_len = arrival->length };
	arrival->descriptors[0] = NULL;
	arrival->count = 1;
	if (path->transfers->peers->pushback.is_active && !(++path->copy_count % COPIES_PER_POLL))
		path->shm.must_yield = true;
	return copy;
}

void shm_copy_end(struct shm_copy *copy, const struct envelope *envelope, enum status status)
{
	copy->message.envelope.data = envelope->data;
	copy->message.envelope.flags = envelope->flags;
	copy->status = status;
	copy->has_landed = true;
	if (copy->receive)
		shm_copy_deliver(&copy->message, copy->receive);
	else if (copy->is_dropped)
		shm_copy_free(&copy->message);
}
