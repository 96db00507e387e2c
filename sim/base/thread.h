/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulator's own threads, and sleeping on a word that another process may change. */
#ifndef SIM_THREAD_H
#define SIM_THREAD_H

#include "base/common.h"

/* Starts a detached thread that takes none of the program's signals. */
int efasim_thread_start(const char *name, void *(*run)(void *), void *argument);

/* Whether there is a thread besides the caller and the simulator's, whose names start "efasim-". */
bool efasim_program_has_other_threads(void);

/* Sleeps while *@word is @value, until @deadline on the efasim_now() clock. May return early. */
void efasim_sleep_while(_Atomic uint32_t *word, uint32_t value, uint64_t deadline);

/* Like efasim_sleep_while(), for at most @duration nanoseconds of real time. */
void efasim_nap_while(_Atomic uint32_t *word, uint32_t value, uint64_t duration);
void efasim_wake(_Atomic uint32_t *word);

#endif
