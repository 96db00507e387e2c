// SPDX-License-Identifier: BSD-2-Clause
/*
 * A posted receive does not show that the program is blocked on it. So a wait is reported only for
 * a process that has neither moved data nor computed between two readings.
 */
#include "tools/inspector/conclude.h"

#include "tools/inspector/deadlock.h"
#include "tools/inspector/mpi.h"
#include "tools/inspector/words.h"

#include <stdlib.h>

#include <rdma/fabric.h>

#define MAX_WAITS_PER_ENDPOINT 4

/* The registration cache is blamed from this many misses on, if they outnumber its hits. */
#define MANY_MISSES 100

/*
 * Single waits
 */

static struct phrase receive_phrase(const struct endpoint *endpoint,
				    const struct inspect_entry *entry)
{
	const struct inspect_receive *receive = &entry->receive;

	return phrase_of("%s %s for %s from %s", endpoint_phrase(endpoint).text,
			 receive->flags & FI_PEEK ? "probes" : "waits",
			 tag_phrase(endpoint, receive->flags, receive->tag, receive->ignore).text,
			 peer_phrase(endpoint, entry->peer).text);
}

static bool peer_moves_data(const struct peer *peer)
{
	return peer && peer->endpoint && peer->endpoint->process->is_active;
}

static const char *peer_condition(const struct peer *peer)
{
	if (peer && peer->endpoint && process_is_stopped(peer->endpoint->process))
		return "; that process is stopped";
	return peer_moves_data(peer) ? "; that process is moving data" : "";
}

/*
 * Returns a message that only its sender keeps from matching @receive, or NULL. The rounds of a
 * collective share a tag, so there such a message is only early.
 */
static const struct inspect_entry *find_from_other_peer(const struct endpoint *endpoint,
							const struct inspect_receive *receive)
{
	if (mpi_owns(endpoint) && mpi_decode(endpoint, receive->tag, receive->ignore).is_collective)
		return NULL;
	for (size_t i = 0; receive->flags & FI_TAGGED && i < endpoint->messages.count; i++) {
		const struct inspect_entry *entry = &endpoint->messages.items[i];

		if (entry->message.flags & FI_TAGGED &&
		    !((entry->message.tag ^ receive->tag) & ~receive->ignore))
			return entry;
	}
	return NULL;
}

static void conclude_receive(const struct analysis *analysis, const struct endpoint *endpoint,
			     const struct link *link)
{
	const struct phrase wait = receive_phrase(endpoint, link->receive);
	const struct inspect_entry *other =
		link->message ? link->message :
				find_from_other_peer(endpoint, &link->receive->receive);
	struct phrase sent;

	/* A peer that moves data may yet send the right message. */
	if (!other || peer_moves_data(link->peer)) {
		conclude_link(analysis, WAITING, endpoint, link,
			      json_sprintf("%s%s", wait.text, peer_condition(link->peer)));
		return;
	}
	sent = other_tag_phrase(endpoint, &link->receive->receive, &other->message);
	conclude_link(analysis, MISMATCH, endpoint, link,
		      other->peer == link->receive->peer ?
			      json_sprintf("%s, which sent it %s", wait.text, sent.text) :
			      json_sprintf("%s, but %s sent it %s", wait.text,
					   peer_phrase(endpoint, other->peer).text, sent.text));
}

static void conclude_send(const struct analysis *analysis, const struct endpoint *endpoint,
			  const struct link *link)
{
	const struct inspect_entry *send = link->send;
	const struct phrase tag =
		send->kind == INSPECT_RECEIVE ?
			tag_phrase(endpoint, FI_TAGGED, send->receive.tag, 0) :
			tag_phrase(endpoint, send->transfer.flags, send->transfer.tag, 0);

	conclude_link(analysis, WAITING, endpoint, link,
		      json_sprintf("%s waits for %s to receive %s%s",
				   endpoint_phrase(endpoint).text,
				   peer_phrase(endpoint, send->peer).text, tag.text,
				   peer_condition(link->peer)));
}

static void conclude_transfer(const struct analysis *analysis, const struct endpoint *endpoint,
			      const struct link *link)
{
	const struct inspect_transfer *transfer = &link->transfer->transfer;

	conclude_link(analysis, WAITING, endpoint, link,
		      json_sprintf("%s's %s of %s with %s waits for %s%s",
				   endpoint_phrase(endpoint).text, transfer_operation(transfer),
				   bytes_phrase((double)transfer->length).text,
				   peer_phrase(endpoint, link->transfer->peer).text,
				   transfer_wait(transfer), peer_condition(link->peer)));
}

static void conclude_not_ready(const struct analysis *analysis, const struct endpoint *endpoint,
			       const struct link *link)
{
	conclude_link(
		analysis, NOT_READY, endpoint, link,
		json_sprintf(
			link->peer->state.has_paused_us ?
				"%s may send no more to %s, which holds too many unexpected messages%s" :
				"%s keeps retrying packets for which %s has no room (RNR)%s",
			endpoint_phrase(endpoint).text, peer_phrase(endpoint, link->peer->key).text,
			peer_condition(link->peer)));
}

static void conclude_gap(const struct analysis *analysis, const struct endpoint *endpoint,
			 const struct link *link)
{
	conclude_link(analysis, WAITING, endpoint, link,
		      json_sprintf("%s holds back %u packets from %s, as an earlier one is missing",
				   endpoint_phrase(endpoint).text, link->peer->state.out_of_order,
				   peer_phrase(endpoint, link->peer->key).text));
}

/* Returns whether anything waits on the link. */
static bool conclude_waits(const struct analysis *analysis, const struct endpoint *endpoint,
			   const struct link *link)
{
	const bool is_refused = link->peer && peer_refuses(link->peer);
	const bool has_gap = link->peer && link->peer->state.out_of_order;

	if (link->is_explained || process_is_busy(endpoint->process))
		return false;
	if (has_gap)
		conclude_gap(analysis, endpoint, link);
	else if (link->receive)
		conclude_receive(analysis, endpoint, link);
	if (is_refused)
		conclude_not_ready(analysis, endpoint, link);
	else if (link->send)
		conclude_send(analysis, endpoint, link);
	else if (link->transfer)
		conclude_transfer(analysis, endpoint, link);
	return has_gap || link->receive || is_refused || link->send || link->transfer;
}

/*
 * Why a wait may end by itself
 */

static void find_stuck_packets(const struct analysis *analysis, const struct endpoint *endpoint)
{
	for (size_t i = 0; i < endpoint->peer_count; i++)
		if (peer_refuses(&endpoint->peers[i]))
			return;
	if (endpoint->stuck_packets && !endpoint->process->is_active)
		conclude(analysis, IN_FLIGHT, endpoint, NULL,
			 json_sprintf("%s has packets that its NIC has yet to deliver (%u)",
				      endpoint_phrase(endpoint).text, endpoint->stuck_packets));
}

static bool wait_names_process(const json_t *wait, const struct process *process)
{
	return json_integer_value(json_object_get(wait, "pid")) == process->pid ||
	       json_integer_value(json_object_get(wait, "peer_pid")) == process->pid;
}

static bool process_is_in_a_wait(const struct analysis *analysis, const struct process *process)
{
	for (int kind = SEND_DEADLOCK; kind <= WAITING; kind++)
		for (size_t i = 0; i < json_array_size(analysis->found[kind]); i++)
			if (wait_names_process(json_array_get(analysis->found[kind], i), process))
				return true;
	return false;
}

static void find_no_polls(const struct analysis *analysis, const struct process *process)
{
	if (process->polling != NOT_POLLING || process->is_active || process_is_stopped(process) ||
	    !process_is_in_a_wait(analysis, process))
		return;
	conclude(analysis, NO_POLLS, process->endpoints, NULL,
		 json_sprintf("%s is not polling for completions; it is %s",
			      process_phrase(process).text,
			      process_is_computing(process) ? "running, and probably computes" :
							      "asleep in some other call"));
}

/*
 * Dead peers and slowness
 */

static const char *const reach_texts[] = {
	[INSPECT_GONE] = "whose endpoint is gone; its process has probably exited or been killed",
	[INSPECT_UNRESPONSIVE] = "whose NIC has stopped answering",
	[INSPECT_UNREACHABLE] = "whose NIC has never answered; check the security group",
	[INSPECT_NO_AH] = "for which the NIC gives no address handle",
};

static void conclude_dead_link(const struct analysis *analysis, const struct endpoint *endpoint,
			       struct link *link)
{
	const struct phrase wait =
		link->receive ? receive_phrase(endpoint, link->receive) :
				phrase_of("%s cannot reach %s", endpoint_phrase(endpoint).text,
					  peer_phrase(endpoint, link->peer->key).text);

	link->is_explained = true;
	conclude_link(analysis, DEAD_PEER, endpoint, link,
		      json_sprintf("%s, %s", wait.text, reach_texts[link->peer->state.reach]));
}

/* A peer that has left the address vector is not missed. efa-direct has only its last error. */
static void find_dead_peers(const struct analysis *analysis, const struct waiter *waiter)
{
	const struct endpoint *endpoint = waiter->endpoint, *other;
	const struct inspect_endpoint *shown = &endpoint->shown;

	for (size_t i = 0, told = 0; i < endpoint->peer_count && told < MAX_WAITS_PER_ENDPOINT;
	     i++) {
		const struct inspect_peer *state = &endpoint->peers[i].state;

		if (state->reach && state->av_index != FI_ADDR_NOTAVAIL) {
			conclude_dead_link(analysis, endpoint, &waiter->links[i]);
			told++;
		}
	}
	if (shown->fabric == INSPECT_EFA || !shown->error_reach)
		return;
	other = job_find_address(analysis->job, &shown->error_peer);
	conclude(analysis, DEAD_PEER, endpoint, &shown->error_peer,
		 json_sprintf("%s could not reach %s, %s", endpoint_phrase(endpoint).text,
			      other ? endpoint_phrase(other).text :
				      address_phrase(&shown->error_peer).text,
			      reach_texts[shown->error_reach]));
}

static void find_slowness(const struct analysis *analysis, const struct endpoint *endpoint)
{
	const uint64_t *counts = endpoint->shown.counts;
	const unsigned long long misses = counts[INSPECT_CACHE_MISSES];

	if (counts[INSPECT_GPU_BOUNCED_BYTES])
		conclude(analysis, BOUNCING, endpoint, NULL,
			 json_sprintf("%s has bounced %s of GPU memory through the host, as %s",
				      endpoint_phrase(endpoint).text,
				      bytes_phrase((double)counts[INSPECT_GPU_BOUNCED_BYTES]).text,
				      endpoint->shown.why_bounced));
	if (misses >= MANY_MISSES && misses > counts[INSPECT_CACHE_HITS])
		conclude(
			analysis, CACHE_MISSES, endpoint, NULL,
			json_sprintf("%s has registered a buffer anew %llu times, and found one in "
				     "the registration cache %llu times",
				     endpoint_phrase(endpoint).text, misses,
				     (unsigned long long)counts[INSPECT_CACHE_HITS]));
}

static void analyse(const struct analysis *analysis)
{
	for (size_t i = 0; i < analysis->count; i++) {
		const struct waiter *waiter = &analysis->waiters[i];

		find_dead_peers(analysis, waiter);
		find_stuck_packets(analysis, waiter->endpoint);
		find_slowness(analysis, waiter->endpoint);
	}
	find_deadlocks(analysis);
	for (size_t i = 0; i < analysis->count; i++) {
		const struct waiter *waiter = &analysis->waiters[i];
		size_t told = 0;

		for (size_t j = 0; j <= waiter->endpoint->peer_count; j++) {
			const struct link *link = &waiter->links[j];

			/* A mismatch is a likely cause, so it has room after many plain waits. */
			if (told <
			    MAX_WAITS_PER_ENDPOINT * (link->receive && link->message ? 2U : 1U))
				told += conclude_waits(analysis, waiter->endpoint, link);
		}
	}
	for (size_t i = 0; i < analysis->job->count; i++)
		find_no_polls(analysis, &analysis->job->processes[i]);
}

json_t *job_conclusions(const struct job *job)
{
	struct analysis analysis = { .job = job };
	json_t *all = json_array();

	for (int kind = 0; kind < KINDS; kind++)
		analysis.found[kind] = json_array();
	for (size_t i = 0; i < job->endpoint_count; i++)
		waiter_init(ARRAY_ADD(analysis.waiters, analysis.count), job->endpoints[i]);
	analyse(&analysis);
	for (int kind = 0; kind < KINDS; kind++) {
		json_array_extend(all, analysis.found[kind]);
		json_decref(analysis.found[kind]);
	}
	for (size_t i = 0; i < analysis.count; i++)
		free(analysis.waiters[i].links);
	free(analysis.waiters);
	return all;
}
