/* SPDX-License-Identifier: BSD-2-Clause */
/* What every kind of endpoint has: its bindings, its options, its queue pair and one lock. */
#ifndef FABRIC_ENDPOINT_H
#define FABRIC_ENDPOINT_H

#include "fabric/av.h"
#include "fabric/counter.h"
#include "fabric/cq.h"
#include "nic/qp.h"

/* In the order of their options. */
enum limit {
	LIMIT_MSG,
	LIMIT_TAGGED,
	LIMIT_RMA,
	LIMIT_ATOMIC,
	LIMIT_INJECT_MSG,
	LIMIT_INJECT_TAGGED,
	LIMIT_INJECT_RMA,
	LIMIT_INJECT_ATOMIC,
	LIMITS
};

enum count {
	COUNT_SEND,
	COUNT_RECEIVE,
	COUNT_READ,
	COUNT_WRITE,
	COUNT_REMOTE_READ,
	COUNT_REMOTE_WRITE,
	COUNTS
};

struct options {
	size_t limits[LIMITS], highest_limits[LIMITS];
	size_t lowest_message_limit; /* tagged or not, and injected or not */
	size_t min_multi_receive;
	size_t rnr_retry;
	int p2p;
	bool cuda_permitted;
	bool shared_memory;
	bool rdma;
	bool homogeneous_peers;
	bool unsolicited_write;
};

/* One direction of an endpoint. */
struct side {
	struct cq *cq;
	uint64_t flags;	 /* for calls that take none */
	uint64_t always; /* FI_COMPLETION, unless completion is selective */
	size_t size;
};

struct endpoint;

enum av_event {
	AV_INSERTED_LOCAL,
	AV_WILL_REMOVE,
};

/* All but the first two run under the endpoint's lock. */
struct endpoint_kind {
	/* Opens the QP with endpoint_open_queue(). If it fails, close() must still be safe. */
	int (*enable)(struct endpoint *endpoint);

	/* Closes the QP, and frees the endpoint. */
	void (*close)(struct endpoint *endpoint);

	/* Returns whether it stopped with more to do. */
	bool (*progress)(struct endpoint *endpoint);

	/* When it needs progress if the device stays silent, or NEVER. */
	uint64_t (*deadline)(struct endpoint *endpoint);

	/* Whether it needs no progress until a CQE comes, or until it calls endpoint_wake(). */
	bool (*is_idle)(struct endpoint *endpoint);

	int (*cancel)(struct endpoint *endpoint, void *context);
	/* cq_read_through(), with this kind's progress inline. */
	ssize_t (*read)(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources);

	/* For what cannot wait until it next runs. */
	void (*on_av_event)(struct endpoint *endpoint, enum av_event event);
};

/* Why a call cannot just write to the device's rings. */
enum slow_path {
	SLOW_PATH_NOT_EXCLUSIVE = 1 << 0, /* it needs its lock, is on verbs, or is not enabled */
	SLOW_PATH_DORMANT = 1 << 1,	  /* some waiter only watches its CQ; see waiter.h */
};

struct endpoint {
	struct fid_ep fid;
	struct lock lock;
	bool enabled;
	atomic_uchar slow_path_flags;
	bool has_counters;
	const struct endpoint_kind *kind;
	struct domain *domain;
	struct av *av;
	struct side transmit, receive;
	struct counter *counters[COUNTS];
	struct qp qp;

	enum info_type info_type;
	uint64_t caps, mode, order;
	bool low_latency;
	bool wide_inject; /* its inject size takes wide WQEs */
	struct address address;
	struct options options;
	struct list in_domain;
};

static inline struct endpoint *endpoint_of(const struct fid *fid)
{
	return container_of(fid, struct endpoint, fid.fid);
}

static inline struct endpoint *endpoint_of_qp(const struct qp *qp)
{
	return container_of(qp, struct endpoint, qp);
}

static inline const struct nic *endpoint_nic(const struct endpoint *endpoint)
{
	return endpoint->domain->pd.nic;
}

static inline bool endpoint_is_dormant(const struct endpoint *endpoint)
{
	return atomic_load_explicit(&endpoint->slow_path_flags, memory_order_relaxed) &
	       SLOW_PATH_DORMANT;
}

/* Whether it is enabled and awake, drives the device's rings, and needs no lock. */
static inline bool endpoint_is_exclusive(const struct endpoint *endpoint)
{
	return !atomic_load_explicit(&endpoint->slow_path_flags, memory_order_relaxed);
}

/* Sets up a zeroed endpoint, with every kind of transfer unsupported. */
void endpoint_init(struct endpoint *endpoint, const struct endpoint_kind *kind,
		   struct domain *domain, const struct fi_info *info, enum info_type info_type);

/* The caller gives the depths, and this the rest. */
int endpoint_open_qp(struct endpoint *endpoint, struct qp_request request);

/*
 * Empties the device's CQ after a poll that found @total CQEs, and tells the application if it
 * was full. @take_cqes handles one more poll's, and returns how many.
 */
void endpoint_drain(struct endpoint *endpoint, size_t total, bool has_more,
		    int (*take_cqes)(struct endpoint *endpoint));

/*
 * Tells its waiters, and whoever sleeps on them, that the endpoint has work which no CQE announces.
 */
void endpoint_wake(struct endpoint *endpoint);

/* For a call that posts. It may leave work that no CQE announces, so the endpoint must be awake. */
static ALWAYS_INLINE void endpoint_lock_to_post(struct endpoint *endpoint)
{
	lock_take(&endpoint->lock);
	if (unlikely(endpoint_is_dormant(endpoint)))
		endpoint_wake(endpoint);
}

/*
 * Before a call returns with WQEs that FI_MORE keeps from the device. Another CPU may ring for
 * them, and its fence does not empty this one's write-combining buffers. rdma-core's
 * mmio_wc_spinunlock() fences for the same reason.
 */
static ALWAYS_INLINE void endpoint_leave_unrung(const struct endpoint *endpoint)
{
	if (endpoint->lock.needed)
		barrier_after_wqes();
}

/* Takes and drops the lock of each endpoint of a domain. */
void endpoints_quiesce(struct domain *domain);

/* Tells those that are bound to @av, whose lock must not be held. */
void endpoints_notify(const struct av *av, enum av_event event);

/* Whether the domain has endpoints, and all of them forbid P2P. */
bool endpoints_forbid_p2p(struct domain *domain);

/* options.c */
void options_init(struct endpoint *endpoint);
int options_get(struct fid *fid, int level, int name, void *value, size_t *size);
int options_set(struct fid *fid, int level, int name, const void *value, size_t size);

/* Which counter an operation goes to, by the flags of its completion. */
static inline enum count count_for(uint64_t flags)
{
	if (flags & (FI_SEND | FI_RECV))
		return flags & FI_SEND ? COUNT_SEND : COUNT_RECEIVE;
	if (flags & (FI_READ | FI_WRITE))
		return flags & FI_READ ? COUNT_READ : COUNT_WRITE;
	return flags & FI_REMOTE_READ ? COUNT_REMOTE_READ : COUNT_REMOTE_WRITE;
}

/* Counts an operation that has succeeded, by the flags of its completion. */
static ALWAYS_INLINE void endpoint_count(const struct endpoint *endpoint, uint64_t flags)
{
	if (unlikely(endpoint->has_counters))
		counter_note(endpoint->counters[count_for(flags)], true);
}

/* Reports a write with CQ data that failed here, at its target, and that has no context. */
void endpoint_fail_remote_write(struct endpoint *endpoint, int status);

/* Reports an operation that failed, which is done whether or not a completion was asked for. */
void endpoint_fail(struct endpoint *endpoint, const struct fi_cq_tagged_entry *entry,
		   const struct failure *failure);

#endif
