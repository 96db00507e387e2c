// SPDX-License-Identifier: BSD-2-Clause
#include "tools/inspector/deadlock.h"

#include "tools/inspector/words.h"

#include <stdio.h>
#include <string.h>

#define MAX_NAMES_IN_RING 8

/* Returns the rank that names the endpoint by itself, or NO_RANK. */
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

/* Whether no message can be on its way from the endpoint, or lie unseen in its NIC's queue. */
static bool endpoint_is_at_rest(const struct endpoint *endpoint)
{
	return endpoint->process->polling == POLLING && !endpoint->shown.packets_in_flight;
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
		    !link->transfer && !peer_refuses(link->peer) &&
		    !link->peer->state.out_of_order && endpoint_is_at_rest(waiter->endpoint))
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

void find_deadlocks(const struct analysis *analysis)
{
	for (size_t i = 0; i < analysis->count; i++) {
		const struct waiter *waiter = &analysis->waiters[i];

		for (size_t j = 0; j < waiter->endpoint->peer_count; j++)
			find_send_pair(analysis, waiter, &waiter->links[j]);
	}
	find_rings(analysis, SEND_DEADLOCK);
	find_rings(analysis, RECEIVE_DEADLOCK);
}
