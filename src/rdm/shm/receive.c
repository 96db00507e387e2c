// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/receive.h"

#include "rdm/peer/liveness.h"
#include "rdm/peer/pushback.h"
#include "rdm/shm/copy.h"
#include "rdm/shm/internals.h"
#include "rdm/shm/send.h"

#include <sys/mman.h>

/* What shm itself holds for an unexpected message, and for the data of a small one. */
#define SHM_CONTEXT_SIZE 640
#define SHM_MAX_INLINE 192
#define SHM_BUFFER_SIZE (32 * KIB)

struct shm_message {
	struct shm_arrival arrival;
	struct message message;
	struct receive *receive; /* from the match until the message has landed */
	uint32_t warnings;	 /* the path's count when shm began to copy */
	uint8_t *bounce;      /* set if shm cannot put all of the message in the receive's buffer */
	struct shm_sink sink; /* its start is set if @bounce is a mapping that ends with the sink */
	struct shm_copy *copy; /* set until a message that was taken with no receive has landed */
	size_t charge;	       /* the bytes that it counts for while it is unexpected */
	bool lacks_memory;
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
	if (!message) {
		endpoint_report_error(path->transfers->endpoint, STATUS_NO_MEMORY, NULL);
		return NULL;
	}
	message->message.envelope.peer = NULL;
	message->message.slot.entry = NULL;
	message->receive = NULL;
	message->bounce = message->sink.start = NULL;
	message->copy = NULL;
	message->charge = 0;
	message->lacks_memory = false;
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

/* Without memory, shm finds the buffer too short and reports an error. */
static void shm_message_use_bounce(struct shm_message *message, void *bounce, size_t length)
{
	struct shm_arrival *arrival = &message->arrival;

	message->bounce = bounce;
	arrival->buffers[0] = (struct iovec){ .iov_base = bounce, .iov_len = bounce ? length : 0 };
	arrival->descriptors[0] = NULL;
	arrival->count = 1;
}

/*
 * Has shm copy @length bytes, by way of the host if it cannot put all of those in the receive.
 * Returns false if there is no memory for that.
 */
static bool shm_message_describe(struct shm_message *message, size_t length)
{
	struct shm_arrival *arrival = &message->arrival;
	const struct vector *buffer = &message->receive->buffer;

	arrival->count = shm_describe_buffer(buffer, arrival->buffers, arrival->descriptors);
	if (arrival->count && length <= buffer->length)
		return true;
	shm_message_use_bounce(message, malloc(larger(length, 1)), length);
	return message->bounce;
}

/* Given a buffer that is too short, shm would blame the sender, and not give the excess. */
static void shm_message_truncate(struct shm_message *message)
{
	const size_t length = message->arrival.length;
	const size_t kept = smaller(length, message->receive->buffer.length);
	const size_t sink_at = round_up(kept, page_size());
	uint8_t *start;

	message->lacks_memory = !shm_message_describe(message, kept);
	if (shm_shorten(&message->arrival, message->lacks_memory ? 0 : kept))
		return;
	free(message->bounce);
	start = mmap(NULL, length, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	shm_message_use_bounce(message, start == MAP_FAILED ? NULL : start, length);
	message->lacks_memory = !message->bounce;
	if (!message->bounce)
		return;
	message->sink.start = start + sink_at;
	message->sink.length = round_up(length, page_size()) - sink_at;
	list_append(&path_of_endpoint(message->arrival.endpoint)->sinks, &message->sink.link);
}

static void shm_message_set_buffers(struct shm_message *message, struct receive *receive)
{
	struct shm_arrival *arrival = &message->arrival;

	message->receive = receive;
	if (shm_message_is_watched(message)) {
		message->message.envelope.peer->shm_landings++;
		peer_note_activity(message->message.envelope.peer);
		peer_watch(message->message.envelope.peer);
	}
	arrival->is_too_long = arrival->length > larger(receive->buffer.length, SHM_MAX_BUFFERED);
	if (!arrival->is_too_long && !shm_message_describe(message, arrival->length))
		arrival->is_too_long = arrival->length > SHM_MAX_BUFFERED;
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
	shm_message_of(arrival)->copy = shm_copy_begin(path, arrival, envelope);
	return shm_message_of(arrival)->copy;
}

static void shm_message_uncharge(struct shm_message *message)
{
	if (message->charge)
		pushback_credit(message->message.envelope.peer, HELD_UNEXPECTED, message->charge);
	message->charge = 0;
}

static void shm_message_charge(struct shm_message *message)
{
	const size_t length = message->arrival.length;
	const bool is_buffered = length > SHM_MAX_INLINE && length <= SHM_MAX_BUFFERED;

	message->charge = sizeof(*message) + SHM_CONTEXT_SIZE + (is_buffered ? SHM_BUFFER_SIZE : 0);
	shm_path_charge(path_of_endpoint(message->arrival.endpoint), message->message.envelope.peer,
			message->charge);
}

static void shm_message_deliver(struct message *unexpected, struct receive *receive)
{
	struct shm_message *message = container_of(unexpected, struct shm_message, message);

	message_hide(inspect_of_arrival(&message->arrival), unexpected);
	shm_message_uncharge(message);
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
	shm_message_charge(message);
	message->message.ops = &ops;
	message_show(inspect_of_arrival(arrival), &message->message, INSPECT_SHM,
		     arrival->length > SHM_MAX_BUFFERED);
	matcher_add_message(matcher_of_arrival(arrival), &message->message);
}

static void shm_message_starting(struct shm_arrival *arrival)
{
	struct shm_path *path = path_of_endpoint(arrival->endpoint);

	if (arrival->is_too_long)
		shm_message_truncate(shm_message_of(arrival));
	if (arrival->sender || arrival->length <= SHM_MAX_BUFFERED)
		return;
	shm_name_warners(path);
	shm_message_of(arrival)->warnings = path->warnings;
}

static void shm_message_identified(struct shm_arrival *arrival)
{
	struct envelope *envelope = &shm_message_of(arrival)->message.envelope;

	if (!shm_message_of(arrival)->charge)
		return;
	matcher_drop_views(matcher_of_arrival(arrival));
	shm_message_uncharge(shm_message_of(arrival));
	peer_put(envelope->peer);
	envelope->peer = peer_of_sender(path_of_endpoint(arrival->endpoint), arrival->sender);
	peer_get(envelope->peer);
	message_show_peer(&shm_message_of(arrival)->message);
	shm_message_charge(shm_message_of(arrival));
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

static void shm_message_end_copy(struct shm_message *message, enum status status)
{
	if (!message->copy)
		return;
	shm_message_note_data(message);
	shm_copy_end(message->copy, &message->message.envelope, status);
	message->copy = NULL;
}

static void shm_message_landed(struct shm_arrival *arrival, int error)
{
	struct shm_path *path = path_of_endpoint(arrival->endpoint);
	struct shm_message *message = shm_message_of(arrival);
	const struct receive *receive = message->receive;
	enum status status = error ? STATUS_SHM_FAILED : STATUS_OK;

	shm_message_end_copy(message, status);
	if (!receive)
		return;
	if (message->lacks_memory)
		status = STATUS_NO_MEMORY;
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
	shm_message_end_copy(message, STATUS_CANCELLED);
	shm_message_uncharge(message);
	if (message->message.envelope.peer)
		peer_put(message->message.envelope.peer);
	if (message->sink.start) {
		list_unlink(&message->sink.link);
		munmap(message->bounce, round_up(arrival->length, page_size()));
	} else {
		free(message->bounce);
	}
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
	endpoint_count(endpoint, entry->flags, entry->len);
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
