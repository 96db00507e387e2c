/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The inside of libcudart, which is a client of libcuda like any other. It is built twice, with
 * SIM_RUNTIME_MAJOR at 12 and at 13.
 */
#ifndef SIM_CUDA_RUNTIME_H
#define SIM_CUDA_RUNTIME_H

#include "fake_cuda/call.h"

#ifdef SIM_CHECK_CUDA
#include <cuda_runtime_api.h>
#else
typedef unsigned int cudaError_t;
typedef CUstream cudaStream_t;
typedef CUevent cudaEvent_t;
typedef CUgraph cudaGraph_t;
typedef CUgraphExec cudaGraphExec_t;
typedef CUipcMemHandle cudaIpcMemHandle_t;

enum cudaMemcpyKind {
	cudaMemcpyHostToHost,
	cudaMemcpyHostToDevice,
	cudaMemcpyDeviceToHost,
	cudaMemcpyDeviceToDevice,
	cudaMemcpyDefault,
};

enum cudaMemoryType {
	cudaMemoryTypeManaged = 3,
};

/* The runtime's attributes have the same values as the driver's. */
enum cudaDeviceAttr {
	cudaDevAttrMaxThreadsPerBlock = 1,
};
enum cudaFlushGPUDirectRDMAWritesTarget {
	cudaFlushGPUDirectRDMAWritesTargetCurrentDevice,
};
enum cudaFlushGPUDirectRDMAWritesScope {
	cudaFlushGPUDirectRDMAWritesToOwner = 100,
};
enum cudaStreamCaptureMode {
	cudaStreamCaptureModeGlobal,
};
enum cudaStreamCaptureStatus {
	cudaStreamCaptureStatusNone,
};
enum cudaDriverEntryPointQueryResult {
	cudaDriverEntryPointSuccess,
};

struct cudaPointerAttributes {
	enum cudaMemoryType type;
	int device;
	void *devicePointer, *hostPointer;
};

struct cudaDeviceProp;
#endif

_Static_assert(cudaMemcpyDeviceToHost == 2 && cudaMemcpyDefault == 4 &&
		       cudaMemoryTypeManaged == 3 &&
		       offsetof(struct cudaPointerAttributes, hostPointer) == 16,
	       "CUDA's values");

#pragma GCC visibility push(default)
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxGetDevice(CUdevice *gpu);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxSynchronize(void);
CUresult cuDeviceCanAccessPeer(int *can, CUdevice gpu, CUdevice peer);
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice gpu);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGetName(char *name, int size, CUdevice gpu);
CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *id);
CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice gpu);
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice gpu);
CUresult cuDevicePrimaryCtxReset_v2(CUdevice gpu);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice gpu);
CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice gpu, unsigned int flags);
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice gpu);
CUresult cuEventCreate(CUevent *event, unsigned int flags);
CUresult cuEventDestroy_v2(CUevent event);
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end);
CUresult cuEventQuery(CUevent event);
CUresult cuEventRecord(CUevent event, CUstream stream);
CUresult cuEventSynchronize(CUevent event);
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
				    CUflushGPUDirectRDMAWritesScope scope);
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
			     CUdriverProcAddressQueryResult *missing);
CUresult cuGraphDestroy(CUgraph graph);
CUresult cuGraphExecDestroy(CUgraphExec executable);
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
				     unsigned long long flags);
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream);
CUresult cuInit(unsigned int flags);
CUresult cuIpcCloseMemHandle(CUdeviceptr address);
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address);
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned int flags);
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size);
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags);
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size);
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemFreeHost(void *address);
CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total);
CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags);
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned int flags);
CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned int flags);
CUresult cuMemHostUnregister(void *address);
CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream);
CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *attributes, void **places,
				CUdeviceptr address);
CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode);
CUresult cuStreamCreate(CUstream *stream, unsigned int flags);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status);
CUresult cuStreamQuery(CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags);
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode);
#pragma GCC visibility pop

/* Starts the driver. With @needs_context, also gives the thread one, on GPU 0 if it chose none. */
CUresult runtime_enter(const char *call, bool needs_context);

/* Remembers an error for cudaGetLastError(). */
cudaError_t runtime_leave(CUresult result);

#define RUNTIME_CALL_IF(needs_context, result)                                   \
	do {                                                                     \
		const CUresult refusal = runtime_enter(__func__, needs_context); \
		return runtime_leave(refusal ? refusal : (result));              \
	} while (0)

#define RUNTIME_CALL(result) RUNTIME_CALL_IF(true, result)
#define RUNTIME_QUERY(result) RUNTIME_CALL_IF(false, result)

#endif
