/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a test can ask of the simulator it runs on.
 *
 * Link with `pkg-config --libs efasim`, or run under `efasim run` and find these with
 * dlsym(RTLD_DEFAULT, ...). All of them are thread-safe, and none of them counts as the first use
 * of a device, so a parent may call them before it forks and sets EFASIM_NODE.
 */
#ifndef EFASIM_H
#define EFASIM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Adds a fault, written NAME[:key=value,...], to this process from now on. Returns 0, or a negative
 * errno after saying on standard error what is wrong with it.
 */
int efasim_fault(const char *spec);

/*
 * Like efasim_fault(), but returns an id above 0. efasim_fault_count(), efasim_fault_wait() and
 * efasim_fault_remove() take that id, and return -ENOENT for any other.
 */
int efasim_fault_add(const char *spec);

/* Returns how often the fault @id has fired in this process. */
int64_t efasim_fault_count(int id);

/*
 * Waits until the fault @id has fired @count times. Returns 0 or -ETIMEDOUT. A negative time-out
 * waits for ever.
 */
int efasim_fault_wait(int id, int64_t count, int timeout_ms);

int efasim_fault_remove(int id);

/* Removes what this process added. Faults from the launcher or the cluster stay. */
void efasim_fault_clear(void);

/* Returns this process's count, or a negative number for an unknown name. */
int64_t efasim_counter(const char *name);

#ifdef __cplusplus
}
#endif

#endif
