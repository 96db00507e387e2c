/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts the hosts of a seed, and runs code on them, one host at a time and on one clock. */
#ifndef TESTS_MODEL_HOSTS_H
#define TESTS_MODEL_HOSTS_H

#include "model.h"

/* Chooses the hosts and their profiles, and opens a domain on each. */
void hosts_start(const char *folder);
void hosts_stop(void);
void host_kill(struct host *host);

/*
 * Brings the host's clock up to date, calls @function there, and waits for it. The function gets a
 * copy of the @size bytes at @argument, which are copied back afterwards.
 */
void host_call(struct host *host, void (*function)(void *), void *argument, size_t size);

#define CALL(host, function, argument) \
	host_call(host, function, argument, sizeof(__typeof__(*(argument))[1]))

/* Lets the host's NIC catch up with the clock, while its application makes no call. */
void host_idle(struct host *host);

/* Removes the shared memory that killed hosts have left behind. */
void hosts_remove_leftovers(void);

#endif
