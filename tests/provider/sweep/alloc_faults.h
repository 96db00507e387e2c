/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the provider, and nothing else in the process, run out of memory. */
#ifndef TESTS_ALLOC_FAULTS_H
#define TESTS_ALLOC_FAULTS_H

#include <stdbool.h>

/* Loads the provider from FI_PROVIDER_PATH, and redirects its calls for memory. */
void alloc_faults_install(void);

/* Lets @after allocations succeed, and fails the next @count. */
void alloc_faults_arm(long after, long count);
bool alloc_faults_have_fired(void);

/* Returns how many allocations the provider has asked for. */
long alloc_faults_count(void);

#endif
