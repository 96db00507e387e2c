// SPDX-License-Identifier: BSD-2-Clause
/* An object has one event however much work it has waiting, so a sorted list is enough. */
#include "base/event.h"

#include "base/clock.h"
#include "base/thread.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#define SHORTEST_POLL 200
#define LONGEST_POLL MILLISECOND
#define IDLE_SHARE 32 /* an empty poll adds 1/IDLE_SHARE of the idle time so far */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_event *earliest;
static const struct sim_event *running;
static _Atomic uint32_t changes; /* changes of the earliest event; the thread sleeps on it */
static bool thread_started;
static __thread bool is_timekeeper;

static void event_dequeue(struct sim_event *event)
{
	for (struct sim_event **link = &earliest; event->queued && *link; link = &(*link)->next) {
		if (*link == event) {
			*link = event->next;
			break;
		}
	}
	event->queued = false;
}

void efasim_events_step(uint64_t now)
{
	pthread_mutex_lock(&lock);
	while (!running && earliest && earliest->due <= now) {
		struct sim_event *event = earliest;

		event_dequeue(event);
		running = event;
		pthread_mutex_unlock(&lock);
		event->run(event, now);
		pthread_mutex_lock(&lock);
		running = NULL;
	}
	pthread_mutex_unlock(&lock);
}

uint64_t efasim_events_next(void)
{
	uint64_t next;

	pthread_mutex_lock(&lock);
	next = earliest ? earliest->due : SIM_FOREVER;
	pthread_mutex_unlock(&lock);
	return next;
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
	static _Atomic uint64_t busy_at;
	const uint64_t now = efasim_virtual_time;
	uint64_t idle;

	if (found)
		busy_at = now;
	idle = now - smaller(larger(busy_at, efasim_clock_origin()), now);
	efasim_clock_skip(now + smaller(SHORTEST_POLL + idle / IDLE_SHARE, LONGEST_POLL));
}

static void *event_thread_main(void *unused)
{
	is_timekeeper = true;
	/* The default slack of 50 us is as long as the delays that are being modelled. */
	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	for (;;) {
		const uint32_t seen = atomic_load(&changes);

		efasim_events_step(efasim_now());
		efasim_sleep_while(&changes, seen, efasim_events_next());
	}
	return NULL;
}

static void start_event_thread(void)
{
	const int status = efasim_thread_start("efasim-events", event_thread_main, NULL);

	thread_started = !status;
	if (status)
		efasim_say("cannot start the thread for deferred work: %s", strerror(-status));
}

void efasim_event_schedule(struct sim_event *event, uint64_t due)
{
	struct sim_event **link = &earliest;
	bool wake = false;

	pthread_mutex_lock(&lock);
	if (!event->queued || due < event->due) {
		event_dequeue(event);
		while (*link && (*link)->due <= due)
			link = &(*link)->next;
		event->due = due;
		event->queued = true;
		event->next = *link;
		*link = event;
		wake = earliest == event && !is_timekeeper && !sim_clock_is_virtual();
	}
	if (!thread_started && !sim_clock_is_virtual())
		start_event_thread();
	pthread_mutex_unlock(&lock);
	if (wake) {
		atomic_fetch_add(&changes, 1);
		efasim_wake(&changes);
	}
}

void efasim_event_cancel(struct sim_event *event)
{
	pthread_mutex_lock(&lock);
	while (running == event) {
		pthread_mutex_unlock(&lock);
		efasim_yield();
		pthread_mutex_lock(&lock);
	}
	event_dequeue(event);
	pthread_mutex_unlock(&lock);
}

static void event_before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void event_after_fork_in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

/* The parent's work must not run twice. */
static void event_after_fork_in_child(void)
{
	while (earliest)
		event_dequeue(earliest);
	running = NULL;
	thread_started = false;
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void event_on_load(void)
{
	pthread_atfork(event_before_fork, event_after_fork_in_parent, event_after_fork_in_child);
}
