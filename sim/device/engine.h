/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When the device runs.
 *
 * A doorbell is a plain store and a poll is a plain load, so nothing that a program does to its
 * rings calls the simulator. The device therefore runs inside the calls that surround those: each
 * verb, and each call into libfabric (see intercept/). That keeps a run exact and needs no core of
 * its own. Only for rings that no such call attends does a thread look (see watcher.h).
 */
#ifndef SIM_ENGINE_H
#define SIM_ENGINE_H

#include "device/device.h"
#include "device/lock.h"

/* Takes the device's lock for a command, and first finishes all work that was posted earlier. */
void engine_begin_command(void);

/* Has the doorbell thread serve other members' packets and requests. Creating a QP calls this. */
void engine_listen(void);

/* Runs one whole pass of the device, for a program that makes no calls. Call under the lock. */
void engine_look(void);

/* Serves the doorbells that @call may just have rung. */
void sim_after_post(const char *call);

/*
 * These two run the device around a poll. @poller is a struct sim_cq, a sim_caller.domain for that
 * domain's CQs, or NULL for all CQs.
 */
void sim_before_poll(const void *poller, const char *call);
void sim_after_poll(bool found);

/*
 * Like sim_after_poll(), but does nothing within a libfabric call that will soon return. That
 * call's wrapper does the work instead, once the provider has dropped its locks.
 */
static inline void sim_after_verbs_poll(bool found)
{
	if (!sim_caller.domain || sim_caller.waiting_in)
		sim_after_poll(found);
}

/* Runs the device before the caller sleeps on its CQs, or after a call that may have armed them. */
void sim_before_sleep(const void *poller, const char *call);

/* Runs the device before the caller sleeps on something other than a CQ. */
void sim_before_pause(const char *call);

/* These two bracket a call that closes a QP, and that may first spin until its WRs complete. */
void sim_begin_closing(const char *call);
void sim_end_closing(void);

#endif
