/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The files in a NIC's ports/1/hw_counters. A queue pair tallies what it has done to each peer, and
 * adds that to the files of both NICs a second later, or when it is destroyed.
 */
#ifndef SIM_HW_COUNTERS_H
#define SIM_HW_COUNTERS_H

#include "core/clock.h"
#include "fake_ibv/qp.h"

#define HW_COUNTERS_LIFESPAN SECOND

/* Also makes the NIC's files, if they are not there. */
void hw_counters_init(struct sim_qp *qp);

/* Under the send lock. */
static inline void hw_counters_note(struct sim_qp *qp, struct sim_link *link,
				    const struct sim_work *work)
{
	link->uncounted[work->operation].requests++;
	link->uncounted[work->operation].bytes += work->length;
	if (qp->send.has_uncounted)
		return;
	qp->send.has_uncounted = true;
	efasim_event_schedule(&qp->send.counting, sim_clock_peek() + HW_COUNTERS_LIFESPAN);
}

/* Once the queue pair does no more work. */
void hw_counters_finish(struct sim_qp *qp);

#endif
