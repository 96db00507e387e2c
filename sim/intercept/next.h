/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching the function that one of the simulator's stands in front of. */
#ifndef SIM_NEXT_H
#define SIM_NEXT_H

#include "base/common.h"

#include <dlfcn.h>

/* The linker gathers a library's entries in one section, and names its two ends. */
struct next_function {
	const char *name;
	void *_Atomic address;
};

/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern struct next_function __start_next_functions[] __attribute__((visibility("hidden")));
extern struct next_function __stop_next_functions[] __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier) */

/* Other libraries may call a function before this one's constructors have looked it up. */
#define NEXT_ADDRESS(symbol)                                                                     \
	({                                                                                       \
		static struct next_function next_entry                                           \
			__attribute__((used, section("next_functions"))) = { .name = (symbol) }; \
		if (unlikely(!atomic_load_explicit(&next_entry.address, memory_order_relaxed)))  \
			next_entry.address = dlsym(RTLD_NEXT, next_entry.name);                  \
		atomic_load_explicit(&next_entry.address, memory_order_relaxed);                 \
	})

#define NEXT(name) ((__typeof__(name) *)NEXT_ADDRESS(#name))

/*
 * A look-up at first use would free the message of dlerror(), and would wait for a dlopen() that
 * may itself be waiting for the caller. The real functions do neither.
 */
__attribute__((constructor)) static void next_find_all(void)
{
	for (struct next_function *entry = __start_next_functions; entry != __stop_next_functions;
	     entry++) {
		void *address = atomic_load(&entry->address) ?: dlsym(RTLD_NEXT, entry->name);

		entry->address = address;
		if (!address)
			dlerror();
	}
}

#endif
