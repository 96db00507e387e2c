/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What completion queues and counters have in common: reading one drives the endpoints that are
 * bound to it, and one can be slept on until any of those needs driving.
 *
 * Each endpoint has a device CQ of its own, so a read would cost more with each idle member. Among
 * more than a few, an idle one therefore dozes: a read loads one byte of its CQ, and only of
 * GLANCES such members in turn. It is driven again when that byte changes or it calls
 * endpoint_wake(), and now and then in any case.
 */
#ifndef FABRIC_WAITER_H
#define FABRIC_WAITER_H

#include "fabric/domain.h"

struct endpoint;

#define SCAN_BATCH 16

struct member {
	const uint8_t *watched; /* from qp_watch(), at the last review */
	uint8_t value;		/* that it has while there is no CQE */
	struct endpoint *endpoint;
};

struct waiter {
	struct lock lock; /* taken before an endpoint's */

	/* First those that are awake, then those that doze, and then GLANCES that never change. */
	struct member *members;
	size_t member_count, active_count;
	size_t next_scan, next_turn; /* positions among those that doze */
	uint32_t countdown;	     /* reads until the next review */
	atomic_bool has_wakeup;	     /* a dozing member has called endpoint_wake() */

	struct endpoint *only; /* for a CQ, which sets it; a change of members clears it */
	atomic_uint bindings;

	enum fi_wait_obj kind;
	int epoll_fd; /* an epoll set of the two below and each member's device; or -1 */
	int event_fd, timer_fd;
	atomic_bool armed;
	atomic_uint sleepers;
};

int waiter_open(struct waiter *waiter, const struct domain *domain, enum fi_wait_obj kind);
void waiter_close(struct waiter *waiter);

static inline bool waiter_can_sleep(const struct waiter *waiter)
{
	return waiter->epoll_fd >= 0;
}

/* Adding an endpoint that is a member already, or removing one that is not, does nothing. */
int waiter_add(struct waiter *waiter, struct endpoint *endpoint);
void waiter_remove(struct waiter *waiter, struct endpoint *endpoint);

void waiter_progress(struct waiter *waiter);

static inline void waiter_note_wakeup(struct waiter *waiter)
{
	atomic_store_explicit(&waiter->has_wakeup, true, memory_order_release);
}

static ALWAYS_INLINE bool member_has_cqe(const struct member *member)
{
	return atomic_load_explicit((const _Atomic uint8_t *)member->watched,
				    memory_order_relaxed) != member->value;
}

/* Under the lock. Does all of waiter_progress() and returns true, if that is only to glance. */
static ALWAYS_INLINE bool waiter_progress_fast(struct waiter *waiter)
{
	const size_t next = waiter->next_scan + SCAN_BATCH;
	const struct member *member = waiter->members + waiter->next_scan;

	if (waiter->active_count || waiter->countdown == 1 ||
	    atomic_load_explicit(&waiter->has_wakeup, memory_order_relaxed))
		return false;
#pragma GCC unroll 16
	for (const struct member *end = member + SCAN_BATCH; member != end; member++)
		if (unlikely(member_has_cqe(member)))
			return false;
	waiter->next_scan = next < waiter->member_count ? next : 0;
	waiter->countdown--;
	return true;
}

/* From now on, anything new makes the descriptor readable. Look for what is old after this. */
void waiter_arm(struct waiter *waiter);

void waiter_signal_slow(struct waiter *waiter);

/* Wakes whoever sleeps on it. */
static inline void waiter_signal(struct waiter *waiter)
{
	if (unlikely(waiter_can_sleep(waiter)))
		waiter_signal_slow(waiter);
}

/*
 * Drives progress until @is_over says so. Returns false if @timeout_ms, unless negative, ran out.
 */
bool waiter_wait(struct waiter *waiter, int timeout_ms, bool (*is_over)(void *argument),
		 void *argument);

/* FI_GETWAIT and FI_GETWAITOBJ. */
int waiter_control(const struct waiter *waiter, int command, void *argument);

#endif
