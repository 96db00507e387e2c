/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching the function that one of the simulator's stands in front of. */
#ifndef SIM_NEXT_H
#define SIM_NEXT_H

#include "base/common.h"

#include <dlfcn.h>

/*
 * NEXT() looks the function up at its first use, as other libraries may call it before this one's
 * constructors have run.
 */
#define NEXT(name)                                                                 \
	({                                                                         \
		static _Atomic(__typeof__(name) *) found;                          \
		if (unlikely(!atomic_load_explicit(&found, memory_order_relaxed))) \
			found = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);       \
		atomic_load_explicit(&found, memory_order_relaxed);                \
	})

#endif
