// SPDX-License-Identifier: BSD-2-Clause
#include "tools/inspector/describe.h"

#include "src/include/efakit.h"
#include "tools/check.h"
#include "tools/inspector/conclude.h"
#include "tools/inspector/mpi.h"
#include "tools/inspector/words.h"

#include <inttypes.h>
#include <string.h>

#define SECOND 1e9

/* Takes over @more. jansson has such a call only from 2.13 on. */
static void json_add_all(json_t *object, json_t *more)
{
	json_object_update(object, more);
	json_decref(more);
}

static json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)(count > INT64_MAX ? INT64_MAX : count));
}

/* JSON's numbers do not hold 64 bits. */
static json_t *json_bits(uint64_t flags, uint64_t bits)
{
	return flags & FI_TAGGED ? json_sprintf("0x%" PRIx64, bits) : json_null();
}

static json_t *json_text_or_null(const char *text)
{
	return *text ? json_string(text) : json_null();
}

static json_t *json_rank(const struct process *process)
{
	return process->rank == NO_RANK ? json_null() : json_integer(process->rank);
}

/* Begins the description of a receive, a message or a transfer. */
static json_t *describe_operation(const struct endpoint *endpoint, uint64_t key, uint64_t flags,
				  uint64_t tag, uint64_t ignore, uint64_t length)
{
	const struct peer *peer = endpoint_find_peer(endpoint, key);
	json_t *item =
		json_pack("{so? ss so so so}", "peer",
			  peer ? json_string(address_phrase(&peer->state.address).text) : NULL,
			  "peer_name", peer_phrase(endpoint, key).text, "size", json_count(length),
			  "tag", json_bits(flags, tag), "tag_name",
			  flags & (FI_RMA | FI_ATOMIC) ?
				  json_null() :
				  json_string(tag_phrase(endpoint, flags, tag, ignore).text));

	if (flags & FI_TAGGED && mpi_owns(endpoint)) {
		const struct mpi_tag decoded = mpi_decode(endpoint, tag, ignore);

		json_object_set_new(item, "mpi",
				    json_pack("{so? sI sb sb}", "tag",
					      decoded.is_any_tag ? NULL : json_integer(decoded.tag),
					      "communicator", (json_int_t)decoded.communicator,
					      "collective", decoded.is_collective,
					      "acknowledgement", decoded.is_ack));
	}
	return item;
}

static json_t *describe_receive(const struct endpoint *endpoint, const struct inspect_entry *entry)
{
	const struct inspect_receive *receive = &entry->receive;
	json_t *item = describe_operation(endpoint, entry->peer, receive->flags, receive->tag,
					  receive->ignore, receive->length);

	json_object_set_new(item, "ignore", json_bits(receive->flags, receive->ignore));
	json_object_set_new(item, "multi_receive", json_boolean(receive->flags & FI_MULTI_RECV));
	return item;
}

static json_t *describe_message(const struct endpoint *endpoint, const struct inspect_entry *entry)
{
	const struct inspect_message *message = &entry->message;
	json_t *item = describe_operation(endpoint, entry->peer, message->flags, message->tag, 0,
					  message->length);

	json_add_all(item, json_pack("{ss? sb}", "protocol", protocol_name(message->protocol),
				     "holds_sender", message->holds_sender));
	return item;
}

static json_t *describe_transfer(const struct endpoint *endpoint, const struct inspect_entry *entry,
				 uint64_t now)
{
	const struct inspect_transfer *transfer = &entry->transfer;
	json_t *item = describe_operation(endpoint, entry->peer, transfer->flags, transfer->tag, 0,
					  transfer->length);

	json_add_all(item,
		     json_pack("{ss ss? so? ss si sb}", "operation", transfer_operation(transfer),
			       "protocol", protocol_name(transfer->protocol), "seconds",
			       transfer->start && transfer->start <= now ?
				       json_real((double)(now - transfer->start) / SECOND) :
				       NULL,
			       "waits_for", transfer_wait(transfer), "in_flight",
			       transfer->in_flight, "gpu", transfer->on_gpu));
	return item;
}

static json_t *describe_entries(const struct endpoint *endpoint, const struct entries *entries,
				uint64_t now, size_t limit)
{
	json_t *list = json_array();

	for (size_t i = 0; i < entries->count && i < limit; i++) {
		const struct inspect_entry *entry = &entries->items[i];

		if (entry->kind == INSPECT_RECEIVE)
			json_array_append_new(list, describe_receive(endpoint, entry));
		else if (entry->kind == INSPECT_MESSAGE)
			json_array_append_new(list, describe_message(endpoint, entry));
		else
			json_array_append_new(list, describe_transfer(endpoint, entry, now));
	}
	return list;
}

static const char *peer_state_name(const struct inspect_peer *state)
{
	static const char *const reaches[] = {
		[INSPECT_GONE] = "gone",
		[INSPECT_UNRESPONSIVE] = "unresponsive",
		[INSPECT_UNREACHABLE] = "unreachable",
		[INSPECT_NO_AH] = "no address handle",
	};

	if (state->reach)
		return reaches[state->reach];
	if (state->has_paused_us)
		return "full";
	if (state->is_paused)
		return "paused";
	if (state->is_backing_off)
		return "not ready";
	if (state->is_resyncing)
		return "resyncing";
	return state->handshake == INSPECT_HANDSHAKE_AWAITED ? "handshaking" : "ok";
}

static json_t *describe_peer(const struct endpoint *endpoint, const struct peer *peer)
{
	static const char *const providers[] = {
		[INSPECT_WITH_EFAKIT] = "efakit", [INSPECT_WITH_STOCK] = "stock"
	};
	const struct inspect_peer *state = &peer->state;

	return json_pack(
		"{ss ss so? so? ss ss ss? sI sI}", "address", address_phrase(&state->address).text,
		"name", peer_phrase(endpoint, peer->key).text, "pid",
		peer->endpoint ? json_integer(peer->endpoint->process->pid) : NULL, "fi_addr",
		state->av_index == FI_ADDR_NOTAVAIL ? NULL : json_count(state->av_index), "state",
		peer_state_name(state), "path", state->uses_shm ? "shm" : "NIC", "provider",
		providers[state->handshake], "backlog", (json_int_t)state->backlog, "out_of_order",
		(json_int_t)state->out_of_order);
}

/* The peers that are in trouble come first, so that a limit does not cut them off. */
static json_t *describe_peers(const struct endpoint *endpoint, size_t limit)
{
	json_t *list = json_array();

	for (int wants_trouble = 1; wants_trouble >= 0; wants_trouble--) {
		for (size_t i = 0; i < endpoint->peer_count && json_array_size(list) < limit; i++) {
			const struct inspect_peer *state = &endpoint->peers[i].state;

			if ((strcmp(peer_state_name(state), "ok") != 0 || state->out_of_order) ==
			    wants_trouble)
				json_array_append_new(list,
						      describe_peer(endpoint, &endpoint->peers[i]));
		}
	}
	return list;
}

static void describe_counts(json_t *item, const struct endpoint *endpoint, const struct job *job,
			    const struct job *before)
{
	const struct endpoint *earlier = job_find_again(before, endpoint);
	const double seconds = (double)(job->time - before->time) / SECOND;
	json_t *counts = json_object(), *rates = json_object();

	for (unsigned int i = 0; i < INSPECT_COUNTS; i++) {
		const uint64_t now = endpoint->shown.counts[i];
		const uint64_t then = earlier ? earlier->shown.counts[i] : 0;
		const bool is_depth = i >= INSPECT_DEEPEST_RECEIVES && i <= INSPECT_DEEPEST_BACKLOG;

		json_object_set_new(counts, inspect_count_name(i), json_count(now));
		if (now > then && seconds > 0 && !is_depth)
			json_object_set_new(rates, inspect_count_name(i),
					    json_real((double)(now - then) / seconds));
	}
	json_object_set_new(item, "counts", counts);
	json_object_set_new(item, "per_second", rates);
}

static json_t *describe_endpoint(const struct endpoint *endpoint, const struct job *job,
				 const struct job *before, size_t limit)
{
	static const char *const fabrics[] = { [INSPECT_EFA] = "efa",
					       [INSPECT_EFA_DIRECT] = "efa-direct",
					       [INSPECT_DATAGRAM] = "datagram" };
	const struct inspect_endpoint *shown = &endpoint->shown;
	json_t *item = json_pack(
		"{sI ss ss so? ss sb so so s{so so so so}}", "number",
		(json_int_t)shown->head.endpoint, "fabric", fabrics[shown->fabric], "nic",
		shown->nic, "address",
		shown->is_enabled ? json_string(address_phrase(&shown->address).text) : NULL,
		"state",
		shown->is_closing ? "closing" :
		shown->is_enabled ? "enabled" :
				    "not enabled",
		"complete", !shown->lacks_entries, "last_error",
		json_text_or_null(shown->last_error), "why_bounced",
		json_text_or_null(shown->why_bounced), "totals", "receives",
		json_count(endpoint_posted_receives(endpoint)), "unexpected",
		json_count(endpoint->messages.count), "transfers",
		json_count(endpoint->transfers.count), "peers", json_count(endpoint->peer_count));

	json_add_all(item,
		     json_pack("{so so so so}", "receives",
			       describe_entries(endpoint, &endpoint->receives, job->time, limit),
			       "unexpected",
			       describe_entries(endpoint, &endpoint->messages, job->time, limit),
			       "transfers",
			       describe_entries(endpoint, &endpoint->transfers, job->time, limit),
			       "peers", describe_peers(endpoint, limit)));
	json_object_set_new(item, "peek",
			    endpoint->is_peeking ? describe_receive(endpoint, &shown->last_peek) :
						   json_null());
	describe_counts(item, endpoint, job, before);
	return item;
}

static json_t *describe_verdict(const struct inspect_p2p *p2p)
{
	return json_pack("{ss si ss so}", "nic", p2p->nic, "gpu", p2p->gpu, "verdict",
			 p2p->verdict == EFAKIT_P2P_SUPPORTED	? "supported" :
			 p2p->verdict == EFAKIT_P2P_UNSUPPORTED ? "unsupported" :
								  "unknown",
			 "reason", json_text_or_null(p2p->reason));
}

static json_t *describe_process(const struct process *process, const struct job *job,
				const struct job *before, size_t limit)
{
	json_t *endpoints = json_array(), *verdicts = json_array();

	for (size_t i = 0; i < process->endpoint_count; i++)
		json_array_append_new(
			endpoints, describe_endpoint(&process->endpoints[i], job, before, limit));
	for (size_t i = 0; i < process->verdict_count; i++)
		json_array_append_new(verdicts, describe_verdict(&process->verdicts[i]));
	return json_pack("{si ss ss so? ss? sb so? so so}", "pid", process->pid, "program",
			 process->program, "state", process->state, "rank", json_rank(process),
			 "mpi", mpi_library_name(process), "active", process->is_active, "polling",
			 process->polling == POLLING_UNKNOWN || process->is_active ?
				 NULL :
				 json_boolean(process->polling == POLLING),
			 "endpoints", endpoints, "p2p", verdicts);
}

json_t *job_describe(const struct job *job, const struct job *before, size_t limit)
{
	json_t *processes = json_array(), *unread = json_array();

	for (size_t i = 0; i < job->count; i++) {
		const struct process *process = &job->processes[i];

		if (*process->problem)
			json_array_append_new(unread, json_pack("{si so ss}", "pid", process->pid,
								"rank", json_rank(process), "why",
								process->problem));
		else
			json_array_append_new(processes,
					      describe_process(process, job, before, limit));
	}
	return json_pack("{si so so so}", "format", REPORT_FORMAT, "processes", processes, "unread",
			 unread, "conclusions", job_conclusions(job));
}
