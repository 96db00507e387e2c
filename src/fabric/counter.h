/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of fi_cntr(3). */
#ifndef FABRIC_COUNTER_H
#define FABRIC_COUNTER_H

#include "fabric/waiter.h"

struct counter {
	struct fid_cntr fid;
	struct domain *domain;
	struct waiter waiter;
	_Atomic uint64_t successes, errors;
	uint64_t seen; /* the sum of both at the last fi_trywait() */
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);
int counter_try_wait(struct fid *fid);

/* Counts a success or an error, unless @counter is NULL. */
static inline void counter_note(struct counter *counter, bool success)
{
	if (likely(!counter))
		return;
	atomic_fetch_add_explicit(success ? &counter->successes : &counter->errors, 1,
				  memory_order_release);
	waiter_signal(&counter->waiter);
}

#endif
