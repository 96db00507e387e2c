// SPDX-License-Identifier: BSD-2-Clause
#include "device/lock.h"

__thread struct sim_caller sim_caller;
struct sim_engine engine;

/* After the finding, the second thread waits its turn, so that the program lives to report it. */
void guard_enter(struct sim_guard *guard, const char *what, const char *call)
{
	if (sim_try_lock(&guard->lock))
		return;
	efasim_finding(SIM_CHECK_RACE, call, NULL,
		       "two threads use %s at once, though it was made to take no lock", what);
	sim_lock(&guard->lock);
}
