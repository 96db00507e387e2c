// SPDX-License-Identifier: BSD-2-Clause
#include "tools/inspector/analysis.h"

#include "tools/inspector/mpi.h"
#include "tools/inspector/words.h"

#include <rdma/fabric.h>

static const char *const kind_names[KINDS] = {
	[DEAD_PEER] = "dead-peer", [SEND_DEADLOCK] = "send-deadlock",
	[MISMATCH] = "mismatch",   [RECEIVE_DEADLOCK] = "receive-deadlock",
	[NOT_READY] = "not-ready", [WAITING] = "waiting",
	[IN_FLIGHT] = "in-flight", [NO_POLLS] = "not-polling",
	[BOUNCING] = "bouncing",   [CACHE_MISSES] = "cache-misses",
};

void conclude(const struct analysis *analysis, enum kind kind, const struct endpoint *endpoint,
	      const struct inspect_address *peer, json_t *text)
{
	const struct endpoint *other = peer ? job_find_address(analysis->job, peer) : NULL;

	json_array_append_new(analysis->found[kind],
			      json_pack("{ss so si so? so?}", "kind", kind_names[kind], "text",
					text, "pid", endpoint->process->pid, "peer",
					peer ? json_string(address_phrase(peer).text) : NULL,
					"peer_pid",
					other ? json_integer(other->process->pid) : NULL));
}

void conclude_link(const struct analysis *analysis, enum kind kind, const struct endpoint *endpoint,
		   const struct link *link, json_t *text)
{
	conclude(analysis, kind, endpoint, link->peer ? &link->peer->state.address : NULL, text);
}

static struct link *link_of(const struct waiter *waiter, uint64_t key)
{
	const struct endpoint *endpoint = waiter->endpoint;
	const struct peer *peer = endpoint_find_peer(endpoint, key);

	return &waiter->links[peer ? (size_t)(peer - endpoint->peers) : endpoint->peer_count];
}

bool peer_refuses(const struct peer *peer)
{
	return peer->state.is_backing_off || peer->state.has_paused_us;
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

bool process_is_busy(const struct process *process)
{
	return process->is_active || process_is_computing(process);
}

void waiter_init(struct waiter *waiter, const struct endpoint *endpoint)
{
	size_t count = 0;

	waiter->endpoint = endpoint;
	for (size_t i = 0; i <= endpoint->peer_count; i++)
		ARRAY_ADD(waiter->links, count)->peer =
			i < endpoint->peer_count ? &endpoint->peers[i] : NULL;
	if (process_is_busy(endpoint->process))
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

struct waiter *waiter_of_peer(const struct analysis *analysis, const struct peer *peer)
{
	for (size_t i = 0; peer && peer->endpoint && i < analysis->count; i++)
		if (analysis->waiters[i].endpoint == peer->endpoint)
			return &analysis->waiters[i];
	return NULL;
}

struct link *link_back(const struct analysis *analysis, const struct waiter *waiter,
		       const struct link *link)
{
	const struct waiter *other = waiter_of_peer(analysis, link->peer);

	for (size_t i = 0; other && i < other->endpoint->peer_count; i++)
		if (other->endpoint->peers[i].endpoint == waiter->endpoint)
			return &other->links[i];
	return NULL;
}
