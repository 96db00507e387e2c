// SPDX-License-Identifier: BSD-2-Clause
/* The runtime's functions for memory, streams and events: the driver's, with a context supplied. */
#include "fake_cuda/runtime.h"

#include <string.h>

#define INVALID_DIRECTION 21

/* Hands back as a pointer what the driver wrote to *@address. */
static CUresult as_result(CUresult result, const CUdeviceptr *address, void **pointer)
{
	return result ? result : ANSWER(pointer, as_pointer(*address));
}

static CUresult describe_pointer(struct cudaPointerAttributes *found, const void *pointer)
{
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
					     CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
					     CU_POINTER_ATTRIBUTE_HOST_POINTER,
					     CU_POINTER_ATTRIBUTE_IS_MANAGED };
	unsigned int managed = 0;
	CUresult result;

	if (!found)
		return CUDA_ERROR_INVALID_VALUE;
	result = cuPointerGetAttributes(ARRAY_SIZE(attributes), attributes,
					(void *[]){ &found->type, &found->device,
						    &found->devicePointer, &found->hostPointer,
						    &managed },
					(uintptr_t)pointer);
	if (managed)
		found->type = cudaMemoryTypeManaged;
	return result;
}

/* With unified addressing a wrong direction is an error only where it calls host memory a GPU's. */
static CUresult check_direction(const void *to, const void *from, size_t size,
				enum cudaMemcpyKind kind)
{
	const bool to_gpu = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
	const bool from_gpu = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
	struct cudaPointerAttributes found = { 0 };

	if (kind > cudaMemcpyDefault)
		return (CUresult)INVALID_DIRECTION;
	if (size && ((to_gpu && !describe_pointer(&found, to) && !found.type) ||
		     (from_gpu && !describe_pointer(&found, from) && !found.type)))
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

static CUresult runtime_copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
			     const cudaStream_t *stream)
{
	const CUresult result = check_direction(to, from, size, kind);

	if (result)
		return result;
	return stream ? cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, *stream) :
			cuMemcpy((uintptr_t)to, (uintptr_t)from, size);
}

#pragma GCC visibility push(default)

cudaError_t cudaMalloc(void **pointer, size_t size)
{
	CUdeviceptr address = 0;

	RUNTIME_CALL(
		as_result(size ? cuMemAlloc_v2(&address, size) : CUDA_SUCCESS, &address, pointer));
}

cudaError_t cudaMallocManaged(void **pointer, size_t size, unsigned int flags)
{
	CUdeviceptr address;

	RUNTIME_CALL(as_result(cuMemAllocManaged(&address, size, flags), &address, pointer));
}

cudaError_t cudaFree(void *pointer)
{
	RUNTIME_CALL(cuMemFree_v2((uintptr_t)pointer));
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned int flags)
{
	RUNTIME_CALL(size ? cuMemHostAlloc(pointer, size, flags) : ANSWER(pointer, NULL));
}

cudaError_t cudaMallocHost(void **pointer, size_t size)
{
	RUNTIME_CALL(size ? cuMemHostAlloc(pointer, size, 0) : ANSWER(pointer, NULL));
}

cudaError_t cudaFreeHost(void *pointer)
{
	RUNTIME_CALL(cuMemFreeHost(pointer));
}

cudaError_t cudaHostRegister(void *pointer, size_t size, unsigned int flags)
{
	RUNTIME_CALL(cuMemHostRegister_v2(pointer, size, flags));
}

cudaError_t cudaHostUnregister(void *pointer)
{
	RUNTIME_CALL(cuMemHostUnregister(pointer));
}

cudaError_t cudaHostGetDevicePointer(void **pointer, void *host, unsigned int flags)
{
	CUdeviceptr address;

	RUNTIME_CALL(
		as_result(cuMemHostGetDevicePointer_v2(&address, host, flags), &address, pointer));
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total)
{
	RUNTIME_CALL(cuMemGetInfo_v2(free_bytes, total));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer)
{
	RUNTIME_QUERY(describe_pointer(attributes, pointer));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
	RUNTIME_CALL(runtime_copy(to, from, size, kind, NULL));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	RUNTIME_CALL(runtime_copy(to, from, size, kind, &stream));
}

cudaError_t cudaMemcpyPeer(void *to, int to_gpu, const void *from, int from_gpu, size_t size)
{
	RUNTIME_CALL(runtime_copy(to, from, size, cudaMemcpyDeviceToDevice, NULL));
}

cudaError_t cudaMemset(void *to, int value, size_t size)
{
	RUNTIME_CALL(cuMemsetD8_v2((uintptr_t)to, (unsigned char)value, size));
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream)
{
	RUNTIME_CALL(cuMemsetD8Async((uintptr_t)to, (unsigned char)value, size, stream));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *pointer)
{
	RUNTIME_CALL(cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)pointer));
}

cudaError_t cudaIpcOpenMemHandle(void **pointer, cudaIpcMemHandle_t given, unsigned int flags)
{
	CUipcMemHandle handle;
	CUdeviceptr address;

	memcpy(&handle, &given, sizeof(handle));
	RUNTIME_CALL(as_result(cuIpcOpenMemHandle_v2(&address, handle, flags), &address, pointer));
}

cudaError_t cudaIpcCloseMemHandle(void *pointer)
{
	RUNTIME_CALL(cuIpcCloseMemHandle((uintptr_t)pointer));
}

cudaError_t cudaDeviceSynchronize(void)
{
	RUNTIME_CALL(cuCtxSynchronize());
}

cudaError_t cudaDeviceFlushGPUDirectRDMAWrites(enum cudaFlushGPUDirectRDMAWritesTarget target,
					       enum cudaFlushGPUDirectRDMAWritesScope scope)
{
	RUNTIME_CALL(cuFlushGPUDirectRDMAWrites((CUflushGPUDirectRDMAWritesTarget)target,
						(CUflushGPUDirectRDMAWritesScope)scope));
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
	RUNTIME_CALL(cuStreamCreate(stream, 0));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned int flags)
{
	RUNTIME_CALL(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned int flags, int priority)
{
	RUNTIME_CALL(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
	RUNTIME_CALL(cuStreamDestroy_v2(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
	RUNTIME_CALL(cuStreamQuery(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	RUNTIME_CALL(cuStreamSynchronize(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
	RUNTIME_CALL(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
	RUNTIME_CALL(cuEventCreate(event, 0));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
	RUNTIME_CALL(cuEventCreate(event, flags));
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
	RUNTIME_CALL(cuEventDestroy_v2(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	RUNTIME_CALL(cuEventRecord(event, stream));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
	RUNTIME_CALL(cuEventQuery(event));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
	RUNTIME_CALL(cuEventSynchronize(event));
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
	RUNTIME_CALL(cuEventElapsedTime_v2(milliseconds, start, end));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
	RUNTIME_QUERY(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	RUNTIME_CALL(cuStreamBeginCapture_v2(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
	RUNTIME_CALL(cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
	RUNTIME_CALL(cuStreamEndCapture(stream, graph));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
				 unsigned long long flags)
{
	RUNTIME_CALL(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
					  unsigned long long flags)
{
	RUNTIME_CALL(cuGraphInstantiateWithFlags(executable, graph, flags));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
	RUNTIME_CALL(cuGraphLaunch(executable, stream));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
	RUNTIME_CALL(cuGraphDestroy(graph));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
	RUNTIME_CALL(cuGraphExecDestroy(executable));
}

#pragma GCC visibility pop
