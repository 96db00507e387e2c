// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/receive.h"

#include "rdm/peer/liveness.h"
#include "rdm/shm/send.h"

struct shm_message {
	struct shm_arrival arrival;
	struct message message;
	struct receive *receive; /* from the match until the message has landed */
	uint32_t warnings;	 /* the path's count when shm began to copy */
	uint8_t *bounce; /* set if shm cannot put all of the message in the receive's buffer */
};

static struct shm_message *shm_message_of(const struct shm_arrival *arrival)
{
	return container_of(arrival, struct shm_message, arrival);
}

static struct shm_path *path_of_endpoint(const struct shm_endpoint *endpoint)
{
	return container_of(endpoint, struct shm_path, shm);
}

static struct inspect *inspect_of_arrival(const struct shm_arrival *arrival)
{
	return &path_of_endpoint(arrival->endpoint)->transfers->endpoint->inspect;
}

static struct peer *peer_of_sender(struct shm_path *path, const struct shm_peer *sender)
{
	return sender && sender->peer ? sender->peer : &path->implicit_peer;
}

static struct matcher *matcher_of_arrival(const struct shm_arrival *arrival)
{
	return &path_of_endpoint(arrival->endpoint)->transfers->receives->matchers[arrival->tagged];
}

static void shm_message_note_data(struct shm_message *message)
{
	message->message.envelope.data = message->arrival.data;
	message->message.envelope.flags |= message->arrival.has_data ? FI_REMOTE_CQ_DATA : 0;
}

static struct shm_arrival *shm_message_allocate(struct shm_endpoint *endpoint)
{
	struct shm_path *path = path_of_endpoint(endpoint);
	struct shm_message *message = pool_get(&path->arrivals);

	path->in_use = path->saw_activity = true;
	if (!message)
		return NULL;
	message->message.envelope.peer = NULL;
	message->message.slot.entry = NULL;
	message->receive = NULL;
	message->bounce = NULL;
	message->warnings = path->warnings;
	return &message->arrival;
}

/* A large message may come in parts, each of which its sender must be there to give. */
static bool shm_message_is_watched(const struct shm_message *message)
{
	return message->arrival.length > SHM_MAX_BUFFERED &&
	       message->message.envelope.peer !=
		       &path_of_endpoint(message->arrival.endpoint)->implicit_peer;
}

/*
 * A message that is too long is bounced too: shm would blame its sender, and not give the excess.
 */
static void shm_message_set_buffers(struct shm_message *message, struct receive *receive)
{
	struct shm_arrival *arrival = &message->arrival;

	message->receive = receive;
	if (shm_message_is_watched(message)) {
		message->message.envelope.peer->shm_landings++;
		peer_note_activity(message->message.envelope.peer);
		peer_watch(message->message.envelope.peer);
	}
	arrival->count =
		shm_describe_buffer(&receive->buffer, arrival->buffers, arrival->descriptors);
	if (arrival->count && arrival->length <= receive->buffer.length)
		return;
	/* Without memory, shm finds the buffer too short and reports an error. */
	message->bounce = malloc(larger(arrival->length, 1));
	arrival->buffers[0] = (struct iovec){ .iov_base = message->bounce,
					      .iov_len = message->bounce ? arrival->length : 0 };
	arrival->descriptors[0] = NULL;
	arrival->count = 1;
}

static bool shm_message_match(struct shm_arrival *arrival)
{
	struct shm_path *path = path_of_endpoint(arrival->endpoint);
	struct envelope *envelope = &shm_message_of(arrival)->message.envelope;
	struct receive *receive;

	*envelope = (struct envelope){ .peer = peer_of_sender(path, arrival->sender),
				       .tag = arrival->tag,
				       .length = arrival->length,
				       .flags = arrival->tagged ? FI_TAGGED : FI_MSG };
	peer_get(envelope->peer);
	receive = matcher_find_receive(matcher_of_arrival(arrival), envelope);
	/*
	 * Left posted, a multi-receive that has no memory would let later messages pass this one.
	 */
	for (; receive; receive = matcher_find_receive(matcher_of_arrival(arrival), envelope)) {
		struct receive *taken = receive_take(path->transfers->receives, receive, envelope);

		if (taken) {
			shm_message_set_buffers(shm_message_of(arrival), taken);
			return true;
		}
		receive_cancel(path->transfers->receives, receive, STATUS_NO_MEMORY);
	}
	return false;
}

static void shm_message_deliver(struct message *unexpected, struct receive *receive)
{
	struct shm_message *message = container_of(unexpected, struct shm_message, message);

	message_hide(inspect_of_arrival(&message->arrival), unexpected);
	shm_message_set_buffers(message, receive);
	shm_start(&message->arrival);
}

/* An unexpected message is freed only as its endpoint closes, and closing shm releases it. */
static void shm_message_abandon(struct message *unexpected)
{
}

static void shm_message_keep(struct shm_arrival *arrival)
{
	static const struct message_ops ops = { .deliver = shm_message_deliver,
						.free = shm_message_abandon };
	struct shm_message *message = shm_message_of(arrival);

	shm_message_note_data(message);
	message->message.ops = &ops;
	message_show(inspect_of_arrival(arrival), &message->message, INSPECT_SHM,
		     arrival->length > SHM_MAX_BUFFERED);
	matcher_add_message(matcher_of_arrival(arrival), &message->message);
}

static void shm_message_starting(struct shm_arrival *arrival)
{
	struct shm_path *path = path_of_endpoint(arrival->endpoint);

	if (arrival->sender || arrival->length <= SHM_MAX_BUFFERED)
		return;
	shm_name_warners(path);
	shm_message_of(arrival)->warnings = path->warnings;
}

static void shm_message_identified(struct shm_arrival *arrival)
{
	struct envelope *envelope = &shm_message_of(arrival)->message.envelope;

	if (shm_message_of(arrival)->receive)
		return;
	matcher_drop_views(matcher_of_arrival(arrival));
	peer_put(envelope->peer);
	envelope->peer = peer_of_sender(path_of_endpoint(arrival->endpoint), arrival->sender);
	peer_get(envelope->peer);
	message_show_peer(&shm_message_of(arrival)->message);
}

static void shm_message_complete(struct shm_message *message, enum status status)
{
	struct receive *receive = message->receive;
	struct peer *peer = message->message.envelope.peer;

	if (shm_message_is_watched(message) && !--peer->shm_landings && !peer_needs_watching(peer))
		list_remove(&peer->in_watched);
	shm_message_note_data(message);
	message->receive = NULL;
	receive_complete(path_of_endpoint(message->arrival.endpoint)->transfers->receives, receive,
			 &message->message.envelope, status);
}

static void shm_message_landed(struct shm_arrival *arrival, int error)
{
	struct shm_path *path = path_of_endpoint(arrival->endpoint);
	struct shm_message *message = shm_message_of(arrival);
	const struct receive *receive = message->receive;
	enum status status = error ? STATUS_SHM_FAILED : STATUS_OK;

	if (!receive)
		return;
	if (shm_data_is_withdrawn(path, arrival->sender, arrival->length, message->warnings))
		status = STATUS_NO_SUCH_QP;
	if (!status && message->bounce &&
	    copier_copy(&path->transfers->copier, &receive->buffer, 0, message->bounce,
			smaller(arrival->length, receive->buffer.length), INTO_BUFFER, NULL))
		status = STATUS_COPY_FAILED;
	if (!status)
		inspect_count_traffic(inspect_of_arrival(arrival), INSPECT_SHM, INSPECT_RECEIVED,
				      arrival->length);
	shm_message_complete(message, status);
}

void shm_abandon_receives(struct peer *peer)
{
	list_for_each(arrival, &shm_path_of(peer)->shm.arrivals, struct shm_arrival, in_endpoint) {
		struct shm_message *message = shm_message_of(arrival);

		if (message->receive && message->message.envelope.peer == peer)
			shm_message_complete(message, STATUS_NO_SUCH_QP);
	}
}

static void shm_message_release(struct shm_arrival *arrival)
{
	struct shm_message *message = shm_message_of(arrival);

	if (message->receive)
		shm_message_complete(message, STATUS_CANCELLED);
	message_hide(inspect_of_arrival(arrival), &message->message);
	if (message->message.envelope.peer)
		peer_put(message->message.envelope.peer);
	free(message->bounce);
	pool_put(&path_of_endpoint(arrival->endpoint)->arrivals, message);
}

static void shm_on_remote_write(struct shm_endpoint *shm, void *sender,
				const struct fi_cq_tagged_entry *entry)
{
	struct shm_path *path = path_of_endpoint(shm);
	struct endpoint *endpoint = path->transfers->endpoint;

	path->in_use = path->saw_activity = true;
	if (shm_write_is_withdrawn(path, sender, entry)) {
		endpoint_fail_remote_write(endpoint, STATUS_NO_SUCH_QP);
		return;
	}
	if (endpoint->receive.cq)
		cq_write(endpoint->receive.cq, entry, peer_of_sender(path, sender)->source);
	endpoint_count(endpoint, entry->flags);
}

const struct shm_owner shm_path_owner = {
	.arrival_size = sizeof(struct shm_message),
	.allocate = shm_message_allocate,
	.match = shm_message_match,
	.keep = shm_message_keep,
	.starting = shm_message_starting,
	.identified = shm_message_identified,
	.landed = shm_message_landed,
	.release = shm_message_release,
	.done = shm_on_send_done,
	.written = shm_on_remote_write,
};
