// SPDX-License-Identifier: BSD-2-Clause
#include "device/watcher.h"

#include "base/clock.h"
#include "base/event.h"
#include "base/thread.h"
#include "device/cq_ring.h"
#include "device/engine.h"
#include "device/rings.h"
#include "device/wakeup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define SHORTEST_NAP (20 * MICROSECOND)
#define LONGEST_UNATTENDED_NAP (50 * MILLISECOND)
#define LONGEST_NAP (200 * MILLISECOND)
#define IDLE_SHARE 8 /* a nap takes 1/IDLE_SHARE of the time since the last work */

/*
 * Running the device at a moment of the watcher's choosing would spoil exact replay. So on the
 * virtual clock the program must first have gone VIRTUAL_PATIENCE without a call, and then gets
 * time to answer each step.
 */
#define VIRTUAL_PATIENCE (100 * MILLISECOND)
#define SHORTEST_VIRTUAL_NAP (200 * MICROSECOND)

static void mark_exposed(struct sim_qp *qp, bool unattended)
{
	struct sim_cq *cqs[] = { qp->made.send_cq, qp->made.receive_cq };

	any_ring_exposed = qp->rings.exposed = true;
	if (!unattended || qp->rings.unattended)
		return;
	qp->rings.unattended = true;
	unattended_qps++;
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		cqs[i]->unattended = cqs[i]->exposed;
	cq_set_alarms(qp->made.receive_cq);
	watcher_hurry();
}

/* Marks the QPs whose doorbells no call has served. Returns whether there are any. */
static bool find_unattended(void)
{
	bool found = false;

	for (uint32_t i = 0; i < doorbell_table.count; i++) {
		struct sim_qp *qp = doorbell_table.qps[i];

		if (!qp || !doorbells_differ(i))
			continue;
		found = true;
		if (qp->rings.exposed || rings_are_by_verbs(qp))
			continue;
		qp->made.send_cq->exposed = qp->made.receive_cq->exposed = true;
		mark_exposed(qp, true);
	}
	return found;
}

static bool have_deferred_work(void)
{
	for (uint32_t i = 0; i < doorbell_table.count; i++) {
		const struct sim_qp *qp = doorbell_table.qps[i];

		if (qp && (qp->send.waiting.first || qp->send.overtaken.first))
			return true;
	}
	return false;
}

/* Runs one pass of the device. Returns whether there was anything to do. */
static bool watcher_run_device(void)
{
	const uint32_t activity = atomic_load(&engine.activity);
	bool rung, is_waiting;

	engine_lock();
	rung = find_unattended();
	engine_look();
	if (!sim_clock_is_virtual())
		rings_audit(efasim_now());
	is_waiting = have_deferred_work();
	engine_unlock();
	if (rung || activity != atomic_load(&engine.activity))
		return true;
	return sim_clock_is_virtual() && is_waiting && efasim_clock_skip(SIM_FOREVER);
}

static bool watcher_is_needed(uint64_t time_without_calls)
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

/* The watcher measures time as the sum of its naps, since the clock may be the virtual one. */
static void *watcher_main(void *unused)
{
	uint64_t idle = SIM_FOREVER / 2, time_without_calls = 0;
	uint32_t seen = 0;

	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	for (;;) {
		const uint32_t calls = atomic_load(&engine.calls);
		const uint64_t nap = nap_after(idle);

		if (watcher_nap(&seen, nap)) {
			idle = 0;
			continue;
		}
		time_without_calls =
			calls == atomic_load(&engine.calls) ? time_without_calls + nap : 0;
		idle = watcher_is_needed(time_without_calls) && watcher_run_device() ? 0 :
										       idle + nap;
	}
	return NULL;
}

static void note_exit(void)
{
	sim_caller.is_exiting = true;
}

static void start_watcher(void)
{
	int status;

	if (watcher_is_running)
		return;
	atexit(note_exit);
	status = efasim_thread_start("efasim-watcher", watcher_main, NULL);
	watcher_is_running = !status;
	if (status)
		efasim_say("cannot start the thread that watches the doorbells: %s",
			   strerror(-status));
}

static bool caller_leaves_rings_unattended(void)
{
	return !sim_caller.domain || sim_caller.lends_rings;
}

void sim_cq_expose(struct sim_cq *cq)
{
	engine_lock();
	any_ring_exposed = cq->exposed = true;
	cq->unattended |= caller_leaves_rings_unattended();
	start_watcher();
	cq_set_alarms(cq);
	engine_unlock();
}

void sim_qp_expose(struct sim_qp *qp)
{
	engine_lock();
	if (!sim_device_inherited(qp->device)) {
		start_watcher();
		mark_exposed(qp, caller_leaves_rings_unattended());
	}
	engine_unlock();
}

void sim_rings_are_mapped(void)
{
	engine_lock();
	start_watcher();
	engine_unlock();
}
