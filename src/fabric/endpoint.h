/* SPDX-License-Identifier: BSD-2-Clause */
/* The part that all kinds of endpoint share: bindings, options, a QP and one lock. */
#ifndef FABRIC_ENDPOINT_H
#define FABRIC_ENDPOINT_H

#include "base/inspect.h"
#include "fabric/av.h"
#include "fabric/counter.h"
#include "fabric/cq.h"
#include "nic/qp.h"

#define INITIATING (FI_SEND | FI_READ | FI_WRITE)

/* The limits on an operation's size, in the order of their FI_OPT_* numbers. */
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

struct options {
	size_t limits[LIMITS], highest_limits[LIMITS];
	size_t lowest_message_limit; /* the least of the four limits on messages */
	/*
	 * FI_OPT_MAX_MSG_SIZE is not enforced, as by stock: aws-ofi-nccl sends more than it sets.
	 */
	size_t stated_max_msg_size;
	size_t min_multi_receive;
	size_t rnr_retry;
	int p2p;
	bool cuda_permitted;
	bool shared_memory;
	bool rdma;
	bool homogeneous_peers;
	bool unsolicited_write;
	bool ordered_writes; /* each aligned ORDERED_BLOCK of a write must land in order */
};

/* The transmit side or the receive side of an endpoint. */
struct side {
	struct cq *cq;
	struct cq *uncounted_cq; /* the same once enabled, but NULL if the endpoint has counters */
	uint64_t flags;		 /* the op_flags, for calls that take no flags */
	uint64_t always;	 /* FI_COMPLETION, unless completion is selective */
	size_t size;
	bool asks_for_completion; /* the application itself has put FI_COMPLETION in the flags */
};

struct endpoint;

/* The errors that have gone to standard error lately, and are not to be printed again yet. */
struct printed_errors {
	uint64_t since;
	uint64_t statuses; /* a bit for each */
};

enum av_event {
	AV_INSERTED_FIRST, /* the AV has got its first address */
	AV_INSERTED_LOCAL, /* an insert has ended, and the AV has addresses of this node */
	AV_WILL_REMOVE,	   /* fi_av_remove() is about to remove addresses */
};

/* What differs between kinds of endpoint. All but enable() and close() run under its lock. */
struct endpoint_kind {
	/* Opens the QP with endpoint_open_qp(). If this fails, close() must still be safe. */
	int (*enable)(struct endpoint *endpoint);

	/*
	 * Makes progress on a closing endpoint, and returns whether it still has something to send.
	 * @waited is 0 only in the first call. It may be NULL.
	 */
	bool (*linger)(struct endpoint *endpoint, uint64_t waited);

	/* Closes the QP, and frees the endpoint. */
	void (*close)(struct endpoint *endpoint);

	/* Makes progress. Returns whether work is left that another call could do at once. */
	bool (*progress)(struct endpoint *endpoint);

	/* Returns the time at which the endpoint needs progress even without a CQE, or NEVER. */
	uint64_t (*deadline)(struct endpoint *endpoint);

	/* Whether the endpoint needs no progress until a CQE comes or it calls endpoint_wake(). */
	bool (*is_idle)(struct endpoint *endpoint);

	/* Implements fi_cancel(). It may be NULL. */
	int (*cancel)(struct endpoint *endpoint, void *context);

	/* Reads a CQ whose only endpoint this is, as cq_read_through() does. */
	ssize_t (*read)(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources);

	/* Reports a change of the AV that cannot wait until the endpoint's next progress. */
	void (*on_av_event)(struct endpoint *endpoint, enum av_event event);

	/*
	 * Reports the domain's first unreachable RMA target. It may be NULL. Under
	 * FI_THREAD_DOMAIN, another thread may be using the endpoint meanwhile.
	 */
	void (*on_p2p_lost)(struct endpoint *endpoint);

	/* Returns whether it could destroy an AH that no address vector needs. It may be NULL. */
	bool (*release_ah)(struct endpoint *endpoint);

	/* Prepares for CQEs of requests that the application posts. Only efa-direct has this. */
	void (*distrust_cqes)(struct endpoint *endpoint);
};

/* The reasons for which a call cannot take the fast path to the device's rings. */
enum slow_path {
	SLOW_PATH_NOT_EXCLUSIVE = 1 << 0, /* it needs a lock, is on verbs, or is not enabled */
	SLOW_PATH_DORMANT = 1 << 1,	  /* a waiter has stopped polling it; see waiter.h */
};

struct endpoint {
	struct fid_ep fid;
	struct lock lock;
	bool enabled;
	atomic_uchar slow_path_flags;
	bool has_counters; /* other than hardware counters */
	const struct endpoint_kind *kind;
	struct domain *domain;
	struct av *av;
	struct side transmit, receive;
	struct counter *counters[COUNTS];
	struct qp qp;

	enum info_type info_type;
	uint64_t caps, mode, order;
	bool low_latency;
	bool wide_inject; /* its inject size needs wide WQEs */
	struct address address;
	struct options options;
	struct list in_domain;
	bool has_chosen_cqs; /* its QP has its device CQs, or soon will; under the domain's lock */
	bool is_closing;
	atomic_bool owes_handshakes; /* P2P was lost, and its peers have yet to be told */
	struct eq *_Atomic eq;
	struct printed_errors printed;
	struct inspect inspect;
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

/* Whether the endpoint is enabled, is not dormant, drives the device's rings and needs no lock. */
static inline bool endpoint_is_exclusive(const struct endpoint *endpoint)
{
	return !atomic_load_explicit(&endpoint->slow_path_flags, memory_order_relaxed);
}

/* Initialises a zeroed endpoint. The caller then fills in the transfer operations that it has. */
void endpoint_init(struct endpoint *endpoint, const struct endpoint_kind *kind,
		   struct domain *domain, const struct fi_info *info, enum info_type info_type);

/* Opens the endpoint's QP. The caller sets the sizes in @request, and this sets the rest. */
int endpoint_open_qp(struct endpoint *endpoint, struct qp_request request);

/*
 * Drains the device's CQ after a poll that found @total CQEs, and reports an overrun to the
 * application if the CQ was full. @take_cqes polls once more, and returns the number of CQEs.
 */
void endpoint_drain(struct endpoint *endpoint, size_t total, bool has_more,
		    int (*take_cqes)(struct endpoint *endpoint));

/* Tells the endpoint's waiters, and threads that sleep on them, of work that no CQE announces. */
void endpoint_wake(struct endpoint *endpoint);

/*
 * Takes the lock for a call that posts. Such a call may leave work that no CQE announces, so a
 * dormant endpoint is woken.
 */
static ALWAYS_INLINE void endpoint_lock_to_post(struct endpoint *endpoint)
{
	lock_take(&endpoint->lock);
	if (unlikely(endpoint_is_dormant(endpoint)))
		endpoint_wake(endpoint);
}

/*
 * Must be called before returning with WQEs whose doorbell FI_MORE has put off. Another CPU may
 * ring it, and that CPU's fence does not empty this one's write-combining buffers. rdma-core's
 * mmio_wc_spinunlock() fences for the same reason.
 */
static ALWAYS_INLINE void endpoint_leave_unrung(const struct endpoint *endpoint)
{
	if (endpoint->lock.needed)
		barrier_after_wqes();
}

/* Waits until each call that holds the lock of one of the domain's endpoints has dropped it. */
void endpoints_quiesce(struct domain *domain);

/* Reports @event to the endpoints that are bound to @av. The AV's lock must not be held. */
void endpoints_notify(const struct av *av, enum av_event event);

/* Calls on_p2p_lost() of each endpoint of the domain. */
void endpoints_notify_p2p_lost(struct domain *domain);

/*
 * Makes room in the NIC's table of AHs, and returns whether it could. @caller is NULL, or else an
 * endpoint whose lock is held; no lock is then waited for, as that would break the lock order.
 */
bool endpoints_release_ah(struct domain *domain, const struct endpoint *caller);

/* Whether the domain has endpoints, and all of them forbid P2P. */
bool endpoints_forbid_p2p(struct domain *domain);

/* options.c */
void options_init(struct endpoint *endpoint);
int options_get(struct fid *fid, int level, int name, void *value, size_t *size);
int options_set(struct fid *fid, int level, int name, const void *value, size_t size);

/* Returns the counter for an operation whose completion has @flags. */
static inline enum count count_for(uint64_t flags)
{
	if (flags & (FI_SEND | FI_RECV))
		return flags & FI_SEND ? COUNT_SEND : COUNT_RECEIVE;
	if (flags & (FI_READ | FI_WRITE))
		return flags & FI_READ ? COUNT_READ : COUNT_WRITE;
	return flags & FI_REMOTE_READ ? COUNT_REMOTE_READ : COUNT_REMOTE_WRITE;
}

/* Counts an operation of @length bytes that has succeeded, by the flags of its completion. */
static ALWAYS_INLINE void endpoint_count(const struct endpoint *endpoint, uint64_t flags,
					 size_t length)
{
	if (unlikely(endpoint->has_counters))
		counter_note(endpoint->counters[count_for(flags)], COUNT_OF_SUCCESSES, length);
}

/* errors.c. Reports an error that belongs to no operation. @peer may be NULL. */
void endpoint_report_error(struct endpoint *endpoint, int status, const struct address *peer);

/* Reports, at its target, a write with CQ data that failed. The entry has no context. */
void endpoint_fail_remote_write(struct endpoint *endpoint, int status);

/* Reports a failed operation, whether or not the application asked for its completion. */
void endpoint_fail(struct endpoint *endpoint, const struct fi_cq_tagged_entry *entry,
		   const struct failure *failure);

#endif
