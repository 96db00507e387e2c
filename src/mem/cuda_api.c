// SPDX-License-Identifier: BSD-2-Clause
#include "mem/cuda_api.h"

#include <dlfcn.h>
#include <pthread.h>

#ifdef CHECK_CUDA
#define CHECK_FUNCTION(needed, name, suffix, ...)                                               \
	_Static_assert(                                                                         \
		__builtin_types_compatible_p(__typeof__(&name##suffix), __typeof__(cuda.name)), \
		#name);
CUDA_FUNCTIONS(CHECK_FUNCTION)
#endif

struct cuda_api cuda;

static bool loaded, present;

/* The libraries are never closed: the driver has threads, and the application may be using it. */
static void cuda_load(void)
{
#define LOAD(needed, name, suffix, ...)                                   \
	cuda.name = (__typeof__(cuda.name))dlsym(library, #name #suffix); \
	missing = (needed) && !cuda.name ? #name #suffix : missing;

	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	const char *missing = NULL;

	if (!library) {
		log_info("there is no CUDA driver: %s", dlerror());
		return;
	}
	CUDA_FUNCTIONS(LOAD)
	if (missing)
		log_warning("the CUDA driver is too old to use: it lacks %s", missing);
	loaded = !missing;
}

static bool cuda_is_loaded(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, cuda_load);
	return loaded;
}

/* Asks NVML for GPUs, as AWS's machine images have the driver even on instances with none. */
static void nvml_find_gpus(void)
{
	void *library = cuda_is_loaded() ? dlopen("libnvidia-ml.so.1", RTLD_NOW) : NULL;
	int (*start)(void) = library ? (int (*)(void))dlsym(library, "nvmlInit_v2") : NULL;
	int (*stop)(void) = library ? (int (*)(void))dlsym(library, "nvmlShutdown") : NULL;
	int (*count)(unsigned int *) =
		library ? (int (*)(unsigned int *))dlsym(library, "nvmlDeviceGetCount_v2") : NULL;
	unsigned int gpus = 0;

	if (!start || !stop || !count) {
		present = cuda_is_loaded();
	} else if (!start()) {
		present = count(&gpus) || gpus;
		stop();
	}
}

bool cuda_has_context(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	__typeof__(cuda.cuCtxGetCurrent) get =
		driver ? (__typeof__(get))dlsym(driver, "cuCtxGetCurrent") : NULL;
	CUcontext context = NULL;
	const bool found = get && !get(&context) && context;

	if (driver)
		dlclose(driver);
	return found;
}

bool cuda_is_present(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, nvml_find_gpus);
	return present;
}

int cuda_start(void)
{
	if (!cuda_is_loaded())
		return log_error(FI_ENOSYS,
				 "CUDA memory cannot be used, as there is no usable libcuda.so.1");
	return CUDA_TRY(cuInit, 0) ? -FI_ENOSYS : 0;
}

int cuda_check(CUresult result, const char *call)
{
	const char *name = NULL;

	if (likely(!result))
		return 0;
	cuda.cuGetErrorName(result, &name);
	log_warning("%s failed: %s (%u)", call, name ? name : "an unknown error",
		    (unsigned int)result);
	return result == CUDA_ERROR_OUT_OF_MEMORY ? -FI_ENOMEM : -FI_EIO;
}
