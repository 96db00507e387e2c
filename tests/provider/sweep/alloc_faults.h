/* SPDX-License-Identifier: BSD-2-Clause */
/* Making the provider, and nothing else in the process, run out of memory. */
#ifndef TESTS_SCARCITY_H
#define TESTS_SCARCITY_H

#include <stdbool.h>

/* Loads the provider from FI_PROVIDER_PATH, and turns its calls for memory to ours. */
void scarcity_install(void);

/* Lets so many allocations succeed, and fails the next @count. */
void scarcity_fail(long after, long count);
bool scarcity_has_struck(void);

#endif
