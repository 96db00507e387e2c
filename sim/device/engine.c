// SPDX-License-Identifier: BSD-2-Clause
#include "device/engine.h"

#include "base/clock.h"
#include "base/event.h"
#include "base/thread.h"
#include "device/cq_ring.h"
#include "device/landing.h"
#include "device/rdma.h"
#include "device/receive.h"
#include "device/rings.h"
#include "device/wakeup.h"

#include <pthread.h>

/*
 * On hardware, a process that spins does not keep its peer from sending. Here the peer may need the
 * same core, so a thread yields after POLLS_BEFORE_YIELD empty polls. If the yield shows that
 * others wait for the core, the thread also sleeps for a share of the time that it has been idle,
 * because yielding alone leaves each spinner its fair share.
 */
#define POLLS_BEFORE_YIELD 128
#define CONTENDED_YIELD (20 * MICROSECOND)
#define LONGEST_NAP (2 * MILLISECOND)
#define IDLE_SHARE 4
#define AUDIT_INTERVAL (100 * MILLISECOND)
#define LOOK_DELAY (20 * MICROSECOND)
#define SHORT_DELAY_FAULTS                                                        \
	(1U << SIM_FAULT_LINK | 1U << SIM_FAULT_DELAY | 1U << SIM_FAULT_REORDER | \
	 1U << SIM_FAULT_LATE_COMPLETION)

static _Atomic uint32_t calling_threads; /* live threads that have posted or polled */
static pthread_key_t thread_end;
static _Atomic uint64_t audited_at;

static __attribute__((cold, noinline)) void count_thread(void)
{
	sim_caller.is_counted = true;
	atomic_fetch_add(&calling_threads, 1);
	pthread_setspecific(thread_end, &sim_caller);
}

static void uncount_thread(void *unused)
{
	atomic_fetch_sub(&calling_threads, 1);
}

static inline void note_call(void)
{
	sim_bump(&engine.calls);
	if (unlikely(!sim_caller.is_counted))
		count_thread();
}

void engine_begin_command(void)
{
	sim_bump(&engine.calls);
	engine_lock();
	if (engine_was_interrupted())
		return;
	rings_serve("a doorbell");
	receive_drain();
	landings_check(true);
	cqs_read_doorbells();
}

void engine_look(void)
{
	const uint32_t request = inbox_look_requested();

	rings_serve("a doorbell");
	receive_drain();
	landings_check(true);
	cqs_read_doorbells();
	cqs_release_unwatched();
	inbox_look_done(request);
}

/*
 * Runs on the doorbell thread, which never waits for the device's lock: it also serves RDMA for
 * members that may be holding theirs.
 */
static void look_when_due(struct sim_event *event, uint64_t now)
{
	bool done = engine_try_lock();

	if (done) {
		engine_look();
		done = !inbox_has_packet();
		engine_unlock();
		/* A program that makes no calls is likely to answer what has just arrived. */
		if (rings_are_unattended())
			watcher_hurry();
	}
	if (!done)
		efasim_event_schedule(event, larger(now, efasim_now()) + LOOK_DELAY);
}

static void look_on_request(void)
{
	static struct sim_event event = { .run = look_when_due };

	look_when_due(&event, 0);
}

void engine_listen(void)
{
	efasim_process_on_doorbell(SIM_BELL_LOOK, look_on_request);
	relay_listen();
}

void sim_after_post(const char *call)
{
	note_call();
	if (!rings_were_rung())
		return;
	engine_lock();
	rings_serve(call);
	engine_unlock();
}

void sim_before_poll(const void *poller, const char *call)
{
	const bool rung = rings_were_rung(), arrived = inbox_has_packet();
	const bool landed = landings_need_check(), holding = cqs_may_hold();

	note_call();
	inbox_note_polled();
	if (rung | arrived | landed | holding) {
		engine_lock();
		if (rung)
			rings_serve(call);
		if (arrived)
			receive_drain();
		if (landed)
			landings_check(false);
		if (unlikely(cqs_may_hold()))
			cqs_release(poller);
		engine_unlock();
	}
	sim_bump(&engine.polls);
}

void sim_before_sleep(const void *poller, const char *call)
{
	note_call();
	engine_lock();
	cqs_assume_armed(poller);
	rings_serve(call);
	receive_drain();
	landings_check(true);
	cqs_release(poller);
	engine_unlock();
	sim_bump(&engine.polls);
}

void sim_before_pause(const char *call)
{
	if (!rings_were_rung() && !inbox_has_packet() && !landings_need_check())
		return;
	engine_lock();
	rings_serve(call);
	receive_drain();
	landings_check(true);
	engine_unlock();
}

void sim_begin_closing(const char *call)
{
	sim_before_poll(sim_caller.domain, call);
	watcher_note_closing(1);
}

void sim_end_closing(void)
{
	watcher_note_closing(-1);
}

/* A program that has been polling in vain may be waiting for a doorbell that it never rang. */
static void engine_audit(uint64_t now)
{
	if (now - atomic_load_explicit(&audited_at, memory_order_relaxed) < AUDIT_INTERVAL ||
	    !engine_try_lock())
		return;
	atomic_store_explicit(&audited_at, now, memory_order_relaxed);
	cqs_read_doorbells();
	rings_audit(now);
	engine_unlock();
}

/*
 * Yields the core. The caller may hold a lock, so it naps only if no other thread posts or polls.
 */
static __attribute__((noinline)) void engine_yield(void)
{
	const uint64_t before = efasim_now();
	uint64_t idle;

	if (sim_caller.idle_polls == POLLS_BEFORE_YIELD)
		sim_caller.idle_since = before;
	idle = before - sim_caller.idle_since;
	engine_audit(before);
	efasim_yield();
	if (idle > CONTENDED_YIELD && efasim_now() - before > CONTENDED_YIELD &&
	    atomic_load(&calling_threads) == 1)
		efasim_nap_while(&calling_threads, 1, smaller(idle / IDLE_SHARE, LONGEST_NAP));
}

void sim_after_poll(bool found)
{
	const uint32_t activity = atomic_load_explicit(&engine.activity, memory_order_relaxed);

	found |= activity != sim_caller.activity;
	sim_caller.activity = activity;
	if (sim_clock_is_virtual()) {
		efasim_clock_polled(found);
		return;
	}
	if (found) {
		sim_caller.idle_polls = 0;
		return;
	}
	/* The event thread would not wake in time for delays as short as a link's. */
	if (sim_faults_set(SHORT_DELAY_FAULTS) &&
	    atomic_load_explicit(&engine.deferred, memory_order_relaxed))
		efasim_events_step(efasim_now());
	if (++sim_caller.idle_polls % POLLS_BEFORE_YIELD == 0)
		engine_yield();
}

static void engine_after_fork_in_child(void)
{
	atomic_store(&calling_threads, sim_caller.is_counted);
	engine_unlock();
}

/*
 * Fork handlers run in reverse order before a fork. The engine's lock must be taken after any of
 * the program's and before the device's other locks, whose constructors therefore have a priority.
 */
__attribute__((constructor)) static void engine_on_load(void)
{
	pthread_key_create(&thread_end, uncount_thread);
	pthread_atfork(engine_lock, engine_unlock, engine_after_fork_in_child);
}
