/* SPDX-License-Identifier: BSD-2-Clause */
/* The signals by which a job is interrupted or crashes. */
#ifndef BASE_SIGNALS_H
#define BASE_SIGNALS_H

#include <signal.h>

#define FATAL_SIGNALS 9

struct signal_actions {
	struct sigaction of[FATAL_SIGNALS];
};

void signals_save(struct signal_actions *saved);

/*
 * Takes away any handler that another library has installed since @saved. Each signal that would
 * then end the process first calls @before_death, which must be safe in a handler. A signal that
 * the application handles or ignores stays as it is.
 */
void signals_restore_and_watch(const struct signal_actions *saved, void (*before_death)(void));

#endif
