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

/* Takes the lock for a command, once the device has done all that it was asked before. */
void engine_begin_command(void);

/* Has other members' packets and requests for a look served, from the first QP on. */
void engine_listen(void);

/* Under the lock: one whole pass, for a program that is making no calls. */
void engine_look(void);

/* After @call, which may have rung a doorbell. */
void sim_after_post(const char *call);

/* Around a poll. @poller is a struct sim_cq, the sim_caller.domain of some, or NULL for all. */
void sim_before_poll(const void *poller, const char *call);
void sim_after_poll(bool found);

/* Within a call into libfabric that will soon return, and so let go of its locks, this waits for
 * that. */
static inline void sim_after_verbs_poll(bool found)
{
	if (!sim_caller.domain || sim_caller.waiting_in)
		sim_after_poll(found);
}

/* Before the caller sleeps, or after a call that prepares for that: its CQs may be armed. */
void sim_before_sleep(const void *poller, const char *call);

/* Before the caller sleeps for some other reason. */
void sim_before_pause(const char *call);

/* Before a call that closes a QP, and may first spin until its work requests have completed. */
void sim_begin_closing(const char *call);
void sim_end_closing(void);

#endif
