/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device's side of a CQ: writing CQEs, reading the doorbell and raising events. These functions
 * run under the device's lock, unless a comment says otherwise.
 */
#ifndef SIM_CQ_RING_H
#define SIM_CQ_RING_H

#include "device/counting.h"
#include "device/cq.h"

/* The device leaves this in a doorbell that it has read, so that it can tell the next store. */
#define CQ_DOORBELL_IS_READ EFA_CQ_DOORBELL_RESERVED

/* cqs_add() and cqs_remove() maintain the list of this process's CQs. */
void cqs_add(struct sim_cq *cq);
void cqs_remove(const struct sim_cq *cq);

/* Acts on a new value of the CQ's doorbell. Returns whether that armed the CQ. */
bool cq_read_doorbell(struct sim_cq *cq, bool may_be_hidden);

/* Frees the CQ's entries up to a total of @count consumed. */
void cq_consume_to(struct sim_cq *cq, uint32_t count);
void cq_mark_armed(struct sim_cq *cq);

/* Tells the senders to each QP that receives into @cq whether to wake this process. */
void cq_set_alarms(const struct sim_cq *cq);

/* Writing a CQE ends the NIC's hold on @inflight. */
void cq_write(struct sim_cq *cq, const struct efa_cqe *cqe, struct sim_inflight *inflight);

/* Like cq_write(), and then counts the operation unless @counter is NULL. */
void cq_write_counted(struct sim_cq *cq, const struct efa_cqe *cqe, struct sim_inflight *inflight,
		      struct sim_comp_counter *counter);

/* Writes the held CQEs to the ring, whatever `fail` faults are set. */
void cq_write_held(struct sim_cq *cq);

extern _Atomic uint32_t cqs_holding;

/* Returns whether a poll may have held CQEs to release first. Needs no lock. */
static inline bool cqs_may_hold(void)
{
	return atomic_load_explicit(&cqs_holding, memory_order_relaxed) ||
	       sim_faults_set(1U << SIM_FAULT_FAIL);
}

/* Writes the held CQEs of the CQs that @poller stands for; see sim_before_poll(). */
void cqs_release(const void *poller);

/* Writes the held CQEs of the CQs whose polls the device cannot see coming. */
void cqs_release_unwatched(void);

void cqs_read_doorbells(void);

/* Reads the doorbells of @poller's CQs, in a call that may have armed them. */
void cqs_assume_armed(const void *poller);

#endif
