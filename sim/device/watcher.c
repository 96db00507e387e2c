// SPDX-License-Identifier: BSD-2-Clause
#include "device/watcher.h"

#include "base/clock.h"
#include "base/event.h"
#include "base/thread.h"
#include "device/engine.h"
#include "device/rings.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#define SHORTEST_NAP (20 * MICROSECOND)
#define LONGEST_UNATTENDED_NAP (50 * MILLISECOND)
#define LONGEST_NAP (200 * MILLISECOND)
#define IDLE_SHARE 8 /* of the time since the last work, what the next nap takes */

/*
 * A look at a moment of the thread's choosing would spoil exact replay. So on the virtual clock the
 * program must first have gone this long without a call, and then has time to answer each step.
 */
#define VIRTUAL_PATIENCE (100 * MILLISECOND)
#define SHORTEST_VIRTUAL_NAP (200 * MICROSECOND)

static atomic_bool started;
static _Atomic uint32_t hurries;
static atomic_int closing_threads;

/* Returns whether there was anything to do. */
static bool look(void)
{
	const uint32_t activity = atomic_load(&engine.activity);
	bool rung, is_waiting;

	engine_lock();
	rung = rings_find_unattended();
	engine_look();
	if (!sim_clock_is_virtual())
		rings_audit(efasim_now());
	is_waiting = rings_have_deferred_work();
	engine_unlock();
	if (rung || activity != atomic_load(&engine.activity))
		return true;
	return sim_clock_is_virtual() && is_waiting && efasim_clock_skip(SIM_FOREVER);
}

static bool is_needed(uint64_t time_without_calls)
{
	if (sim_clock_is_virtual())
		return time_without_calls >= VIRTUAL_PATIENCE &&
		       (rings_are_unattended() || watcher_sees_closing());
	return time_without_calls || rings_are_unattended();
}

static uint64_t nap_after(uint64_t idle)
{
	return larger(smaller(idle / IDLE_SHARE,
			      rings_are_unattended() ? LONGEST_UNATTENDED_NAP : LONGEST_NAP),
		      sim_clock_is_virtual() ? SHORTEST_VIRTUAL_NAP : SHORTEST_NAP);
}

/* Time here is the sum of the naps, since the clock may be the program's virtual one. */
static void *watch(void *unused)
{
	uint64_t idle = SIM_FOREVER / 2, time_without_calls = 0;
	uint32_t seen = 0;

	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	for (;;) {
		const uint32_t calls = atomic_load(&engine.calls);
		const uint64_t nap = nap_after(idle);

		efasim_nap_while(&hurries, seen, nap);
		if (seen != atomic_load(&hurries)) {
			seen = atomic_load(&hurries);
			idle = 0;
			continue;
		}
		time_without_calls =
			calls == atomic_load(&engine.calls) ? time_without_calls + nap : 0;
		idle = is_needed(time_without_calls) && look() ? 0 : idle + nap;
	}
	return NULL;
}

void watcher_start(void)
{
	const int status = started ? 0 : efasim_thread_start("efasim-watcher", watch, NULL);

	started = !status;
	if (status)
		efasim_say("cannot start the thread that watches the doorbells: %s",
			   strerror(-status));
}

void watcher_hurry(void)
{
	if (!started)
		return;
	atomic_fetch_add(&hurries, 1);
	efasim_wake(&hurries);
}

void watcher_note_arrival(void)
{
	if (rings_are_unattended())
		watcher_hurry();
}

void watcher_note_closing(int change)
{
	if (!atomic_fetch_add(&closing_threads, change))
		watcher_hurry();
}

bool watcher_sees_closing(void)
{
	return atomic_load(&closing_threads);
}

static void after_fork_in_child(void)
{
	started = false;
	hurries = 0;
	closing_threads = 0;
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}
