// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfabric's verbs provider reads all of /proc/kallsyms twice in each process, to learn whether
 * InfiniBand devices can reach GPUs. That takes a tenth of a second, and a simulated node has no
 * such device, so libfabric gets an empty file. Profilers still get the real one.
 */
#include "intercept/next.h"

#include <stdio.h>
#include <string.h>

static bool is_in_libfabric(const void *code)
{
	Dl_info place;

	return dladdr(code, &place) && strstr(place.dli_fname, "/libfabric.so");
}

SIM_EXPORT FILE *fopen(const char *restrict path, const char *restrict mode)
{
	const bool is_skipped =
		!strcmp(path, "/proc/kallsyms") && is_in_libfabric(__builtin_return_address(0));

	return NEXT(fopen)(is_skipped ? "/dev/null" : path, mode);
}
