/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls into CUDA's driver API, which is loaded at run time so that no toolkit is needed. */
#ifndef BENCH_CUDA_DRIVER_H
#define BENCH_CUDA_DRIVER_H

#include <dlfcn.h>
#include <stddef.h>

#define CUDA_NO_DRIVER (-1)

/* Calls @name, whose parameters are @types. Gives its CUresult, or CUDA_NO_DRIVER. */
#define CUDA_CALL(name, types, ...) \
	(cuda_function(#name) ? ((int(*) types)cuda_function(#name))(__VA_ARGS__) : CUDA_NO_DRIVER)

static inline void *cuda_function(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);

	return driver ? dlsym(driver, name) : NULL;
}

#endif
