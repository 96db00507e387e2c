/* SPDX-License-Identifier: BSD-2-Clause */
/* A copy of what one process shows, with every text ended and every enumeration in range. */
#ifndef TOOLS_INSPECTOR_PROCESS_H
#define TOOLS_INSPECTOR_PROCESS_H

#include "src/include/inspect_layout.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define NO_RANK (-1)

struct endpoint;
struct tag_layout;

struct entries {
	struct inspect_entry *items;
	size_t count;
};

struct peer {
	uint64_t key;
	struct inspect_peer state;
	struct endpoint *endpoint; /* the peer itself, if its process was read too */
	int rank;		   /* as its messages give it, or NO_RANK */
};

struct endpoint {
	struct inspect_endpoint shown;
	struct process *process;
	struct entries receives, messages, transfers;
	struct peer *peers; /* sorted by key */
	size_t peer_count;
	bool is_peeking;	/* its last peek was made since the reading before */
	uint32_t stuck_packets; /* those in flight, if the reading before had some too */
};

/* Whether a process has looked for completions since the reading before. */
enum polling {
	POLLING_UNKNOWN,
	NOT_POLLING,
	POLLING,
};

struct process {
	pid_t pid;
	char program[32];
	const char *state;
	char problem[160]; /* why the process could not be read, or empty */
	int rank;
	bool shares_rank;		 /* with a process of another job */
	const struct tag_layout *layout; /* its MPI library's, or NULL */
	bool is_active;			 /* data has moved since the reading before */
	enum polling polling;
	struct endpoint *endpoints; /* sorted by number */
	struct inspect_p2p *verdicts;
	size_t endpoint_count, verdict_count;
};

/* Leaves a problem in @process if nothing could be read. */
void process_read(struct process *process, pid_t pid);
void process_free(struct process *process);

bool process_is_stopped(const struct process *process);

/* Whether the process runs without polling, and so cannot be waiting for a completion. */
bool process_is_computing(const struct process *process);

/* Whether the process has the file that the provider keeps. */
bool process_has_file(pid_t pid);

/* Returns NULL for any peer, and for one that the endpoint does not show. */
struct peer *endpoint_find_peer(const struct endpoint *endpoint, uint64_t key);

/* The receives that are posted, which on efa-direct have no entries. */
uint64_t endpoint_posted_receives(const struct endpoint *endpoint);

/* Adds a zeroed item to an array that grows by doubling. Exits if there is no memory. */
#define ARRAY_ADD(array, count)                                                    \
	((array) = array_make_room(array, count, sizeof(__typeof__(*(array))[1])), \
	 &(array)[(count)++])
void *array_make_room(void *array, size_t count, size_t size);

#endif
