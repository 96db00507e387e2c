/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All deferred work is one queue of timed events, which only efasim_events_step() runs. On the real
 * clock its caller is a thread that starts with the first event and sleeps between events. On the
 * virtual clock its caller is whoever moves that clock.
 */
#ifndef SIM_EVENT_H
#define SIM_EVENT_H

#include "base/common.h"

/* Embed a zeroed event in an object, and set @run. The other fields belong to the queue. */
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

/* Returns when the earliest event is due, or SIM_FOREVER. */
uint64_t efasim_events_next(void);

/*
 * Moves the virtual clock after a poll; hold no lock. The longer polls find nothing, the faster
 * time passes.
 */
void efasim_clock_polled(bool found);

/*
 * Moves on to the next event and runs it, or to @deadline if that is sooner. Returns false, having
 * done nothing, if there is neither.
 */
bool efasim_clock_skip(uint64_t deadline);

#endif
