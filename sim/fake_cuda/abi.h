/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * CUDA's types and constants, as far as they are simulated, so that no toolkit is needed.
 *
 * Where there is one, the build also compiles these libraries with SIM_CHECK_CUDA. Then its headers
 * supply the types, and any constant, layout or prototype of ours that differs is an error.
 */
#ifndef SIM_CUDA_ABI_H
#define SIM_CUDA_ABI_H

#include "base/common.h"

/* Each entry has the driver's name, the runtime's name, the value they share, and a description. */
#define CUDA_RESULTS(X)                                                                            \
	X(CUDA_SUCCESS, cudaSuccess, 0, "no error")                                                \
	X(CUDA_ERROR_INVALID_VALUE, cudaErrorInvalidValue, 1, "invalid argument")                  \
	X(CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation, 2, "out of memory")                 \
	X(CUDA_ERROR_NOT_INITIALIZED, cudaErrorInitializationError, 3, "initialization error")     \
	X(CUDA_ERROR_NO_DEVICE, cudaErrorNoDevice, 100, "no CUDA-capable device is detected")      \
	X(CUDA_ERROR_INVALID_DEVICE, cudaErrorInvalidDevice, 101, "invalid device ordinal")        \
	X(CUDA_ERROR_INVALID_CONTEXT, cudaErrorDeviceUninitialized, 201, "invalid device context") \
	X(CUDA_ERROR_OPERATING_SYSTEM, cudaErrorOperatingSystem, 304, "OS call failed")            \
	X(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidResourceHandle, 400,                          \
	  "invalid resource handle")                                                               \
	X(CUDA_ERROR_ILLEGAL_STATE, cudaErrorIllegalState, 401,                                    \
	  "the operation cannot be performed in the present state")                                \
	X(CUDA_ERROR_NOT_FOUND, cudaErrorSymbolNotFound, 500, "named symbol not found")            \
	X(CUDA_ERROR_NOT_READY, cudaErrorNotReady, 600, "device not ready")                        \
	X(CUDA_ERROR_CONTEXT_IS_DESTROYED, cudaErrorContextIsDestroyed, 709,                       \
	  "context is destroyed")                                                                  \
	X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, cudaErrorHostMemoryAlreadyRegistered, 712,    \
	  "part or all of the requested memory range is already mapped")                           \
	X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, cudaErrorHostMemoryNotRegistered, 713,            \
	  "pointer does not correspond to a registered memory region")                             \
	X(CUDA_ERROR_NOT_PERMITTED, cudaErrorNotPermitted, 800, "operation not permitted")         \
	X(CUDA_ERROR_NOT_SUPPORTED, cudaErrorNotSupported, 801, "operation not supported")         \
	X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cudaErrorStreamCaptureUnsupported, 900,           \
	  "operation not permitted when stream is capturing")                                      \
	X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cudaErrorStreamCaptureInvalidated, 901,           \
	  "operation failed due to a previous error during capture")                               \
	X(CUDA_ERROR_STREAM_CAPTURE_MERGE, cudaErrorStreamCaptureMerge, 902,                       \
	  "operation would merge separate captures")                                               \
	X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, cudaErrorStreamCaptureUnmatched, 903,               \
	  "capture was not ended in the same stream as it began")                                  \
	X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, cudaErrorStreamCaptureUnjoined, 904,                 \
	  "capturing stream has unjoined work")                                                    \
	X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, cudaErrorStreamCaptureIsolation, 905,               \
	  "dependency created on uncaptured work in another stream")                               \
	X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cudaErrorStreamCaptureImplicit, 906,                 \
	  "the default stream would depend on a capturing stream")                                 \
	X(CUDA_ERROR_CAPTURED_EVENT, cudaErrorCapturedEvent, 907,                                  \
	  "the event was last recorded in a capturing stream")                                     \
	X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, cudaErrorStreamCaptureWrongThread, 908,          \
	  "capture was not ended in the same thread as it began")                                  \
	X(CUDA_ERROR_UNKNOWN, cudaErrorUnknown, 999, "unknown error")

#define CUDA_CONSTANTS(X)                                                       \
	X(CU_CTX_SYNC_MEMOPS, 0x80)                                             \
	X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                         \
	X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                                    \
	X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                         \
	X(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)                          \
	X(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                                   \
	X(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34)                                \
	X(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 40)                           \
	X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)                           \
	X(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50)                                \
	X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                     \
	X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                     \
	X(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 83)                               \
	X(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 89)                    \
	X(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 99)                      \
	X(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)         \
	X(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103) \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110)     \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 116)                   \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, 117)        \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 118)             \
	X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)                           \
	X(CU_MEMHOSTREGISTER_IOMEMORY, 4)                                       \
	X(CU_EVENT_DISABLE_TIMING, 2)                                           \
	X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                     \
	X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)                          \
	X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                                       \
	X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)                               \
	X(CU_MEMORYTYPE_HOST, 1)                                                \
	X(CU_MEMORYTYPE_DEVICE, 2)                                              \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                      \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                  \
	X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                               \
	X(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                 \
	X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                                  \
	X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                    \
	X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                   \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                               \
	X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                  \
	X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                            \
	X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                  \
	X(CU_POINTER_ATTRIBUTE_MAPPED, 13)                                      \
	X(CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, 14)                        \
	X(CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, 15)                  \
	X(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 17)                              \
	X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                     \
	X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                               \
	X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                    \
	X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                     \
	X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                   \
	X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)                              \
	X(CU_STREAM_NON_BLOCKING, 1)                                            \
	X(CU_STREAM_WAIT_VALUE_GEQ, 0)                                          \
	X(CU_STREAM_WAIT_VALUE_EQ, 1)

#ifdef SIM_CHECK_CUDA

#define __CUDA_API_VERSION_INTERNAL // NOLINT(bugprone-reserved-identifier): declares every version
#include <cuda.h>
#undef __CUDA_API_VERSION_INTERNAL
#include <driver_types.h>

#define CHECK_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define CHECK_RESULT(driver, runtime, value, text) \
	CHECK_CONSTANT(driver, value) CHECK_CONSTANT(runtime, value)
CUDA_CONSTANTS(CHECK_CONSTANT)
CUDA_RESULTS(CHECK_RESULT)

#else

#define DEFINE_CONSTANT(name, value) name = (value),
#define DEFINE_RESULT(driver, runtime, value, text) driver = (value),
enum {
	CUDA_CONSTANTS(DEFINE_CONSTANT)
};

typedef enum {
	CUDA_RESULTS(DEFINE_RESULT)
} CUresult;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned int CUdevice_attribute, CUpointer_attribute, CUmemRangeHandleType,
	CUmemAllocationHandleType, CUmemAllocationGranularity_flags, CUdriverProcAddressQueryResult,
	CUflushGPUDirectRDMAWritesTarget, CUflushGPUDirectRDMAWritesScope, CUstreamCaptureMode,
	CUstreamCaptureStatus;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct unused CUctxCreateParams, CUexecAffinityParam;

typedef struct {
	char bytes[16];
} CUuuid;

typedef struct {
	char reserved[64];
} CUipcMemHandle;

typedef struct {
	unsigned int type;
	int id;
} CUmemLocation;

typedef struct {
	CUmemLocation location;
	unsigned int flags;
} CUmemAccessDesc;

typedef struct {
	unsigned int type, requestedHandleTypes;
	CUmemLocation location;
	void *windows_only;
	struct {
		unsigned char compression, gpuDirectRDMACapable, rest[6];
	} allocFlags;
} CUmemAllocationProp;

#endif

_Static_assert(sizeof(CUipcMemHandle) == 64 && sizeof(CUmemAccessDesc) == 12, "CUDA's sizes");
_Static_assert(sizeof(CUmemAllocationProp) == 32 && offsetof(CUmemAllocationProp, location) == 8 &&
		       offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable) == 25,
	       "CUDA's layout");

#define SIM_CUDA_VERSION 13000

/* With unified addressing, the driver's integers and the runtime's pointers are the same thing. */
static inline void *as_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#endif
