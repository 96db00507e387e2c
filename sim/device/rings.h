/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The send and receive rings of this process's QPs, and their doorbells. The device reads each
 * entry once, when its doorbell has been rung, and is strict about what it finds.
 */
#ifndef SIM_RINGS_H
#define SIM_RINGS_H

#include "device/qp.h"

/* Each counts the entries that have been written so far, modulo 65,536. */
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

/* It needs no lock. */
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

/* Says that the program has been given the rings. */
void sim_qp_expose(struct sim_qp *qp);

/* Says that a library has them, so that a program may find a way to them. */
void sim_rings_are_mapped(void);

/* Says that a verb is about to write them. Such a call fails by itself under a `fail` fault. */
static inline void sim_qp_note_verbs(struct sim_qp *qp)
{
	__atomic_store_n(&qp->rings.by_verbs, true, __ATOMIC_RELAXED);
}

extern atomic_bool any_ring_exposed;

/* Whether any QP is driven from outside of the calls that run the device. It needs no lock. */
bool rings_are_unattended(void);

/* The rest is under the device's lock. */
int rings_open(struct sim_qp *qp);
void rings_close(struct sim_qp *qp, bool inherited);
void rings_reset(struct sim_qp *qp);

/* Takes the entries that doorbells have been rung for. */
void rings_serve(const char *call);

/* For the watcher: notes the QPs whose doorbells no call has served. Returns whether there are any.
 */
bool rings_find_unattended(void);

bool rings_have_deferred_work(void);

/* These look for entries that were written and never rung: for long now, or at the QP's end. */
void rings_audit(uint64_t now);
void rings_check_all_rung(const struct sim_qp *qp);

/* A finding if the checker is on, and otherwise a message. @call may be NULL. */
SIM_PRINTF(2) void ring_mistake(const char *call, const char *format, ...);

#endif
