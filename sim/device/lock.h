/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One lock guards all of the device in a process. A call that finds nothing to do does not take it.
 * The state that the device keeps for each calling thread is here too.
 */
#ifndef SIM_LOCK_H
#define SIM_LOCK_H

#include "observe/check.h"

/* What the calling thread is in the middle of. */
struct sim_caller {
	/*
	 * @domain is the libfabric domain that the thread has called into, or NULL. It stands for
	 * that domain's CQs.
	 */
	const void *domain;
	const char *waiting_in; /* the call that may wait for a CQE before it returns, or NULL */
	uint8_t in_device;	/* how many times the thread holds the device's lock */
	bool lends_rings; /* the provider is about to pass rings on, to the program or its GPU */
	bool is_counted, has_called_fabric, is_exiting;
	uint32_t idle_polls, activity;
	uint64_t idle_since;
};

extern __thread struct sim_caller sim_caller __attribute__((tls_model("initial-exec")));

/* Each count in the engine is written under its lock, or is only a hint. */
extern struct sim_engine {
	struct sim_lock lock;
	_Atomic uint32_t calls, polls; /* the times that the program has run the device */
	_Atomic uint32_t activity;     /* the CQEs written, but for those that only report RNR */
	_Atomic uint32_t deferred;     /* the work requests that wait to run or to complete */
} engine;

/* A signal's handler may exit, and so close things, while its thread has the lock already. */
static inline void engine_lock(void)
{
	if (!sim_caller.in_device++)
		sim_lock(&engine.lock);
}

static inline bool engine_try_lock(void)
{
	if (!sim_caller.in_device++ && sim_try_lock(&engine.lock))
		return true;
	sim_caller.in_device--;
	return false;
}

static inline void engine_unlock(void)
{
	if (sim_caller.in_device == 1)
		sim_unlock(&engine.lock);
	atomic_signal_fence(memory_order_seq_cst);
	sim_caller.in_device--;
}

/*
 * Returns whether the caller, which holds the lock, is a signal handler that interrupted the
 * device.
 */
static inline bool engine_was_interrupted(void)
{
	return sim_caller.in_device > 1;
}

/* A guard marks the use of an object that the program must keep to one thread at a time. */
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
