// SPDX-License-Identifier: BSD-2-Clause
/* libnvidia-ml: enough to count GPUs and tell where they are, which needs no context. */
#include "fake_cuda/identity.h"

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
	NVML_ERROR_NOT_FOUND = 6,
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

_Static_assert(NVML_ERROR_NOT_SUPPORTED == 3 && NVML_ERROR_NOT_FOUND == 6 &&
		       NVML_ERROR_INSUFFICIENT_SIZE == 7 && NVML_ERROR_DRIVER_NOT_LOADED == 9 &&
		       offsetof(nvmlPciInfo_t, busId) == 36,
	       "NVML's values");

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

/* Answers with @value, for which 0 means that the profile does not know it. */
static nvmlReturn_t nvml_known(unsigned int *place, unsigned int value)
{
	*place = value;
	return value ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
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
	static const char *const texts[] = { "Success",
					     "Uninitialized",
					     "Invalid Argument",
					     "Not Supported",
					     [6] = "Not Found",
					     [7] = "Insufficient Size",
					     [9] = "Driver Not Loaded" };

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

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned int size)
{
	const int gpu = gpu_of_handle(device);
	const nvmlReturn_t result = nvml_enter(__func__, gpu, uuid);

	if (result)
		return result;
	return nvml_text_fits(snprintf(uuid, size, "%s", gpu_uuid_text(efasim_start(), gpu).text),
			      size);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *place)
{
	const int gpu = gpu_of_handle(device);
	const nvmlReturn_t result = nvml_enter(__func__, gpu, place);
	struct sim_pci_function pci;

	if (result)
		return result;
	pci = gpu_function(efasim_start(), gpu);
	*place = (nvmlPciInfo_t){
		.domain = pci.domain,
		.bus = pci.bus,
		.device = pci.slot,
		.pciDeviceId = (uint32_t)pci.device << 16 | pci.vendor,
		.pciSubSystemId = (uint32_t)pci.subsystem << 16 | pci.vendor,
	};
	snprintf(place->busIdLegacy, sizeof(place->busIdLegacy), "%.15s",
		 gpu_bus_id(efasim_start(), gpu, 4).text);
	snprintf(place->busId, sizeof(place->busId), "%.31s",
		 gpu_bus_id(efasim_start(), gpu, 8).text);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *device)
{
	const nvmlReturn_t result = nvml_enter(__func__, 0, id ? device : NULL);
	const int gpu = result ? -1 : gpu_at_bus_id(efasim_start(), id);

	if (gpu < 0)
		return result ? result : NVML_ERROR_NOT_FOUND;
	*device = (nvmlDevice_t)&handles[gpu];
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned int *generation)
{
	const nvmlReturn_t result = nvml_enter(__func__, gpu_of_handle(device), generation);

	return result ? result :
			nvml_known(generation, efasim_start()->profile.gpu_link.generation);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned int *lanes)
{
	const nvmlReturn_t result = nvml_enter(__func__, gpu_of_handle(device), lanes);

	return result ? result : nvml_known(lanes, efasim_start()->profile.gpu_link.lanes);
}

#pragma GCC visibility pop
