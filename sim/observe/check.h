/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The checker: mistakes that hardware punishes only sometimes. While it is off, asking costs a
 * load.
 */
#ifndef SIM_CHECK_H
#define SIM_CHECK_H

#include "cluster/process.h"
#include "config/settings.h"
#include "observe/stack.h"

extern _Atomic uint32_t efasim_checks;

static inline bool sim_checking_any(void)
{
	return unlikely(atomic_load_explicit(&efasim_checks, memory_order_relaxed));
}

static inline bool sim_checking(enum sim_check check)
{
	return unlikely(atomic_load_explicit(&efasim_checks, memory_order_relaxed) >> check & 1);
}

int efasim_check_start(struct sim_error *error);

/*
 * Counts a finding, and prints it unless the same call stacks have caused one before. @call is
 * under way now, and @earlier is a call that had a part in the mistake; either may be NULL.
 */
SIM_PRINTF(4)
void efasim_finding(enum sim_check check, const char *call, const struct sim_stack *earlier,
		    const char *format, ...);

/* Follows a resource from the call that makes it to the one that destroys it. */
void efasim_check_made(const void *resource, const char *what, const char *call);
void efasim_check_destroyed(const void *resource);
void efasim_check_leaks(void);

/* Records that @resource registers this range of GPU memory, which must outlast it. */
void efasim_check_covers_gpu(const void *resource, uint64_t address, uint64_t length);
void efasim_check_gpu_freed(uint64_t address, uint64_t length, const char *call);

/*
 * Shows the NICs where a CUDA copy has yet to land. Returns an id for efasim_check_copy_landed(),
 * or 0 if the copy is not tracked.
 */
int efasim_check_copy_started(uint64_t address, uint64_t length);
void efasim_check_copy_landed(int copy_id);
bool efasim_check_is_unlanded(const struct sim_process *owner, uint64_t address, uint64_t length);

#endif
