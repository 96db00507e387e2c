// SPDX-License-Identifier: BSD-2-Clause
/* What a GPU says about itself, and what the driver does. */
#include "fake_cuda/driver.h"
#include "fake_cuda/identity.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define LAST_ATTRIBUTE 147
#define WRITES_ORDERED_FOR_OWNER 100

/* Attributes that concern only kernels are zero, except the three that programs divide by. */
static int attribute_of(CUdevice_attribute attribute, CUdevice gpu)
{
	const struct sim_profile *profile = &driver_node()->profile;

	switch ((int)attribute) {
	case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
		return 1024;
	case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
		return 32;
	case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
		return gpu_function(driver_node(), gpu).bus;
	case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
		return gpu_function(driver_node(), gpu).slot;
	case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
		return gpu_function(driver_node(), gpu).domain;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
		return (int)profile->gpu_capability / 10;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
		return (int)profile->gpu_capability % 10;
	case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
		return profile->dmabuf;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
		return profile->gpu_capability >= 80 ? WRITES_ORDERED_FOR_OWNER : 0;
	/* The GPU reports GPUDirect, as it cannot know whether a NIC will get through to it. */
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
	case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
	case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
	case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
	case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
	case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
	case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
	case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
		return 1;
	default:
		return 0;
	}
}

static CUresult write_text(char *text, int size, const char *value)
{
	if (!text || size <= 0)
		return CUDA_ERROR_INVALID_VALUE;
	snprintf(text, (size_t)size, "%s", value);
	return CUDA_SUCCESS;
}

static CUresult find_by_bus_id(CUdevice *device, const char *id)
{
	const int gpu = id ? gpu_at_bus_id(driver_node(), id) : 0;

	if (!id)
		return CUDA_ERROR_INVALID_VALUE;
	return gpu < 0 ? CUDA_ERROR_INVALID_DEVICE : ANSWER(device, gpu);
}

static CUresult describe_result(CUresult result, const char **text, bool by_name)
{
#define DESCRIBE(driver, runtime, value, description) \
	case value:                                   \
		return ANSWER(text, by_name ? #driver : (description));

	switch ((int)result) {
		CUDA_RESULTS(DESCRIBE)
	default:
		if (text)
			*text = NULL;
		return CUDA_ERROR_INVALID_VALUE;
	}
}

/* Returns the suffix of the function that a caller built for @version of CUDA means by @name. */
static const char *suffix_for(const char *name, int version)
{
	static const struct {
		const char *name;
		int since;
		const char *suffix;
	} changes[] = {
		{ "cuCtxCreate", 12050, "_v4" },      { "cuCtxCreate", 11040, "_v3" },
		{ "cuCtxGetDevice", 13000, "_v2" },   { "cuCtxGetDevice", 0, "" },
		{ "cuCtxSynchronize", 13000, "_v2" }, { "cuCtxSynchronize", 0, "" },
		{ "cuGetProcAddress", 12000, "_v2" }, { "cuGetProcAddress", 0, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		if (!strcmp(name, changes[i].name) && version >= changes[i].since)
			return changes[i].suffix;
	return "_v2";
}

static void *find_function(const char *name, int version)
{
	static const char marker;
	void *library = NULL, *function = NULL;
	char versioned[128];
	Dl_info self;

	if (!strncmp(name, "cu", 2) && dladdr(&marker, &self))
		library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
	if (!library)
		return NULL;
	snprintf(versioned, sizeof(versioned), "%s%s", name, suffix_for(name, version));
	function = dlsym(library, versioned);
	if (!function)
		function = dlsym(library, name);
	dlclose(library);
	return function;
}

#define DEVICE_CALL(gpu, result) \
	DRIVER_CALL(NEEDS_INIT, gpu_exists(gpu) ? (result) : CUDA_ERROR_INVALID_DEVICE)

#pragma GCC visibility push(default)

CUresult cuDriverGetVersion(int *version)
{
	return ANSWER(version, SIM_CUDA_VERSION);
}

CUresult cuGetErrorName(CUresult result, const char **text)
{
	return describe_result(result, text, true);
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
	return describe_result(result, text, false);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
			     CUdriverProcAddressQueryResult *missing)
{
	if (!name || !function)
		return CUDA_ERROR_INVALID_VALUE;
	*function = find_function(name, version);
	if (missing)
		*missing = (CUdriverProcAddressQueryResult)(*function == NULL);
	return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
	const CUresult result = cuGetProcAddress_v2(name, function, version, flags, NULL);

	return result || *function ? result : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&said))
		efasim_say("NVIDIA's own CUDA runtime cannot run on the simulated driver; "
			   "build the program with `nvcc -cudart shared`, or "
			   "configure aws-ofi-nccl with `--enable-cudart-dynamic`");
	return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int *count)
{
	DRIVER_CALL(NEEDS_INIT, ANSWER(count, (int)driver_node()->profile.gpus));
}

CUresult cuDeviceGet(CUdevice *device, int gpu)
{
	DEVICE_CALL(gpu, ANSWER(device, gpu));
}

CUresult cuDeviceGetName(char *name, int size, CUdevice gpu)
{
	DEVICE_CALL(gpu, write_text(name, size, driver_node()->profile.gpu_model));
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice gpu)
{
	DEVICE_CALL(gpu, write_text(id, size, gpu_bus_id(driver_node(), gpu, 4).text));
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *id)
{
	DRIVER_CALL(NEEDS_INIT, find_by_bus_id(device, id));
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice gpu)
{
	DEVICE_CALL(gpu, ANSWER(uuid, gpu_uuid(driver_node(), gpu)));
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice gpu)
{
	return cuDeviceGetUuid_v2(uuid, gpu);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice gpu)
{
	DEVICE_CALL(gpu, ANSWER(bytes, driver_node()->profile.gpu_memory));
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice gpu)
{
	DEVICE_CALL(gpu, attribute && attribute <= LAST_ATTRIBUTE ?
				 ANSWER(value, attribute_of(attribute, gpu)) :
				 CUDA_ERROR_INVALID_VALUE);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice gpu, CUdevice peer)
{
	DEVICE_CALL(gpu, gpu_exists(peer) ? ANSWER(can, gpu != peer) : CUDA_ERROR_INVALID_DEVICE);
}

/* What the simulated NIC writes is visible as soon as it completes. */
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
				    CUflushGPUDirectRDMAWritesScope scope)
{
	DRIVER_CALL(NEEDS_CONTEXT, target ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

#pragma GCC visibility pop
