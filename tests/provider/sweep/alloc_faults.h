/* SPDX-License-Identifier: BSD-2-Clause */
/* Making the provider, and nothing else in the process, run out of memory. */
#ifndef TESTS_ALLOC_FAULTS_H
#define TESTS_ALLOC_FAULTS_H

#include <stdbool.h>

/* Loads the provider from FI_PROVIDER_PATH, and turns its calls for memory to ours. */
void alloc_faults_install(void);

/* Lets so many allocations succeed, and fails the next @count. */
void alloc_faults_arm(long after, long count);
bool alloc_faults_have_fired(void);

#endif
