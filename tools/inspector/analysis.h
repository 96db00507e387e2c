/* SPDX-License-Identifier: BSD-2-Clause */
/* What each endpoint of a job waits for from each peer, and the conclusions so far. */
#ifndef TOOLS_INSPECTOR_ANALYSIS_H
#define TOOLS_INSPECTOR_ANALYSIS_H

#include "tools/inspector/job.h"

#include <jansson.h>

/* The kinds of conclusion, in the order in which they are listed. */
enum kind {
	DEAD_PEER,
	SEND_DEADLOCK,
	MISMATCH,
	RECEIVE_DEADLOCK,
	NOT_READY,
	WAITING,
	IN_FLIGHT,
	NO_POLLS,
	BOUNCING,
	CACHE_MISSES,
	KINDS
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

/* Whether the process moves data or computes, and so waits for nothing. */
bool process_is_busy(const struct process *process);

/* Fills in a zeroed waiter. In a process that is busy, its links stay empty. */
void waiter_init(struct waiter *waiter, const struct endpoint *endpoint);

/* Returns NULL for a peer whose process was not read. */
struct waiter *waiter_of_peer(const struct analysis *analysis, const struct peer *peer);

/* Returns the link that the peer of @link has back to @waiter, or NULL. */
struct link *link_back(const struct analysis *analysis, const struct waiter *waiter,
		       const struct link *link);

/* Whether the peer takes no packets for now. */
bool peer_refuses(const struct peer *peer);

/* @peer is the address of the peer that the sentence ends on, or NULL. Takes over @text. */
void conclude(const struct analysis *analysis, enum kind kind, const struct endpoint *endpoint,
	      const struct inspect_address *peer, json_t *text);
void conclude_link(const struct analysis *analysis, enum kind kind, const struct endpoint *endpoint,
		   const struct link *link, json_t *text);

#endif
