// SPDX-License-Identifier: BSD-2-Clause
/* What the driver knows about an address. */
#include "fake_cuda/driver.h"

#include <string.h>

static CUresult put_attribute(void *place, const void *value, size_t size)
{
	if (!place)
		return CUDA_ERROR_INVALID_VALUE;
	memcpy(place, value, size);
	return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a type
#define PUT(type, value) put_attribute(place, (type[]){ (type)(value) }, sizeof(type))

/* @known is NULL for an address that CUDA does not know, whose attributes are zeros. */
static CUresult read_attribute(void *place, CUpointer_attribute attribute,
			       const struct sim_buffer *known, uint64_t address)
{
	static const struct sim_buffer nothing = { .kind = BUFFER_REGISTERED, .gpu = -2 };
	const struct sim_buffer *buffer = known ? known : &nothing;
	const bool on_gpu = buffer->block || buffer->kind == BUFFER_MANAGED;
	uint64_t start = buffer->address, size = buffer->size;

	if (buffer->kind == BUFFER_MAPPED)
		reservation_find(address, &start, &size);
	switch ((int)attribute) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		return PUT(uintptr_t, buffer->context);
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		return PUT(unsigned int, on_gpu ? CU_MEMORYTYPE_DEVICE :
					 known	? CU_MEMORYTYPE_HOST :
						  0);
	case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
		return PUT(uint64_t, known ? address : 0);
	case CU_POINTER_ATTRIBUTE_HOST_POINTER:
		return PUT(uintptr_t, known && !buffer->block ? address : 0);
	case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
		return PUT(unsigned int, buffer->sync_memops);
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		return PUT(uint64_t, buffer->id);
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		return PUT(unsigned int, buffer->kind == BUFFER_MANAGED);
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		return PUT(int, buffer->gpu);
	case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
		return PUT(unsigned int, buffer->kind == BUFFER_PLAIN);
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		return PUT(uint64_t, start);
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		return PUT(size_t, size);
	case CU_POINTER_ATTRIBUTE_MAPPED:
		return PUT(unsigned int, known != NULL);
	case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
		return PUT(unsigned int, buffer->block && buffer->block->shareable);
	case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
		return PUT(unsigned int, buffer->block && buffer->block->rdma_capable);
	case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
		return PUT(uintptr_t, 0);
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
}

static CUresult read_one_attribute(void *place, CUpointer_attribute attribute, uint64_t address)
{
	const struct sim_buffer *buffer = buffer_at(address);

	if (!buffer || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && buffer->block))
		return CUDA_ERROR_INVALID_VALUE;
	return read_attribute(place, attribute, buffer, address);
}

static CUresult read_attributes(unsigned int count, const CUpointer_attribute *attributes,
				void **places, uint64_t address)
{
	CUresult result = attributes && places ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

	for (unsigned int i = 0; i < count && !result; i++)
		result = read_attribute(places[i], attributes[i], buffer_at(address), address);
	return result;
}

static CUresult write_attribute(const void *value, CUpointer_attribute attribute, uint64_t address)
{
	struct sim_buffer *buffer = buffer_at(address);

	if (!buffer || !value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	if (buffer->kind == BUFFER_MAPPED)
		return CUDA_ERROR_NOT_SUPPORTED;
	buffer->sync_memops = *(const uint8_t *)value;
	streams_settle();
	return CUDA_SUCCESS;
}

static CUresult read_range(CUdeviceptr *start, size_t *size, uint64_t address)
{
	const struct sim_buffer *buffer = buffer_at(address);

	if (!buffer)
		return CUDA_ERROR_NOT_FOUND;
	if (start)
		*start = buffer->address;
	if (size)
		*size = buffer->size;
	return CUDA_SUCCESS;
}

#pragma GCC visibility push(default)

CUresult cuPointerGetAttribute(void *place, CUpointer_attribute attribute, CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_INIT, read_one_attribute(place, attribute, address));
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *attributes, void **places,
				CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_INIT, read_attributes(count, attributes, places, address));
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_INIT, write_attribute(value, attribute, address));
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_CONTEXT, read_range(start, size, address));
}

#pragma GCC visibility pop
