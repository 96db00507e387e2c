/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A waiter is the part that a completion queue and a counter have in common. Its members are the
 * endpoints that are bound to it. A read makes progress on the members, and a thread can sleep on
 * the waiter until a member needs progress.
 *
 * Each endpoint has its own device CQ, so every idle member would make a read cost more. If there
 * are more than a few members, an idle one therefore becomes dormant. A read then only scans it: it
 * loads one byte of the device CQ, for SCAN_BATCH dormant members in turn. A dormant member gets
 * progress when that byte changes, when it calls endpoint_wake(), and now and then in any case.
 */
#ifndef FABRIC_WAITER_H
#define FABRIC_WAITER_H

#include "fabric/domain.h"
#include "fabric/wait_set.h"

struct endpoint;

#define SCAN_BATCH 16

struct member {
	const uint8_t *watched; /* from qp_watch(), at the last review */
	uint8_t value;		/* the value of *watched while there is no CQE */
	struct endpoint *endpoint;
	uint64_t armed_until; /* the deadline of a dormant member whose CQ is still armed, or 0 */
};

struct waiter {
	struct lock lock; /* taken before an endpoint's lock */

	/* The active members, then the dormant ones, then SCAN_BATCH dummies that never change. */
	struct member *members;
	size_t member_count, active_count;
	size_t next_scan, next_turn; /* positions among the dormant members */
	uint32_t countdown;	     /* reads until the next review */
	atomic_bool has_wakeup;	     /* a dormant member has called endpoint_wake() */

	struct endpoint *only; /* a CQ's only member; a change of members clears it */
	atomic_uint bindings;

	enum fi_wait_obj kind;
	int epoll_fd; /* holds the two fds below and each member's channel; or -1 */
	int event_fd, timer_fd;
	atomic_bool armed;
	atomic_uint sleepers;
	struct wait_set_member in_set;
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

/*
 * Does the work of waiter_progress() and returns true, if all members are dormant and a scan finds
 * no CQE. It is only for a waiter that needs no lock.
 */
static ALWAYS_INLINE bool waiter_progress_fast(struct waiter *waiter)
{
	const size_t next = waiter->next_scan + SCAN_BATCH;
	const struct member *member = waiter->members + waiter->next_scan;

	ASSERT(!waiter->lock.needed);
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

/*
 * Makes the descriptor readable at the next new event. The caller must then check for older ones.
 */
void waiter_arm(struct waiter *waiter);

void waiter_signal_slow(struct waiter *waiter);

/* Wakes the threads that sleep on the waiter. */
static inline void waiter_signal(struct waiter *waiter)
{
	if (unlikely(waiter_can_sleep(waiter)))
		waiter_signal_slow(waiter);
}

enum wait_result {
	WAIT_IS_OVER,
	WAIT_TIMED_OUT,
	WAIT_INTERRUPTED, /* a signal handler has run in this thread */
};

/* Makes progress until @is_over returns true, or until the time @deadline. */
enum wait_result waiter_wait(struct waiter *waiter, uint64_t deadline,
			     bool (*is_over)(void *argument), void *argument);

/* Implements FI_GETWAIT and FI_GETWAITOBJ. */
static inline int waiter_control(const struct waiter *waiter, int command, void *argument)
{
	return wait_object_control(waiter->kind, waiter->epoll_fd, command, argument);
}

#endif
