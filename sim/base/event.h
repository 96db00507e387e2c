/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All deferred work is one queue of timed events. efasim_events_step() is the only thing that runs
 * them. A thread calls it, which starts with the first event and sleeps between them; or on the
 * virtual clock, whoever moves that.
 */
#ifndef SIM_EVENT_H
#define SIM_EVENT_H

#include "base/common.h"

/* Embed one, zeroed, and set @run. The other fields belong to the queue. */
struct sim_event {
	void (*run)(struct sim_event *event, uint64_t now);
	struct sim_event *next;
	uint64_t due;
	bool queued;
};

/* Makes @event run at @due, or sooner if it is already queued for sooner. */
void efasim_event_schedule(struct sim_event *event, uint64_t due);

/* On return @event is neither queued nor running. Hold no lock that its run() takes. */
void efasim_event_cancel(struct sim_event *event);

/* Runs the events that are due at @now, unless another thread is at it. */
void efasim_events_step(uint64_t now);

/* When the earliest is due, or SIM_FOREVER. */
uint64_t efasim_events_next(void);

/* After a poll, with no lock held. The longer nothing is found, the faster time passes. */
void efasim_clock_polled(bool found);

/*
 * Moves on to the next event and runs it, or to @deadline if that is sooner. Returns false, having
 * done nothing, if there is neither.
 */
bool efasim_clock_skip(uint64_t deadline);

#endif
