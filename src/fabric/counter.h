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
	bool counts_bytes;
	uint64_t seen; /* the sum of both at the last fi_trywait() */
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);

/* Implements cntr_open_ext() of FI_EFA_GDA_OPS. */
int counter_open_hardware(struct fid_domain *domain, struct fi_cntr_attr *attr,
			  struct fid_cntr **fid, void *context,
			  struct gda_counter_init_attr *memory);
int counter_try_wait(struct fid *fid);

/* Counts an error, or a success of @length bytes, unless @counter is NULL or the NIC counts. */
static inline void counter_note(struct counter *counter, enum counter_value which, size_t length)
{
	if (likely(!counter) || counter->hardware)
		return;
	atomic_fetch_add_explicit(&counter->values[which],
				  counter->counts_bytes && which == COUNT_OF_SUCCESSES ? length : 1,
				  memory_order_release);
	waiter_signal(&counter->waiter);
}

#endif
