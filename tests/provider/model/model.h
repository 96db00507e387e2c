/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state of one seed's run. A host is a simulated node's process with one domain, and an end is
 * one endpoint on a host, from its opening to its close. A restart makes a new end.
 *
 * The state is in shared memory, as hosts may be processes of their own. A pointer to a libfabric
 * object or to a buffer is valid only on the host that made it.
 */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "support/node.h"

#define MAX_HOSTS 8
#define MAX_ENDS 24
#define MAX_OPERATIONS 6000
#define MAX_REPORTS (2 * MAX_OPERATIONS)
#define MAX_BATCH 16
#define MAX_SHM_NAMES 256

/* Times are in microseconds of the virtual clock. */
#define MILLISECONDS(count) ((uint64_t)(count)*1000)
#define SECONDS(count) MILLISECONDS((count)*1000)

/* A peer that has gone silent is probed within this time. */
#define PROBE_TIME SECONDS(3)

/* A tag is a size class, a bit for messages whose receives come late, and a variant. */
#define TAG_VARIANTS 3
#define TAG_LATE 4
#define TAG_CLASS_SHIFT 3

enum family {
	ONE_PROCESS,
	SHRUNK,
	NEIGHBOURS,
	STOCK_PEERS,
};

struct host {
	int node;
	bool is_stock, is_dead;
	bool may_not_reopen; /* see stock_may_mistake() */
	bool has_few_ahs;
	bool may_have_evicted; /* an idle sender may have lost its AH to another */
	pid_t pid;	       /* 0 if the host is the model's own process */
	int socket;
	struct node objects; /* only its info, fabric and domain are used */
	enum fi_threading threading;
};

struct end {
	struct host *host;
	size_t tx_size, rx_size;
	bool counts_deliveries; /* a counter counts writes, at FI_DELIVERY_COMPLETE */
	bool is_stalled;	/* the application makes no calls */
	bool is_closed;
	uint64_t closed_at;

	bool has_peers;	     /* the end has inserted an address */
	bool may_be_shallow; /* a registration may have failed when it met its first traffic */
	bool may_report;     /* something has happened that can cause an endpoint error */

	struct fid_ep *ep;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_eq *eq;
	struct fid_cntr *counter;
	uint8_t name[32];
	fi_addr_t addresses[MAX_ENDS]; /* FI_ADDR_NOTAVAIL for an end that is not inserted */
	bool has_removed[MAX_ENDS];
	struct buffer sum; /* the word that fetch-adds count up */
};

enum kind {
	SEND,
	RECEIVE,
	MULTI_RECEIVE,
	WRITE,
	READ,
	ADD,
	FETCH_ADD,
};

enum state {
	UNPOSTED,
	PENDING,
	SUCCEEDED,
	FAILED,
	ABANDONED, /* the operation was pending when its end closed */
};

struct operation {
	struct fi_context2 context;
	enum kind kind;
	struct end *end;  /* the end that posts the operation */
	struct end *peer; /* NULL for a receive from any source */
	bool is_tagged;
	bool is_silent; /* an fi_inject call, which has no completion */
	uint64_t tag, ignore, flags;
	size_t size, cut; /* a cut below the size makes two iovecs */
	enum memory memory;
	struct buffer local, remote;

	enum state state;
	uint64_t posted_at;
	bool may_fail, must_fail;
	bool was_cancelled;
	bool is_overwritten;	   /* the local buffer holds the pattern of an ended operation */
	bool has_receive;	   /* a receive was posted with this send in mind */
	bool has_arrived;	   /* the message, or the data of the write, was seen at the peer */
	bool is_written_off;	   /* the oracle no longer waits for the operation or its arrival */
	struct operation *receive; /* the receive that got this send's message */
	size_t offset;		   /* where in that receive's buffer the message lies */
	uint64_t fetched;
};

/* An error that may account for a message which was accepted and never arrived. */
struct report {
	struct end *end;
	struct operation *receive; /* NULL for an endpoint error or a failed inject */
	bool is_endpoint_error;
	const struct end *peer; /* the peer that the error's text names, if ours wrote that text */
	uint64_t at;
	const struct operation *accounts_for;
	uint64_t visit;
};

/* What may go wrong between two ends. */
enum trouble {
	CALM,
	DISTURBED, /* operations may fail until the faults are lifted */
	BROKEN,	   /* operations may fail from now on */
};

struct world {
	uint64_t seed, random, now;
	enum family family;
	bool with_gpus;
	uint64_t largest_class, untagged_class;
	uint64_t busy_at, calmed_at;

	struct host hosts[MAX_HOSTS];
	struct end ends[MAX_ENDS];
	struct operation operations[MAX_OPERATIONS];
	struct report reports[MAX_REPORTS];
	int host_count, end_count, operation_count, report_count;
	enum trouble troubles[MAX_ENDS][MAX_ENDS];

	char shm_names[MAX_SHM_NAMES][128];
	int shm_name_count;
};

extern struct world *world;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is being declared
#define FOR_EACH_HOST(name) \
	for (struct host *name = world->hosts; name < world->hosts + world->host_count; name++)
#define FOR_EACH_END(name) \
	for (struct end *name = world->ends; name < world->ends + world->end_count; name++)
#define FOR_EACH_OPERATION(name)                         \
	for (struct operation *name = world->operations; \
	     name < world->operations + world->operation_count; name++)
// NOLINTEND(bugprone-macro-parentheses)

#define NUMBER(array, member) ((int)((member)-world->array))
#define PICK(array) ((array)[draw(COUNT_OF(array))])

/* Prints a line of the run's history. */
#define note(format, ...) printf("%10.6f " format "\n", (double)world->now / 1e6, ##__VA_ARGS__)

static inline uint64_t draw(uint64_t below)
{
	world->random = world->random * 6364136223846793005 + 1442695040888963407;
	return (world->random >> 33) % below;
}

static inline bool one_in(uint64_t count)
{
	return !draw(count);
}

static inline size_t size_of_class(uint64_t class)
{
	static const size_t sizes[] = { 8, 40, 4000, 8900, 30000, 70000, 330000, MIB + 8 };

	return sizes[class];
}

static inline bool is_receive(const struct operation *operation)
{
	return operation->kind == RECEIVE || operation->kind == MULTI_RECEIVE;
}

static inline bool takes_msg_id(const struct operation *operation)
{
	return operation->kind == SEND || operation->kind >= ADD;
}

static inline bool leaves_mark(const struct operation *operation)
{
	return operation->kind == WRITE || operation->kind == ADD;
}

static inline bool has_inserted(const struct end *end, const struct end *peer)
{
	return end->addresses[NUMBER(ends, peer)] != FI_ADDR_NOTAVAIL;
}

static inline bool involves_stock(const struct end *a, const struct end *b)
{
	return a->host->is_stock || b->host->is_stock;
}

/* Whether two ends may talk through shm, as processes of one node do, and an end with itself. */
static inline bool are_neighbours(const struct end *a, const struct end *b)
{
	return a == b || (a->host != b->host && a->host->node == b->host->node);
}

#endif
