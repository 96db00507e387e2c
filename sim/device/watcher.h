/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread that runs the device for a program that drives the rings and makes no call. It looks
 * often while that finds work, and a few times a second otherwise.
 */
#ifndef SIM_WATCHER_H
#define SIM_WATCHER_H

#include "base/base.h"

/* Once a program may have rings in its hands. Under the device's lock. */
void watcher_start(void);

/* Has the thread look often for a while, as work is waiting that no call may come to do. */
void watcher_hurry(void);

/* A program that makes no calls is likely to answer what has just arrived. */
void watcher_note_arrival(void);

/* Counts the threads that are closing a QP. They may spin on its CQ without any call. */
void watcher_note_closing(int change);
bool watcher_sees_closing(void);

#endif
