// SPDX-License-Identifier: BSD-2-Clause
/* libnvidia-ml: enough to count GPUs and tell where they are, which needs no context. */
#include "fake_cuda/call.h"

#include <stdio.h>

#ifdef SIM_CHECK_CUDA
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#else
typedef enum {
	NVML_SUCCESS = 0,
	NVML_ERROR_UNINITIALIZED = 1,
	NVML_ERROR_INVALID_ARGUMENT = 2,
	NVML_ERROR_NOT_SUPPORTED = 3,
	NVML_ERROR_INSUFFICIENT_SIZE = 7,
	NVML_ERROR_DRIVER_NOT_LOADED = 9,
	NVML_ERROR_UNKNOWN = 999,
} nvmlReturn_t;

typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct {
	char busIdLegacy[16];
	unsigned int domain, bus, device, pciDeviceId, pciSubSystemId;
	char busId[32];
} nvmlPciInfo_t;
#endif

_Static_assert(NVML_ERROR_NOT_SUPPORTED == 3 && NVML_ERROR_INSUFFICIENT_SIZE == 7 &&
		       NVML_ERROR_DRIVER_NOT_LOADED == 9 && offsetof(nvmlPciInfo_t, busId) == 36,
	       "NVML's values");

#define NVIDIA_VENDOR 0x10de

static atomic_int users;
static char handles[SIM_MAX_GPUS];

static nvmlReturn_t nvml_injected(const char *call, int gpu)
{
	struct sim_effect effect;

	if (!call_fails(call, gpu, &effect))
		return NVML_SUCCESS;
	return effect.code ? (nvmlReturn_t)effect.code : NVML_ERROR_UNKNOWN;
}

static int gpu_of_handle(nvmlDevice_t device)
{
	return (int)smaller((uintptr_t)device - (uintptr_t)handles, SIM_MAX_GPUS);
}

/*
 * Begins an NVML call. @gpu is 0 for a call that names no GPU, as a loaded driver always has GPU 0.
 */
static nvmlReturn_t nvml_enter(const char *call, int gpu, const void *result)
{
	if (atomic_load(&users) <= 0 || !efasim_start())
		return NVML_ERROR_UNINITIALIZED;
	if (!result || (uint64_t)gpu >= efasim_start()->profile.gpus)
		return NVML_ERROR_INVALID_ARGUMENT;
	return nvml_injected(call, gpu);
}

static nvmlReturn_t nvml_text_fits(int length, unsigned int size)
{
	return (unsigned int)length < size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

#pragma GCC visibility push(default)

nvmlReturn_t nvmlInit_v2(void)
{
	const struct sim_node *node = efasim_start();
	const nvmlReturn_t result = node && node->profile.gpus ? nvml_injected(__func__, SIM_ANY) :
								 NVML_ERROR_DRIVER_NOT_LOADED;

	atomic_fetch_add(&users, !result);
	return result;
}

nvmlReturn_t nvmlInit(void)
{
	return nvmlInit_v2();
}

nvmlReturn_t nvmlInitWithFlags(unsigned int flags)
{
	return nvmlInit_v2();
}

nvmlReturn_t nvmlShutdown(void)
{
	const nvmlReturn_t result = nvml_enter(__func__, 0, handles);

	atomic_fetch_sub(&users, !result);
	return result;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
	static const char *const texts[] = {
		"Success",	 "Uninitialized",	    "Invalid Argument",
		"Not Supported", [7] = "Insufficient Size", [9] = "Driver Not Loaded"
	};

	return (size_t)result < ARRAY_SIZE(texts) && texts[result] ? texts[result] :
								     "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *count)
{
	const nvmlReturn_t result = nvml_enter(__func__, 0, count);

	if (!result)
		*count = (unsigned int)efasim_start()->profile.gpus;
	return result;
}

nvmlReturn_t nvmlDeviceGetCount(unsigned int *count)
{
	return nvmlDeviceGetCount_v2(count);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int gpu, nvmlDevice_t *device)
{
	const nvmlReturn_t result = nvml_enter(__func__, (int)smaller(gpu, SIM_MAX_GPUS), device);

	if (!result)
		*device = (nvmlDevice_t)&handles[gpu];
	return result;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned int *gpu)
{
	const nvmlReturn_t result = nvml_enter(__func__, gpu_of_handle(device), gpu);

	if (!result)
		*gpu = (unsigned int)gpu_of_handle(device);
	return result;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int size)
{
	const nvmlReturn_t result = nvml_enter(__func__, gpu_of_handle(device), name);

	return result ?
		       result :
		       nvml_text_fits(snprintf(name, size, "%s", efasim_start()->profile.gpu_model),
				      size);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *place)
{
	const nvmlReturn_t result = nvml_enter(__func__, gpu_of_handle(device), place);

	if (result)
		return result;
	*place = (nvmlPciInfo_t){
		.bus = sim_gpu_bus(&efasim_start()->profile, gpu_of_handle(device)) & 0xff,
		.pciDeviceId = NVIDIA_VENDOR
	};
	snprintf(place->busIdLegacy, sizeof(place->busIdLegacy), "0000:%02X:00.0", place->bus);
	snprintf(place->busId, sizeof(place->busId), "00000000:%02X:00.0", place->bus);
	return NVML_SUCCESS;
}

#pragma GCC visibility pop
