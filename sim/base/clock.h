/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The virtual clock of a process that holds several nodes. It moves only as the program reads it,
 * polls or sleeps, and deferred work runs in those very calls, so a run does not depend on how fast
 * the machine is. libefasim-clock.so shows it to the program in the place of CLOCK_MONOTONIC.
 */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include "base/common.h"

/* efasim_virtual_time is 0 while the clock is the real one. */
extern _Atomic uint64_t efasim_virtual_time;

static inline bool sim_clock_is_virtual(void)
{
	return unlikely(atomic_load_explicit(&efasim_virtual_time, memory_order_relaxed));
}

/*
 * Returns the time on either clock without moving it, for the trace, which must not change the run.
 */
static inline uint64_t sim_clock_peek(void)
{
	return sim_clock_is_virtual() ? efasim_virtual_time : efasim_now();
}

/* libefasim-clock.so calls this to say that it is loaded. */
void efasim_clock_attach(void);

int efasim_clock_start(uint64_t seed, struct sim_error *error);

/* Returns the time at which the virtual clock started, or 0 for the real clock. */
uint64_t efasim_clock_origin(void);

/* Each reading takes a little time, so that a loop which only watches the clock comes to an end. */
uint64_t efasim_clock_read(void);

/* Returns the next random number of a series that depends on the seed alone. */
uint64_t efasim_clock_random(void);

#endif
