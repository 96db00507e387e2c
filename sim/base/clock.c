// SPDX-License-Identifier: BSD-2-Clause
#include "base/clock.h"

#define READING_TIME 20

_Atomic uint64_t efasim_virtual_time;

static bool attached;
static uint64_t origin;
static _Atomic uint64_t draws;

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
	/* The origin is a whole second, because programs round the time that they read. */
	origin = (efasim_now() / SECOND + 1) * SECOND;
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

uint64_t efasim_clock_random(void)
{
	return sim_mix(atomic_fetch_add(&draws, 1));
}
