/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What completion queues and counters have in common: reading one drives the endpoints that are
 * bound to it, and one can be slept on until any of those needs driving.
 */
#ifndef FABRIC_WAITER_H
#define FABRIC_WAITER_H

#include "fabric/domain.h"

struct endpoint;

struct waiter {
	struct lock lock; /* taken before an endpoint's */
	struct endpoint **members;
	size_t member_count;
	struct endpoint *only; /* the one member, if nothing needs a lock */
	atomic_uint bindings;

	enum fi_wait_obj kind;
	int poller; /* an epoll set of the two below and each member's device; or -1 */
	int bell, timer;
	atomic_bool armed;
	atomic_uint sleepers;
};

int waiter_open(struct waiter *waiter, const struct domain *domain, enum fi_wait_obj kind);
void waiter_close(struct waiter *waiter);

static inline bool waiter_can_sleep(const struct waiter *waiter)
{
	return waiter->poller >= 0;
}

/* Adding an endpoint that is a member already, or removing one that is not, does nothing. */
int waiter_add(struct waiter *waiter, struct endpoint *endpoint);
void waiter_remove(struct waiter *waiter, struct endpoint *endpoint);

void waiter_progress(struct waiter *waiter);

/* From now on, anything new makes the descriptor readable. Look for what is old after this. */
void waiter_arm(struct waiter *waiter);

void waiter_ring_slowly(struct waiter *waiter);

/* Wakes whoever sleeps on it. */
static inline void waiter_ring(struct waiter *waiter)
{
	if (unlikely(waiter_can_sleep(waiter)))
		waiter_ring_slowly(waiter);
}

/*
 * Drives progress until @is_over says so. Returns false if @timeout_ms, unless negative, ran out.
 */
bool waiter_wait(struct waiter *waiter, int timeout_ms, bool (*is_over)(void *argument),
		 void *argument);

/* FI_GETWAIT and FI_GETWAITOBJ. */
int waiter_control(const struct waiter *waiter, int command, void *argument);

#endif
