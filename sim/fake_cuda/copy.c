// SPDX-License-Identifier: BSD-2-Clause
/*
 * Copies and fills, and when each of them returns. That follows CUDA's page on the synchronisation
 * behaviour of its API, and takes the latest landing that the page allows.
 */
#include "fake_cuda/capture.h"
#include "fake_cuda/cost.h"
#include "fake_cuda/stream.h"

#include <string.h>

enum side {
	HOST = 1 << 0,
	DEVICE = 1 << 1,
	EITHER = HOST | DEVICE,
};

/*
 * Returns where a copy reaches @address, or NULL if the memory is gone. Shortens @size to the
 * contiguous part.
 */
static uint8_t *bytes_at(uint64_t address, uint64_t *size, bool was_on_gpu)
{
	const struct sim_buffer *buffer = buffer_at(address);

	if (!buffer || !buffer->block)
		return was_on_gpu ? NULL : as_pointer(address);
	*size = smaller(*size, buffer->address + buffer->size - address);
	return buffer->block->bytes + buffer->offset + (address - buffer->address);
}

/* A copy may cross from one buffer into the next only if cuMemMap() mapped them. */
static bool range_is_valid(uint64_t address, uint64_t size, enum side side)
{
	const struct sim_buffer *buffer = buffer_at(address);

	if (!buffer)
		return address && side & HOST;
	while (buffer && buffer->accessible) {
		const uint64_t here = buffer->address + buffer->size - address;

		if (size <= here)
			return !buffer->block || side & DEVICE;
		address += here;
		size -= here;
		buffer = buffer->kind == BUFFER_MAPPED ? buffer_at(address) : NULL;
	}
	return false;
}

static bool is_on_gpu(uint64_t address)
{
	const struct sim_buffer *buffer = buffer_at(address);

	return buffer && buffer->block;
}

static bool always_synchronous(uint64_t address)
{
	const struct sim_buffer *buffer = buffer_at(address);

	return (buffer && (buffer->sync_memops || !buffer->block)) ||
	       context_current()->flags & CU_CTX_SYNC_MEMOPS;
}

enum {
	TO_GPU = 1 << 0,
	FROM_GPU = 1 << 1,
};

static bool run_copy(struct sim_task *task)
{
	for (uint64_t done = 0, size; done < task->size; done += size) {
		uint8_t *to, *from;

		size = task->size - done;
		to = bytes_at(task->destination + done, &size, task->mode & TO_GPU);
		from = bytes_at(task->source + done, &size, task->mode & FROM_GPU);
		if (!to || !from)
			break;
		memmove(to, from, size);
	}
	return true;
}

static bool run_fill(struct sim_task *task)
{
	for (uint64_t done = 0, size; done < task->size; done += size) {
		uint8_t *to;

		size = task->size - done;
		to = bytes_at(task->destination + done, &size, task->mode & TO_GPU);
		if (!to)
			break;
		if (task->source == 1)
			memset(to, (int)task->value, size);
		for (uint64_t i = 0; task->source > 1 && i < size; i += task->source)
			memcpy(to + i, &task->value, task->source);
	}
	return true;
}

static CUresult submit_task(CUstream stream, const struct sim_task *task, const void *staged,
			    bool wait)
{
	const CUresult result = stream_add(stream, task, wait ? NULL : staged);

	if (!result && wait && !stream->capture)
		streams_wait(&stream->pending);
	return result;
}

static CUresult submit_copy(uint64_t to, enum side to_side, uint64_t from, enum side from_side,
			    uint64_t size, CUstream stream, bool asynchronous)
{
	struct sim_task task = { .run = run_copy, .destination = to, .source = from, .size = size };
	const bool from_pageable = !buffer_at(from);
	bool wait;

	if (!stream)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!size)
		return CUDA_SUCCESS;
	if (!range_is_valid(to, size, to_side) || !range_is_valid(from, size, from_side))
		return CUDA_ERROR_INVALID_VALUE;
	sim_count(SIM_COUNT_CUDA_COPIES, 1);
	if (sim_tracing())
		efasim_trace_memory("copy", driver_call(), SIM_ANY, context_current()->gpu, size,
				    0);
	task.mode = (is_on_gpu(to) ? TO_GPU : 0) | (is_on_gpu(from) ? FROM_GPU : 0);
	task.cost = cost_of(COST_CUDA_COPY, size);
	if (asynchronous)
		wait = !buffer_at(to) || (from_pageable && !task.mode);
	else
		wait = !(task.mode & TO_GPU) || always_synchronous(to) ||
		       (!from_pageable && always_synchronous(from));
	task.early = !asynchronous && !wait;
	/*
	 * Even a copy that returns early first waits for the work that is ahead of it in the
	 * stream.
	 */
	if (task.early && from_pageable) {
		const CUresult result =
			submit_task(stream, &(struct sim_task){ .run = run_copy }, NULL, true);

		if (result)
			return result;
	}
	return submit_task(stream, &task, from_pageable ? as_pointer(from) : NULL, wait);
}

static CUresult submit_fill(uint64_t to, uint32_t value, uint64_t width, uint64_t count,
			    CUstream stream, bool asynchronous)
{
	struct sim_task task = { .run = run_fill,
				 .destination = to,
				 .source = width,
				 .size = count * width,
				 .value = value,
				 .mode = is_on_gpu(to) ? TO_GPU : 0 };
	const bool wait = !asynchronous && always_synchronous(to);

	if (!stream)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!count)
		return CUDA_SUCCESS;
	if (to % width || !range_is_valid(to, task.size, DEVICE))
		return CUDA_ERROR_INVALID_VALUE;
	task.early = !asynchronous && !wait;
	return submit_task(stream, &task, NULL, wait);
}

static bool run_wait(struct sim_task *task)
{
	uint64_t size = sizeof(uint32_t);
	uint32_t value;

	if (!buffer_at(task->source))
		return true;
	value = __atomic_load_n((uint32_t *)bytes_at(task->source, &size, false), __ATOMIC_ACQUIRE);
	return task->mode == CU_STREAM_WAIT_VALUE_EQ ? value == task->value :
						       (int32_t)(value - task->value) >= 0;
}

/* With no kernels, waiting for a value is how a stream waits for data from the network. */
static CUresult wait_for_value(CUstream stream, uint64_t address, uint32_t value,
			       unsigned int flags)
{
	if (!stream)
		return CUDA_ERROR_INVALID_HANDLE;
	if (address % sizeof(value) || !range_is_valid(address, sizeof(value), DEVICE))
		return CUDA_ERROR_INVALID_VALUE;
	if (flags > CU_STREAM_WAIT_VALUE_EQ)
		return CUDA_ERROR_NOT_SUPPORTED;
	return stream_add(
		stream,
		&(struct sim_task){
			.run = run_wait, .source = address, .value = value, .mode = flags },
		NULL);
}

#define COPY(to, to_side, from, from_side)                                                  \
	DRIVER_CALL(NEEDS_CONTEXT, submit_copy((uintptr_t)(to), to_side, (uintptr_t)(from), \
					       from_side, size, stream_resolve(NULL), false))
#define COPY_LATER(to, to_side, from, from_side)                                            \
	DRIVER_CALL(NEEDS_CONTEXT, submit_copy((uintptr_t)(to), to_side, (uintptr_t)(from), \
					       from_side, size, stream_resolve(stream), true))

#pragma GCC visibility push(default)

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
	COPY(to, EITHER, from, EITHER);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
	COPY(to, DEVICE, from, HOST);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
	COPY(to, HOST, from, DEVICE);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size)
{
	COPY(to, DEVICE, from, DEVICE);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
		      CUcontext from_context, size_t size)
{
	COPY(to, DEVICE, from, DEVICE);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
	COPY_LATER(to, EITHER, from, EITHER);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
	COPY_LATER(to, DEVICE, from, HOST);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	COPY_LATER(to, HOST, from, DEVICE);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
	COPY_LATER(to, DEVICE, from, DEVICE);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count)
{
	DRIVER_CALL(NEEDS_CONTEXT, submit_fill(to, value, 1, count, stream_resolve(NULL), false));
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned int value, size_t count)
{
	DRIVER_CALL(NEEDS_CONTEXT, submit_fill(to, value, 4, count, stream_resolve(NULL), false));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
	DRIVER_CALL(NEEDS_CONTEXT, submit_fill(to, value, 1, count, stream_resolve(stream), true));
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream)
{
	DRIVER_CALL(NEEDS_CONTEXT, submit_fill(to, value, 4, count, stream_resolve(stream), true));
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr to, cuuint32_t value,
				 unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, submit_fill(to, value, 4, 1, stream_resolve(stream), true));
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
				unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, wait_for_value(stream_resolve(stream), address, value, flags));
}

#pragma GCC visibility pop
