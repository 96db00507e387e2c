// SPDX-License-Identifier: BSD-2-Clause
/* The runtime's own state: the thread's device and last error, and what nvcc's programs expect. */
#include "fake_cuda/runtime.h"

#include <string.h>

#define RUNTIME_VERSION (SIM_RUNTIME_MAJOR == 12 ? 12090 : SIM_CUDA_VERSION)

/*
 * These are the offsets of the simulated fields of cudaDeviceProp. They differ between versions,
 * because CUDA 13 removed other fields.
 */
#define AT(in_12, in_13) (SIM_RUNTIME_MAJOR == 12 ? (in_12) : (in_13))
#define PROPERTIES_SIZE AT(1032, 1008)
#define PROPERTIES(X)                                          \
	X(warpSize, 308, 308, WARP_SIZE)                       \
	X(maxThreadsPerBlock, 320, 320, MAX_THREADS_PER_BLOCK) \
	X(major, 360, 360, COMPUTE_CAPABILITY_MAJOR)           \
	X(minor, 364, 364, COMPUTE_CAPABILITY_MINOR)           \
	X(multiProcessorCount, 388, 384, MULTIPROCESSOR_COUNT) \
	X(canMapHostMemory, 400, 392, CAN_MAP_HOST_MEMORY)     \
	X(pciBusID, 584, 568, PCI_BUS_ID)                      \
	X(pciDeviceID, 588, 572, PCI_DEVICE_ID)                \
	X(pciDomainID, 592, 576, PCI_DOMAIN_ID)                \
	X(asyncEngineCount, 600, 584, ASYNC_ENGINE_COUNT)      \
	X(unifiedAddressing, 604, 588, UNIFIED_ADDRESSING)     \
	X(managedMemory, 652, 636, MANAGED_MEMORY)
#define UUID_AT 256
#define MEMORY_AT 288

#ifdef SIM_CHECK_CUDA
#define CHECK_PROPERTY(field, in_12, in_13, attribute) \
	_Static_assert(offsetof(struct cudaDeviceProp, field) == AT(in_12, in_13), #field);
PROPERTIES(CHECK_PROPERTY)
CHECK_PROPERTY(uuid, UUID_AT, UUID_AT, -)
CHECK_PROPERTY(totalGlobalMem, MEMORY_AT, MEMORY_AT, -)
_Static_assert(sizeof(struct cudaDeviceProp) == PROPERTIES_SIZE, "its size");
#endif

static _Thread_local int chosen_gpu;
static _Thread_local CUresult last_error;

static CUresult use_primary(int gpu)
{
	CUcontext context;
	const CUresult result = cuDevicePrimaryCtxRetain(&context, gpu);

	if (result)
		return result;
	chosen_gpu = gpu;
	return cuCtxSetCurrent(context);
}

CUresult runtime_enter(const char *call, bool needs_context)
{
	CUresult result = injected_result(call, chosen_gpu);
	CUdevice gpu;

	if (!result)
		result = cuInit(0);
	if (!result && needs_context && cuCtxGetDevice(&gpu))
		result = use_primary(chosen_gpu);
	return result;
}

cudaError_t runtime_leave(CUresult result)
{
	if (result && result != CUDA_ERROR_NOT_READY)
		last_error = result;
	return (cudaError_t)result;
}

int runtime_refuse(void)
{
	return (int)runtime_leave(CUDA_ERROR_NOT_SUPPORTED);
}

static int current_gpu(void)
{
	CUdevice gpu;

	return cuCtxGetDevice(&gpu) ? chosen_gpu : gpu;
}

static const char *describe_error(cudaError_t error, bool by_name)
{
#define DESCRIBE(driver, runtime, value, description) \
	case value:                                   \
		return by_name ? #runtime : (description);

	switch ((int)error) {
		CUDA_RESULTS(DESCRIBE)
	default:
		return "unrecognized error code";
	}
}

static CUresult describe_device(char *properties, int gpu)
{
#define FILL(field, in_12, in_13, attribute)                         \
	cuDeviceGetAttribute((int *)(properties + AT(in_12, in_13)), \
			     CU_DEVICE_ATTRIBUTE_##attribute, gpu);

	if (!properties)
		return CUDA_ERROR_INVALID_VALUE;
	memset(properties, 0, PROPERTIES_SIZE);
	PROPERTIES(FILL) // NOLINT(bugprone-branch-clone): most fields are at one place in both
			 // versions
	cuDeviceGetUuid_v2((CUuuid *)(properties + UUID_AT), gpu);
	cuDeviceTotalMem_v2((size_t *)(properties + MEMORY_AT), gpu);
	return cuDeviceGetName(properties, UUID_AT, gpu);
}

#pragma GCC visibility push(default)

cudaError_t cudaGetLastError(void)
{
	const CUresult error = last_error;

	last_error = CUDA_SUCCESS;
	return (cudaError_t)error;
}

cudaError_t cudaPeekAtLastError(void)
{
	return (cudaError_t)last_error;
}

const char *cudaGetErrorName(cudaError_t error)
{
	return describe_error(error, true);
}

const char *cudaGetErrorString(cudaError_t error)
{
	return describe_error(error, false);
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
	return runtime_leave(ANSWER(version, RUNTIME_VERSION));
}

cudaError_t cudaDriverGetVersion(int *version)
{
	return runtime_leave(ANSWER(version, SIM_CUDA_VERSION));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function,
					     unsigned int version, unsigned long long flags,
					     enum cudaDriverEntryPointQueryResult *missing)
{
	RUNTIME_QUERY(cuGetProcAddress_v2(name, function, (int)version, flags,
					  (CUdriverProcAddressQueryResult *)missing));
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
				    enum cudaDriverEntryPointQueryResult *missing)
{
	return cudaGetDriverEntryPointByVersion(name, function, RUNTIME_VERSION, flags, missing);
}

cudaError_t cudaGetDeviceCount(int *count)
{
	if (count)
		*count = 0;
	RUNTIME_QUERY(cuDeviceGetCount(count));
}

cudaError_t cudaGetDevice(int *gpu)
{
	RUNTIME_QUERY(ANSWER(gpu, current_gpu()));
}

/* Since CUDA 12, cudaSetDevice() creates the primary context at once. */
cudaError_t cudaSetDevice(int gpu)
{
	RUNTIME_QUERY(use_primary(gpu));
}

cudaError_t cudaSetDeviceFlags(unsigned int flags)
{
	RUNTIME_QUERY(cuDevicePrimaryCtxSetFlags_v2(current_gpu(), flags));
}

cudaError_t cudaDeviceReset(void)
{
	RUNTIME_QUERY(cuDevicePrimaryCtxReset_v2(current_gpu()));
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int gpu)
{
	RUNTIME_QUERY(describe_device((char *)properties, gpu));
}

#ifndef SIM_CHECK_CUDA /* CUDA 12's header turns the name above into this one. */
cudaError_t cudaGetDeviceProperties_v2(struct cudaDeviceProp *properties, int gpu)
{
	return cudaGetDeviceProperties(properties, gpu);
}
#endif

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int gpu)
{
	RUNTIME_QUERY(cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, gpu));
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int size, int gpu)
{
	RUNTIME_QUERY(cuDeviceGetPCIBusId(id, size, gpu));
}

cudaError_t cudaDeviceGetByPCIBusId(int *gpu, const char *id)
{
	RUNTIME_QUERY(cuDeviceGetByPCIBusId(gpu, id));
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int gpu, int peer)
{
	RUNTIME_QUERY(cuDeviceCanAccessPeer(can, gpu, peer));
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned int flags)
{
	int can = 0;

	RUNTIME_CALL(!cuDeviceCanAccessPeer(&can, current_gpu(), peer) && can ?
			     CUDA_SUCCESS :
			     CUDA_ERROR_INVALID_DEVICE);
}

/*
 * A program from nvcc registers its kernels before main(). That must work, and must not count as
 * the use of a device; only launching one fails.
 */
// NOLINTBEGIN(bugprone-reserved-identifier)
void **__cudaRegisterFatBinary(void *image)
{
	static void *handle;

	return &handle;
}

static int registered(void)
{
	return 0;
}

#define REGISTRATION(name) int name(void) __attribute__((alias("registered")));
REGISTRATION(__cudaRegisterFatBinaryEnd)
REGISTRATION(__cudaRegisterFunction)
REGISTRATION(__cudaRegisterHostVar)
REGISTRATION(__cudaRegisterManagedVar)
REGISTRATION(__cudaRegisterUnifiedTable)
REGISTRATION(__cudaRegisterVar)
REGISTRATION(__cudaUnregisterFatBinary)
REGISTRATION(__cudaInitModule)
REGISTRATION(__cudaPushCallConfiguration)
REGISTRATION(__cudaPopCallConfiguration)
REGISTRATION(__cudaGetKernel)
// NOLINTEND(bugprone-reserved-identifier)

#pragma GCC visibility pop
