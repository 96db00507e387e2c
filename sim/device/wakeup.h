/* SPDX-License-Identifier: BSD-2-Clause */
/* How the rest of the device asks for the attention of the watcher thread; see watcher.h. */
#ifndef SIM_WAKEUP_H
#define SIM_WAKEUP_H

#include "base/common.h"

extern atomic_bool watcher_is_running;

/* Makes the watcher poll often for a while, because work is waiting that no call may come to do. */
void watcher_hurry(void);

/* Lets the watcher sleep for @duration. Returns true if watcher_hurry() has been called since. */
bool watcher_nap(uint32_t *hurries_seen, uint64_t duration);

/* These two count the threads that are closing a QP, which may spin on a CQ without a call. */
void watcher_note_closing(int change);
bool watcher_sees_closing(void);

#endif
