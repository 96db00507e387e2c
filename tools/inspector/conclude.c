// SPDX-License-Identifier: BSD-2-Clause
/*
 * A posted receive does not show that the program is blocked on it. So a wait is reported only for
 * a process in which no data has moved between two readings, and each sentence states only facts.
 */
#include "tools/inspector/conclude.h"

#include "tools/inspector/mpi.h"
#include "tools/inspector/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>

#define MAX_WAITS_PER_ENDPOINT 4
#define MAX_NAMES_IN_RING 8

/* The registration cache is blamed from this many misses on, if they outnumber its hits. */
#define MANY_MISSES 100

/* The kinds of conclusion, in the order in which they are listed. */
enum kind {
	DEAD_PEER,
	SEND_DEADLOCK,
	MISMATCH,
	RECEIVE_DEADLOCK,
	NOT_READY,
	WAITING,
	BOUNCING,
	CACHE_MISSES,
	KINDS
};

static const char *const kind_names[KINDS] = {
	[DEAD_PEER] = "dead-peer", [SEND_DEADLOCK] = "send-deadlock",
	[MISMATCH] = "mismatch",   [RECEIVE_DEADLOCK] = "receive-deadlock",
	[NOT_READY] = "not-ready", [WAITING] = "waiting",
	[BOUNCING] = "bouncing",   [CACHE_MISSES] = "cache-misses",
};

/* The first entry of each sort that an endpoint has for one peer. */
struct link {
	const struct peer *peer;
	const struct inspect_entry *receive, *message;
	const struct inspect_entry *send; /* a transfer, or the receive of MPI's answer to it */
	const struct inspect_entry *held; /* a message whose sender waits for it to be received */
	const struct inspect_entry *transfer; /* any other */
	bool is_explained;
};

/* An endpoint with a link for each of its peers, and a last one for receives from any peer. */
struct waiter {
	const struct endpoint *endpoint;
	struct link *links;
	size_t visit;
};

struct analysis {
	const struct job *job;
	struct waiter *waiters;
	size_t count;
	json_t *found[KINDS];
};

/* @peer is the address of the peer that the sentence ends on, or NULL. Takes over @text. */
static void conclude(const struct analysis *analysis, enum kind kind,
		     const struct endpoint *endpoint, const struct inspect_address *peer,
		     json_t *text)
{
	const struct endpoint *other = peer ? job_find_address(analysis->job, peer) : NULL;

	json_array_append_new(analysis->found[kind],
			      json_pack("{ss so si so? so?}", "kind", kind_names[kind], "text",
					text, "pid", endpoint->process->pid, "peer",
					peer ? json_string(address_phrase(peer).text) : NULL,
					"peer_pid",
					other ? json_integer(other->process->pid) : NULL));
}

static void conclude_link(const struct analysis *analysis, enum kind kind,
			  const struct endpoint *endpoint, const struct link *link, json_t *text)
{
	conclude(analysis, kind, endpoint, link->peer ? &link->peer->state.address : NULL, text);
}

/*
 * Links
 */

static struct link *link_of(const struct waiter *waiter, uint64_t key)
{
	const struct endpoint *endpoint = waiter->endpoint;
	const struct peer *peer = endpoint_find_peer(endpoint, key);

	return &waiter->links[peer ? (size_t)(peer - endpoint->peers) : endpoint->peer_count];
}

static bool peer_refuses(const struct peer *peer)
{
	return peer && (peer->state.is_backing_off || peer->state.has_paused_us);
}

static void keep_first(const struct inspect_entry **first, const struct inspect_entry *entry)
{
	if (!*first)
		*first = entry;
}

/* Libraries keep untagged receives from any peer posted all the time, so those say nothing. */
static void waiter_add_receive(const struct waiter *waiter, const struct inspect_entry *entry)
{
	const struct inspect_receive *receive = &entry->receive;
	struct link *link = link_of(waiter, entry->peer);
	struct mpi_tag decoded = { 0 };

	if (receive->flags & FI_TAGGED && mpi_owns(waiter->endpoint))
		decoded = mpi_decode(waiter->endpoint, receive->tag, receive->ignore);
	if (decoded.is_internal || (!(receive->flags & FI_TAGGED) && !entry->peer))
		return;
	keep_first(decoded.is_ack ? &link->send : &link->receive, entry);
}

static void waiter_add_message(const struct waiter *waiter, const struct inspect_entry *entry)
{
	const struct inspect_message *message = &entry->message;
	struct link *link = link_of(waiter, entry->peer);

	keep_first(&link->message, entry);
	keep_first(&link_of(waiter, 0)->message, entry);
	if (message->holds_sender || (message->flags & FI_TAGGED && mpi_owns(waiter->endpoint) &&
				      mpi_decode(waiter->endpoint, message->tag, 0).wants_ack))
		keep_first(&link->held, entry);
}

static void waiter_init(struct waiter *waiter, const struct endpoint *endpoint)
{
	size_t count = 0;

	waiter->endpoint = endpoint;
	for (size_t i = 0; i <= endpoint->peer_count; i++)
		ARRAY_ADD(waiter->links, count)->peer =
			i < endpoint->peer_count ? &endpoint->peers[i] : NULL;
	if (endpoint->process->is_active)
		return;
	for (size_t i = 0; i < endpoint->transfers.count; i++) {
		const struct inspect_entry *entry = &endpoint->transfers.items[i];
		struct link *link = link_of(waiter, entry->peer);

		keep_first(transfer_awaits_receive(&entry->transfer) ? &link->send :
								       &link->transfer,
			   entry);
	}
	if (endpoint->is_peeking)
		waiter_add_receive(waiter, &endpoint->shown.last_peek);
	for (size_t i = 0; i < endpoint->receives.count; i++)
		waiter_add_receive(waiter, &endpoint->receives.items[i]);
	for (size_t i = 0; i < endpoint->messages.count; i++)
		waiter_add_message(waiter, &endpoint->messages.items[i]);
}

static struct waiter *waiter_of_peer(const struct analysis *analysis, const struct peer *peer)
{
	for (size_t i = 0; peer && peer->endpoint && i < analysis->count; i++)
		if (analysis->waiters[i].endpoint == peer->endpoint)
			return &analysis->waiters[i];
	return NULL;
}

/* Returns the link that the peer of @link has back to @waiter, or NULL. */
static struct link *link_back(const struct analysis *analysis, const struct waiter *waiter,
			      const struct link *link)
{
	const struct waiter *other = waiter_of_peer(analysis, link->peer);

	for (size_t i = 0; other && i < other->endpoint->peer_count; i++)
		if (other->endpoint->peers[i].endpoint == waiter->endpoint)
			return &other->links[i];
	return NULL;
}

/*
 * Deadlocks
 */

/* Returns the rank that names the peer by itself, or NO_RANK. */
static int plain_rank_of(const struct endpoint *endpoint)
{
	return endpoint->process->shares_rank ? NO_RANK : endpoint->process->rank;
}

/* One end shows all of this, so it is found even if the peer is on another instance. */
static void find_send_pair(const struct analysis *analysis, const struct waiter *waiter,
			   struct link *link)
{
	const struct endpoint *endpoint = waiter->endpoint, *other = link->peer->endpoint;
	const int own = plain_rank_of(endpoint),
		  peer = other ? plain_rank_of(other) : link->peer->rank;
	struct link *back;
	struct phrase both;

	if (!link->send || !link->held || link->is_explained || other == endpoint)
		return;
	back = link_back(analysis, waiter, link);
	link->is_explained = true;
	if (back)
		back->is_explained = true;
	if (own != NO_RANK && peer != NO_RANK)
		both = phrase_of("ranks %d and %d", own < peer ? own : peer,
				 own < peer ? peer : own);
	else
		both = phrase_of("%s and %s", endpoint_phrase(endpoint).text,
				 peer_phrase(endpoint, link->peer->key).text);
	conclude_link(analysis, SEND_DEADLOCK, endpoint, link,
		      json_sprintf("%s each wait for the other to receive", both.text));
}

/* Returns the first link on which the waiter waits, in the way of @kind, for a known endpoint. */
static struct link *ring_link(const struct analysis *analysis, const struct waiter *waiter,
			      enum kind kind)
{
	for (size_t i = 0; i < waiter->endpoint->peer_count; i++) {
		struct link *link = &waiter->links[i];
		const struct link *back;

		if (link->is_explained || !link->peer->endpoint ||
		    link->peer->endpoint == waiter->endpoint)
			continue;
		if (kind == RECEIVE_DEADLOCK && link->receive && !link->message && !link->send &&
		    !link->transfer && !peer_refuses(link->peer))
			return link;
		back = kind == SEND_DEADLOCK && link->send ? link_back(analysis, waiter, link) :
							     NULL;
		if (back && back->held)
			return link;
	}
	return NULL;
}

static struct waiter *ring_next(const struct analysis *analysis, const struct waiter *waiter,
				enum kind kind)
{
	const struct link *link = ring_link(analysis, waiter, kind);

	return link ? waiter_of_peer(analysis, link->peer) : NULL;
}

/* Lists the ring's members in the order in which they wait, and marks their links as explained. */
static void conclude_ring(const struct analysis *analysis, const struct waiter *first,
			  enum kind kind)
{
	char names[MAX_NAMES_IN_RING * sizeof(struct phrase)] = "";
	const struct waiter *member = first;
	bool has_ranks = true;
	size_t size = 0;

	do {
		has_ranks &= plain_rank_of(member->endpoint) != NO_RANK;
		size++;
	} while ((member = ring_next(analysis, member, kind)) != first);
	for (size_t i = 0; i < size; i++) {
		struct link *link = ring_link(analysis, member, kind);
		const size_t used = strlen(names);
		const char *joint = !i ? "" : i + 1 < size ? ", " : " and ";

		if (i < MAX_NAMES_IN_RING)
			snprintf(names + used, sizeof(names) - used, "%s%s", joint,
				 has_ranks ? phrase_of("%d", member->endpoint->process->rank).text :
					     endpoint_phrase(member->endpoint).text);
		else if (i == MAX_NAMES_IN_RING)
			snprintf(names + used, sizeof(names) - used, " and %zu more", size - i);
		link->is_explained = true;
		member = waiter_of_peer(analysis, link->peer);
	}
	conclude(analysis, kind, first->endpoint, NULL,
		 json_sprintf("%s%s each wait for the %s to %s", has_ranks ? "ranks " : "", names,
			      size == 2 ? "other" : "next",
			      kind == SEND_DEADLOCK ? "receive" : "send"));
}

/* A walk that meets its own mark has gone round a ring. */
static void find_rings(const struct analysis *analysis, enum kind kind)
{
	for (size_t i = 0; i < analysis->count; i++)
		analysis->waiters[i].visit = 0;
	for (size_t walk = 1; walk <= analysis->count; walk++) {
		struct waiter *waiter = &analysis->waiters[walk - 1];

		for (; waiter && !waiter->visit; waiter = ring_next(analysis, waiter, kind))
			waiter->visit = walk;
		if (waiter && waiter->visit == walk)
			conclude_ring(analysis, waiter, kind);
	}
}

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

static const char *peer_condition(const struct peer *peer)
{
	return peer && peer->endpoint && !strcmp(peer->endpoint->process->state, "stopped") ?
		       "; that process is stopped" :
		       "";
}

/* Returns a message that only its sender keeps from matching @receive, or NULL. */
static const struct inspect_entry *find_from_other_peer(const struct endpoint *endpoint,
							const struct inspect_receive *receive)
{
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

	if (!other) {
		conclude_link(analysis, WAITING, endpoint, link,
			      json_sprintf("%s%s", wait.text, peer_condition(link->peer)));
		return;
	}
	sent = tag_phrase(endpoint, other->message.flags, other->message.tag, 0);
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
	const bool is_refused = peer_refuses(link->peer);
	const bool has_gap = link->peer && link->peer->state.out_of_order;

	if (link->is_explained || endpoint->process->is_active)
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
		find_slowness(analysis, waiter->endpoint);
		for (size_t j = 0; j < waiter->endpoint->peer_count; j++)
			find_send_pair(analysis, waiter, &waiter->links[j]);
	}
	find_rings(analysis, SEND_DEADLOCK);
	find_rings(analysis, RECEIVE_DEADLOCK);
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
