// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfabric's verbs provider reads all of /proc/kallsyms twice in each process, to learn whether
 * InfiniBand devices can reach GPUs. That takes a tenth of a second, and a simulated node has no
 * such device, so libfabric gets an empty file. Profilers still get the real one.
 */
#include "intercept/next.h"

#include <stdio.h>
#include <string.h>

/* The declaration of fopen() may promise a path, but the real one answers NULL with an error. */
static bool is_kallsyms(const char *volatile path)
{
	return path && !strcmp(path, "/proc/kallsyms");
}

static bool is_in_libfabric(const void *code)
{
	Dl_info place;

	return dladdr(code, &place) && strstr(place.dli_fname, "/libfabric.so");
}

SIM_EXPORT FILE *fopen(const char *restrict path, const char *restrict mode)
{
	const bool is_skipped = is_kallsyms(path) && is_in_libfabric(__builtin_return_address(0));

	return NEXT(fopen)(is_skipped ? "/dev/null" : path, mode);
}
