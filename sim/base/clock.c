// SPDX-License-Identifier: BSD-2-Clause
#include "base/clock.h"

#include "base/event.h"

#define READING_TIME 20
#define SHORTEST_POLL 200
#define LONGEST_POLL MILLISECOND
#define IDLE_SHARE 32 /* of the time that has passed idly, what the next empty poll adds to it */

_Atomic uint64_t efasim_virtual_time;

static bool attached;
static uint64_t origin;
static _Atomic uint64_t busy_at, draws;

void efasim_clock_attach(void)
{
	attached = true;
}

int efasim_clock_start(uint64_t seed, struct sim_error *error)
{
	if (!attached)
		return efasim_refuse(error,
				     "the virtual clock needs `efasim run --in-process`, or a "
				     "program that is linked with `pkg-config --libs efasim`");
	/* A whole second, as programs round what they read. */
	origin = (efasim_now() / SECOND + 1) * SECOND;
	busy_at = origin;
	draws = sim_mix(seed);
	efasim_virtual_time = origin;
	return 0;
}

uint64_t efasim_clock_origin(void)
{
	return origin;
}

uint64_t efasim_clock_read(void)
{
	return atomic_fetch_add(&efasim_virtual_time, READING_TIME);
}

bool efasim_clock_skip(uint64_t deadline)
{
	const uint64_t event = efasim_events_next(), next = smaller(event, deadline);
	uint64_t now = efasim_virtual_time;

	if (next == SIM_FOREVER)
		return false;
	while (now < next && !atomic_compare_exchange_weak(&efasim_virtual_time, &now, next))
		;
	if (event <= larger(now, next))
		efasim_events_step(larger(now, next));
	return true;
}

void efasim_clock_polled(bool found)
{
	const uint64_t now = efasim_virtual_time;

	if (found)
		busy_at = now;
	efasim_clock_skip(now + smaller(SHORTEST_POLL + (now - smaller(busy_at, now)) / IDLE_SHARE,
					LONGEST_POLL));
}

uint64_t efasim_clock_random(void)
{
	return sim_mix(atomic_fetch_add(&draws, 1));
}
