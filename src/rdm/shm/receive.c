// SPDX-License-Identifier: BSD-2-Clause
/* Messages from shm, which share the matcher with those from the NIC. */
#include "rdm/shm/path.h"
#include "rdm/match/receive.h"

struct local_arrival {
	struct shm_arrival shm;
	struct message message;
	struct receive *receive; /* from its match until it has landed */
	uint8_t *stage;		 /* if shm cannot put all of it where it belongs */
};

const size_t local_arrival_size = sizeof(struct local_arrival);

static struct local_arrival *own(const struct shm_arrival *arrival)
{
	return container_of(arrival, struct local_arrival, shm);
}

static struct rdm *rdm_for(const struct shm_endpoint *endpoint)
{
	return container_of(endpoint, struct rdm, local.shm);
}

static struct peer *peer_for(struct rdm *rdm, const struct neighbour *sender)
{
	return sender && sender->peer ? sender->peer : &rdm->local.stranger;
}

static void note_data(struct local_arrival *arrival)
{
	arrival->message.envelope.data = arrival->shm.data;
	arrival->message.envelope.flags |= arrival->shm.has_data ? FI_REMOTE_CQ_DATA : 0;
}

static struct shm_arrival *allocate(struct shm_endpoint *endpoint)
{
	struct local *local = &rdm_for(endpoint)->local;
	struct local_arrival *arrival = pool_get(&local->arrivals);

	local->in_use = local->stirred = true;
	if (!arrival)
		return NULL;
	arrival->message.envelope.peer = NULL;
	arrival->receive = NULL;
	arrival->stage = NULL;
	return &arrival->shm;
}

/* One that is too long is staged as well, as shm would blame its sender and not say by how much. */
static void give_buffers(struct local_arrival *arrival, struct receive *receive)
{
	struct shm_arrival *shm = &arrival->shm;

	arrival->receive = receive;
	shm->count = local_describe(&receive->buffer, shm->buffers, shm->descriptors);
	if (shm->count && shm->length <= receive->buffer.length)
		return;
	/* Without memory, shm finds the buffer too short and reports an error. */
	arrival->stage = malloc(larger(shm->length, 1));
	shm->buffers[0] = (struct iovec){ arrival->stage, arrival->stage ? shm->length : 0 };
	shm->descriptors[0] = NULL;
	shm->count = 1;
}

static bool match(struct shm_arrival *shm)
{
	struct rdm *rdm = rdm_for(shm->endpoint);
	struct envelope *envelope = &own(shm)->message.envelope;
	struct receive *receive;

	*envelope = (struct envelope){ peer_for(rdm, shm->sender), shm->tag, 0, shm->length,
				       shm->tagged ? FI_TAGGED : FI_MSG };
	envelope->peer->users++;
	receive = matcher_find_receive(&rdm->matchers[shm->tagged], envelope);
	receive = receive ? receive_take(rdm, receive, envelope) : NULL;
	if (receive)
		give_buffers(own(shm), receive);
	return receive;
}

static void deliver(struct message *message, struct receive *receive)
{
	struct local_arrival *arrival = container_of(message, struct local_arrival, message);

	give_buffers(arrival, receive);
	shm_start(&arrival->shm);
}

/* Closing shm releases it. */
static void forget(struct message *message)
{
}

static void keep(struct shm_arrival *shm)
{
	static const struct message_kind kind = { deliver, forget };

	note_data(own(shm));
	own(shm)->message.kind = &kind;
	matcher_add_message(&rdm_for(shm->endpoint)->matchers[shm->tagged], &own(shm)->message);
}

static void identified(struct shm_arrival *shm)
{
	struct rdm *rdm = rdm_for(shm->endpoint);
	struct envelope *envelope = &own(shm)->message.envelope;

	matcher_drop_views(&rdm->matchers[shm->tagged]);
	envelope->peer->users--;
	envelope->peer = peer_for(rdm, shm->sender);
	envelope->peer->users++;
}

static void landed(struct shm_arrival *shm, int error)
{
	struct local_arrival *arrival = own(shm);
	struct receive *receive = arrival->receive;
	struct rdm *rdm = rdm_for(shm->endpoint);
	int status = error ? STATUS_SHM_FAILED : STATUS_OK;

	if (!status && arrival->stage &&
	    copier_copy(&rdm->copier, &receive->buffer, 0, arrival->stage,
			smaller(shm->length, receive->buffer.length), INTO_BUFFER, NULL))
		status = STATUS_COPY_FAILED;
	note_data(arrival);
	arrival->receive = NULL;
	receive_finish(rdm, receive, &arrival->message.envelope, status);
}

static void release(struct shm_arrival *shm)
{
	struct local_arrival *arrival = own(shm);

	if (arrival->receive)
		landed(shm, FI_ECANCELED);
	if (arrival->message.envelope.peer)
		arrival->message.envelope.peer->users--;
	free(arrival->stage);
	pool_put(&rdm_for(shm->endpoint)->local.arrivals, arrival);
}

static void written(struct shm_endpoint *endpoint, void *sender,
		    const struct fi_cq_tagged_entry *entry)
{
	struct rdm *rdm = rdm_for(endpoint);

	rdm->local.in_use = rdm->local.stirred = true;
	if (rdm->base.receive.cq)
		cq_write(rdm->base.receive.cq, entry, peer_for(rdm, sender)->source);
	counter_note(rdm->base.counters[count_for(entry->flags)], true);
}

const struct shm_owner local_owner = { allocate, match,	  keep,	       identified,
				       landed,	 release, shm_on_done, written };
