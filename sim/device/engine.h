/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When the device runs.
 *
 * A doorbell is a plain store and a poll is a plain load, so nothing that a program does to its
 * rings calls the simulator. The device therefore runs inside the calls that surround those: each
 * verb, and each call into libfabric (see intercept/). That keeps a run exact and needs no core of
 * its own. Only for rings that no such call attends does a thread look (see watcher.h).
 *
 * One lock guards all of the device in a process. A call that finds nothing to do does not take it.
 */
#ifndef SIM_ENGINE_H
#define SIM_ENGINE_H

#include "device/device.h"
#include "observe/check.h"

/* What the calling thread is in the middle of. */
struct sim_caller {
	/* The libfabric domain that it has called into, or NULL. It stands for that domain's CQs.
	 */
	const void *domain;
	const char *waiting_in; /* the call that may wait for a CQE before it returns, or NULL */
	uint8_t in_device;	/* how often it has the lock */
	bool is_counted, has_called_fabric;
	uint32_t idle_polls, activity;
	uint64_t idle_since;
};

extern __thread struct sim_caller sim_caller __attribute__((tls_model("initial-exec")));

/* Each is written under the lock, or is only a hint. */
extern struct sim_engine {
	struct sim_lock lock;
	_Atomic uint32_t calls, polls; /* the times that the program has run the device */
	_Atomic uint32_t activity;     /* the CQEs written, but for those that only report RNR */
} engine;

void engine_lock(void);
bool engine_try_lock(void);
void engine_unlock(void);

/* Under the lock: whether this is a signal's handler, and the device is in the middle of a step. */
static inline bool engine_was_interrupted(void)
{
	return sim_caller.in_device > 1;
}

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

/* Marks the use of something that the program must keep to one thread at a time. */
struct sim_guard {
	struct sim_lock lock;
};

void guard_enter(struct sim_guard *guard, const char *what, const char *call);

static inline void sim_guard_enter(struct sim_guard *guard, const char *what, const char *call)
{
	if (sim_checking(SIM_CHECK_RACE))
		guard_enter(guard, what, call);
}

static inline void sim_guard_leave(struct sim_guard *guard)
{
	if (sim_checking(SIM_CHECK_RACE))
		sim_unlock(&guard->lock);
}

#endif
