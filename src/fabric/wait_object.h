/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wait objects of fi_poll(3). Whichever kind the application asks for, a CQ, a counter, an EQ
 * or a wait set that can sleep has one descriptor.
 */
#ifndef FABRIC_WAIT_OBJECT_H
#define FABRIC_WAIT_OBJECT_H

#include "base/base.h"
#include "compat/fabric.h"

/* Returns 0 if the provider has wait objects of @kind, or a negative error. */
int wait_object_check(enum fi_wait_obj kind);

/* Implements FI_GETWAIT and FI_GETWAITOBJ. @fd is -1 for an object that has no descriptor. */
int wait_object_control(enum fi_wait_obj kind, int fd, int command, void *argument);

/* Returns the time at which a wait ends. A negative @timeout_ms never does. */
static inline uint64_t wait_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? NEVER : time_now() + (uint64_t)timeout_ms * MILLISECOND;
}

/* Sleeps until @fd is readable or @deadline has come. Returns false if a signal handler ran. */
bool wait_object_sleep(int fd, uint64_t deadline);

#endif
