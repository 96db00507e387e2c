// SPDX-License-Identifier: BSD-2-Clause
#include "device/wakeup.h"

#include "base/thread.h"

#include <pthread.h>

atomic_bool watcher_is_running;

static _Atomic uint32_t hurries;
static atomic_int closing_threads;

void watcher_hurry(void)
{
	if (!watcher_is_running)
		return;
	atomic_fetch_add(&hurries, 1);
	efasim_wake(&hurries);
}

bool watcher_nap(uint32_t *hurries_seen, uint64_t duration)
{
	efasim_nap_while(&hurries, *hurries_seen, duration);
	if (*hurries_seen == atomic_load(&hurries))
		return false;
	*hurries_seen = atomic_load(&hurries);
	return true;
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

static void wakeup_after_fork_in_child(void)
{
	watcher_is_running = false;
	hurries = 0;
	closing_threads = 0;
}

__attribute__((constructor)) static void wakeup_on_load(void)
{
	pthread_atfork(NULL, NULL, wakeup_after_fork_in_child);
}
