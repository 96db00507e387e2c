/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of fi_cntr(3). */
#ifndef FABRIC_COUNTER_H
#define FABRIC_COUNTER_H

#include "fabric/waiter.h"
#include "nic/hw_counter.h"

struct counter {
	struct fid_cntr fid;
	struct domain *domain;
	struct waiter waiter;
	struct hw_counter *hardware; /* counts in place of @values, unless NULL */
	_Atomic uint64_t values[COUNTER_VALUES];
	uint64_t seen; /* the sum of both at the last fi_trywait() */
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);

/* Implements cntr_open_ext() of FI_EFA_GDA_OPS. */
int counter_open_hardware(struct fid_domain *domain, struct fi_cntr_attr *attr,
			  struct fid_cntr **fid, void *context,
			  struct gda_counter_init_attr *memory);
int counter_try_wait(struct fid *fid);

/* Counts a success or an error, unless @counter is NULL or the NIC counts for it. */
static inline void counter_note(struct counter *counter, bool success)
{
	if (likely(!counter) || counter->hardware)
		return;
	atomic_fetch_add_explicit(&counter->values[success ? COUNT_OF_SUCCESSES : COUNT_OF_ERRORS],
				  1, memory_order_release);
	waiter_signal(&counter->waiter);
}

#endif
