/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of CUDA's driver API that the provider uses. It is loaded at first use. Where there is a
 * toolkit, the build also compiles this file with CHECK_CUDA, which compares it with cuda.h.
 */
#ifndef MEM_CUDA_API_H
#define MEM_CUDA_API_H

#include "base/base.h"

#define CUDA_CONSTANTS(X)                                      \
	X(CUDA_ERROR_OUT_OF_MEMORY, 2)                         \
	X(CUDA_ERROR_DEINITIALIZED, 4)                         \
	X(CUDA_ERROR_OPERATING_SYSTEM, 304)                    \
	X(CUDA_ERROR_NOT_READY, 600)                           \
	X(CUDA_ERROR_NOT_SUPPORTED, 801)                       \
	X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 116)  \
	X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)          \
	X(CU_EVENT_DISABLE_TIMING, 2)                          \
	X(CU_MEMHOSTREGISTER_PORTABLE, 1)                      \
	X(CU_MEMORYTYPE_DEVICE, 2)                             \
	X(CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE, 1)      \
	X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)              \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                     \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                 \
	X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                 \
	X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                  \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)              \
	X(CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, 15) \
	X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                   \
	X(CU_STREAM_NON_BLOCKING, 1)

#ifdef CHECK_CUDA
#define __CUDA_API_VERSION_INTERNAL // NOLINT(bugprone-reserved-identifier): declares every version
#include <cuda.h>
#define CUDA_CONSTANT(name, value) _Static_assert((name) == (value), #name);
CUDA_CONSTANTS(CUDA_CONSTANT)
#else
#define CUDA_CONSTANT(name, value) name = (value),
enum {
	CUDA_CONSTANTS(CUDA_CONSTANT)
};
typedef unsigned int CUresult, CUpointer_attribute, CUdevice_attribute, CUmemRangeHandleType;
typedef unsigned int CUstreamCaptureMode;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
#endif

/*
 * Each entry says whether a driver must have the function, and gives its name, the suffix of its
 * symbol and its parameters.
 */
#define CUDA_FUNCTIONS(X)                                                                \
	X(true, cuInit, , unsigned int)                                                  \
	X(true, cuGetErrorName, , CUresult, const char **)                               \
	X(true, cuDeviceGetCount, , int *)                                               \
	X(true, cuDeviceGetAttribute, , int *, CUdevice_attribute, CUdevice)             \
	X(true, cuDevicePrimaryCtxGetState, , CUdevice, unsigned int *, int *)           \
	X(true, cuDevicePrimaryCtxRetain, , CUcontext *, CUdevice)                       \
	X(true, cuDevicePrimaryCtxRelease, _v2, CUdevice)                                \
	X(true, cuCtxGetCurrent, , CUcontext *)                                          \
	X(true, cuCtxGetDevice, , CUdevice *)                                            \
	X(true, cuThreadExchangeStreamCaptureMode, , CUstreamCaptureMode *)              \
	X(true, cuCtxPushCurrent, _v2, CUcontext)                                        \
	X(true, cuCtxPopCurrent, _v2, CUcontext *)                                       \
	X(true, cuPointerGetAttributes, , unsigned int, CUpointer_attribute *, void **,  \
	  CUdeviceptr)                                                                   \
	X(true, cuPointerSetAttribute, , const void *, CUpointer_attribute, CUdeviceptr) \
	X(true, cuMemGetAddressRange, _v2, CUdeviceptr *, size_t *, CUdeviceptr)         \
	X(false, cuMemGetHandleForAddressRange, , void *, CUdeviceptr, size_t,           \
	  CUmemRangeHandleType, unsigned long long)                                      \
	X(true, cuMemAlloc, _v2, CUdeviceptr *, size_t)                                  \
	X(true, cuMemFree, _v2, CUdeviceptr)                                             \
	X(true, cuMemHostRegister, _v2, void *, size_t, unsigned int)                    \
	X(true, cuMemHostUnregister, , void *)                                           \
	X(true, cuMemcpyHtoDAsync, _v2, CUdeviceptr, const void *, size_t, CUstream)     \
	X(true, cuMemcpyDtoHAsync, _v2, void *, CUdeviceptr, size_t, CUstream)           \
	X(true, cuStreamCreate, , CUstream *, unsigned int)                              \
	X(true, cuStreamDestroy, _v2, CUstream)                                          \
	X(true, cuStreamSynchronize, , CUstream)                                         \
	X(true, cuEventCreate, , CUevent *, unsigned int)                                \
	X(true, cuEventDestroy, _v2, CUevent)                                            \
	X(true, cuEventRecord, , CUevent, CUstream)                                      \
	X(true, cuEventQuery, , CUevent)

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CUDA_POINTER(needed, name, suffix, ...) CUresult (*name)(__VA_ARGS__);

struct cuda_api {
	CUDA_FUNCTIONS(CUDA_POINTER)
};

extern struct cuda_api cuda;

/* Whether there are a driver and a GPU. This avoids cuInit(), which would make fork() unsafe. */
bool cuda_is_present(void);

/* Whether the calling thread has a current context. This does not initialise the driver. */
bool cuda_has_context(void);

/* Fills in @cuda and calls cuInit(), which creates no context. Returns 0 or a negative error. */
int cuda_start(void);

/* Returns 0 if @result is a success. Otherwise it logs @call and returns a negative error. */
int cuda_check(CUresult result, const char *call);

#define CUDA_TRY(name, ...) cuda_check(cuda.name(__VA_ARGS__), #name)

static inline int cuda_push_context(CUcontext context)
{
	return CUDA_TRY(cuCtxPushCurrent, context);
}

/* Pops the context, and returns @status unchanged. */
static inline int cuda_pop_context(int status)
{
	CUcontext popped;

	cuda.cuCtxPopCurrent(&popped);
	return status;
}

#endif
