/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of this process's QPs, with the send and receive doorbells of each. */
#ifndef SIM_DOORBELLS_H
#define SIM_DOORBELLS_H

#include "device/qp.h"

/* Each doorbell counts the entries that have been written to its ring, modulo 65,536. */
union sim_doorbells {
	struct {
		_Atomic uint32_t send, receive;
	};
	_Atomic uint64_t both;
};

/* The doorbells of all QPs lie together, so that one short loop finds any that was rung. */
extern struct sim_doorbell_table {
	_Atomic uint32_t count;
	struct sim_bar_range memory;
	union sim_doorbells *rung;
	union sim_doorbells served[SIM_PROCESS_QPS];
	struct sim_qp *qps[SIM_PROCESS_QPS];
} doorbell_table;

static inline bool doorbells_differ(uint32_t index)
{
	return atomic_load_explicit(&doorbell_table.rung[index].both, memory_order_relaxed) !=
	       atomic_load_explicit(&doorbell_table.served[index].both, memory_order_relaxed);
}

/* Returns whether any QP has a doorbell that is rung and not yet served. Needs no lock. */
static inline bool rings_were_rung(void)
{
	for (uint32_t i = atomic_load_explicit(&doorbell_table.count, memory_order_acquire); i--;)
		if (doorbells_differ(i))
			return true;
	return false;
}

static inline struct sim_qp *rings_qp_at(uint16_t index)
{
	return doorbell_table.qps[index];
}

static inline union sim_doorbells *sim_qp_doorbells(const struct sim_qp *qp)
{
	return &doorbell_table.rung[qp->index];
}

/* any_ring_exposed is set once the program has been given a ring of any QP or CQ. */
extern atomic_bool any_ring_exposed;

extern _Atomic uint32_t unattended_qps;

/* Returns whether any QP is driven outside the calls that run the device. Needs no lock. */
static inline bool rings_are_unattended(void)
{
	return atomic_load_explicit(&unattended_qps, memory_order_relaxed);
}

/*
 * The functions below run under the device's lock. doorbells_allocate() sets @qp->index, and
 * returns 0 or an errno.
 */
int doorbells_allocate(struct sim_qp *qp);
void doorbells_free(const struct sim_qp *qp);
void doorbells_clear(uint32_t index);

#endif
