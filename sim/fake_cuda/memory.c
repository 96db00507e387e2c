// SPDX-License-Identifier: BSD-2-Clause
/* Allocating and freeing: plain, managed and pinned memory. */
#include "fake_cuda/capture.h"
#include "node/gpu_memory.h"

#include <sys/mman.h>

#define ALIGNMENT 512
#define LARGEST_CARVED MIB

/* Finds the first gap of @size in a page that small buffers of this context share. */
static struct sim_block *find_gap(uint64_t size, uint64_t *offset)
{
	for (const struct sim_buffer *buffer = buffer_after(0), *next; buffer; buffer = next) {
		struct sim_block *block = buffer->block;
		const struct sim_buffer *first;

		next = buffer_after(buffer->address + buffer->size);
		if (buffer->kind != BUFFER_PLAIN || buffer->size > LARGEST_CARVED ||
		    buffer->context != context_current())
			continue;
		first = buffer_after(block->address);
		*offset = first->offset >= size ?
				  0 :
				  round_up(buffer->offset + buffer->size, ALIGNMENT);
		if (*offset + size <= block->size &&
		    !buffer_overlaps(block->address + *offset, size))
			return block;
	}
	return NULL;
}

static CUresult allocate_on_gpu(CUdeviceptr *address, size_t size)
{
	struct sim_buffer buffer = { .size = size, .kind = BUFFER_PLAIN, .accessible = true };
	CUresult result = CUDA_SUCCESS;

	if (!address || !size)
		return CUDA_ERROR_INVALID_VALUE;
	buffer.context = context_current();
	buffer.gpu = buffer.context->gpu;
	buffer.block = size <= LARGEST_CARVED ? find_gap(size, &buffer.offset) : NULL;
	if (buffer.block) {
		buffer.block->users++;
	} else {
		buffer.offset = 0;
		buffer.block =
			block_create(buffer.gpu, larger(round_up(size, GPU_PAGE), size), true);
		if (!buffer.block)
			return CUDA_ERROR_OUT_OF_MEMORY;
		result = block_place(buffer.block);
	}
	buffer.address = buffer.block->address + buffer.offset;
	if (!result)
		result = buffer_add(&buffer);
	if (result) {
		block_drop(buffer.block);
		return result;
	}
	sim_count(SIM_COUNT_ALLOCATIONS, 1);
	efasim_check_made(as_pointer(buffer.address), "a GPU allocation", driver_call());
	return ANSWER(address, buffer.address);
}

static CUresult add_host_buffer(void *bytes, size_t size, enum sim_buffer_kind kind)
{
	return buffer_add(&(struct sim_buffer){ .address = (uintptr_t)bytes,
						.size = size,
						.kind = kind,
						.gpu = context_current()->gpu,
						.context = context_current(),
						.accessible = true });
}

static CUresult allocate_on_host(void **address, size_t size, enum sim_buffer_kind kind)
{
	void *bytes;

	if (!address || !size)
		return CUDA_ERROR_INVALID_VALUE;
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (add_host_buffer(bytes, size, kind)) {
		munmap(bytes, size);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	sim_count(SIM_COUNT_ALLOCATIONS, kind == BUFFER_MANAGED);
	return ANSWER(address, bytes);
}

static CUresult register_host(void *bytes, size_t size)
{
	const uint64_t first = round_down((uintptr_t)bytes, efasim_page_size());
	const struct sim_buffer *known = buffer_at((uintptr_t)bytes);

	if (!size || (known && known->kind != BUFFER_REGISTERED) ||
	    msync(as_pointer(first), (uintptr_t)bytes + size - first, MS_ASYNC))
		return CUDA_ERROR_INVALID_VALUE;
	if (buffer_overlaps((uintptr_t)bytes, size))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	return add_host_buffer(bytes, size, BUFFER_REGISTERED);
}

/*
 * Programs register a whole page from each doorbell on. The simulated NIC packs its doorbells
 * closer than that, so such a range ends with its page, or where the next one begins.
 */
static CUresult register_io_memory(void *bytes, size_t size)
{
	const uint64_t start = (uintptr_t)bytes, page = efasim_page_size();
	struct sim_buffer *earlier = buffer_at(start);
	const struct sim_buffer *later;

	if (!size || size > page)
		return register_host(bytes, size);
	if (earlier && earlier->kind == BUFFER_REGISTERED && earlier->size <= page &&
	    earlier->address < start)
		earlier->size = start - earlier->address;
	size = smaller(size, page - start % page);
	later = buffer_after(start);
	return register_host(bytes, later && later->address > start ?
					    smaller(size, later->address - start) :
					    size);
}

void memory_release(struct sim_buffer *buffer)
{
	const struct sim_buffer gone = *buffer;

	buffer_remove(buffer);
	efasim_check_destroyed(as_pointer(gone.address));
	if (gone.block)
		efasim_check_gpu_freed(gone.address, gone.size, driver_call());
	if (gone.kind == BUFFER_MAPPED)
		block_unmap(gone.address, gone.size);
	else if (gone.block)
		efasim_gpu_revoke(gone.address, gone.size);
	else if (gone.kind != BUFFER_REGISTERED)
		munmap(as_pointer(gone.address), gone.size);
	if (gone.block)
		block_drop(gone.block);
}

void memory_release_context(CUcontext context)
{
	struct sim_buffer *buffer;

	for (uint64_t address = 0; (buffer = buffer_after(address));) {
		address = buffer->address + buffer->size;
		if (buffer->context == context)
			memory_release(buffer);
	}
}

/* Freeing waits for the work of the buffer's context, as it does on a GPU. */
static CUresult free_buffer(uint64_t address, unsigned int kinds, CUresult if_unknown)
{
	struct sim_buffer *buffer = buffer_at(address);

	if (buffer && buffer->context)
		streams_finish(buffer->context);
	buffer = buffer_at(address);
	if (!buffer || buffer->address != address || !(kinds & 1U << buffer->kind))
		return if_unknown;
	memory_release(buffer);
	return CUDA_SUCCESS;
}

static CUresult report_usage(size_t *free_bytes, size_t *total)
{
	const uint64_t all = driver_node()->profile.gpu_memory;

	if (free_bytes)
		*free_bytes = all - block_bytes_used(context_current()->gpu);
	if (total)
		*total = all;
	return CUDA_SUCCESS;
}

#pragma GCC visibility push(default)

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
	UNSAFE_CALL(NEEDS_CONTEXT, allocate_on_gpu(address, size));
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags)
{
	void *bytes = NULL;
	CUresult result = driver_enter(__func__, NEEDS_CONTEXT);

	if (!result)
		result = driver_leave(
			capture_check_unsafe() ?:
				allocate_on_host(address ? &bytes : NULL, size, BUFFER_MANAGED));
	return result ? result : ANSWER(address, (uintptr_t)bytes);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
	UNSAFE_CALL(NEEDS_INIT, free_buffer(address, 1U << BUFFER_PLAIN | 1U << BUFFER_MANAGED,
					    address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS));
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags)
{
	UNSAFE_CALL(NEEDS_CONTEXT, allocate_on_host(address, size, BUFFER_PINNED));
}

CUresult cuMemAllocHost_v2(void **address, size_t size)
{
	UNSAFE_CALL(NEEDS_CONTEXT, allocate_on_host(address, size, BUFFER_PINNED));
}

CUresult cuMemFreeHost(void *address)
{
	UNSAFE_CALL(NEEDS_INIT, free_buffer((uintptr_t)address, 1U << BUFFER_PINNED,
					    address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS));
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned int flags)
{
	UNSAFE_CALL(NEEDS_CONTEXT, flags & CU_MEMHOSTREGISTER_IOMEMORY ?
					   register_io_memory(address, size) :
					   register_host(address, size));
}

CUresult cuMemHostUnregister(void *address)
{
	UNSAFE_CALL(NEEDS_CONTEXT, free_buffer((uintptr_t)address, 1U << BUFFER_REGISTERED,
					       CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED));
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, buffer_at((uintptr_t)host) ? ANSWER(address, (uintptr_t)host) :
								CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
	DRIVER_CALL(NEEDS_CONTEXT, report_usage(free_bytes, total));
}

#pragma GCC visibility pop
