// SPDX-License-Identifier: BSD-2-Clause
/* Virtual memory management: addresses and physical memory, made apart and then joined. */
#include "fake_cuda/driver.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A reservation, or a reference that the program holds to a block. */
struct holding {
	uint64_t value, size; /* the size of a reference is 0 */
	struct holding *next;
};

static struct holding *holdings;

static CUresult holding_add(uint64_t value, uint64_t size)
{
	struct holding *holding = malloc(sizeof(*holding));

	if (!holding)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*holding = (struct holding){ value, size, holdings };
	holdings = holding;
	return CUDA_SUCCESS;
}

static struct holding **holding_find(uint64_t value, uint64_t size)
{
	struct holding **link = &holdings;

	while (*link && ((*link)->value != value || (*link)->size != size))
		link = &(*link)->next;
	return link;
}

static bool holding_remove(uint64_t value, uint64_t size)
{
	struct holding **link = holding_find(value, size), *holding = *link;

	if (!holding)
		return false;
	*link = holding->next;
	free(holding);
	return true;
}

static struct sim_block *block_of(CUmemGenericAllocationHandle handle)
{
	return *holding_find(handle, 0) ? as_pointer(handle) : NULL;
}

bool reservation_find(uint64_t address, uint64_t *start, uint64_t *size)
{
	for (const struct holding *holding = holdings; holding; holding = holding->next) {
		if (range_within(address, 1, holding->value, holding->size)) {
			*start = holding->value;
			*size = holding->size;
			return true;
		}
	}
	return false;
}

static CUresult vmm_reserve(CUdeviceptr *place, uint64_t size, uint64_t alignment)
{
	uint64_t address;

	if (!place || !size || size % GPU_PAGE || alignment & (alignment - 1))
		return CUDA_ERROR_INVALID_VALUE;
	address = address_reserve(size, alignment);
	if (address && !holding_add(address, size))
		return ANSWER(place, address);
	if (address)
		munmap(as_pointer(address), size);
	return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult vmm_unreserve(uint64_t address, uint64_t size)
{
	if (!size || buffer_overlaps(address, size) || !holding_remove(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	munmap(as_pointer(address), size);
	return CUDA_SUCCESS;
}

/* Gives the program one of the block's references. */
static CUresult hand_over(CUmemGenericAllocationHandle *handle, struct sim_block *block)
{
	if (!holding_add((uintptr_t)block, 0))
		return ANSWER(handle, (uintptr_t)block);
	block_drop(block);
	return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult vmm_create(CUmemGenericAllocationHandle *handle, uint64_t size,
			   const CUmemAllocationProp *properties)
{
	struct sim_block *block;

	if (!handle || !properties || !size || size % GPU_PAGE ||
	    properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
		return CUDA_ERROR_INVALID_VALUE;
	if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
	    properties->requestedHandleTypes > CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!gpu_exists(properties->location.id))
		return CUDA_ERROR_INVALID_DEVICE;
	block = block_create(properties->location.id, size,
			     properties->allocFlags.gpuDirectRDMACapable);
	if (!block)
		return CUDA_ERROR_OUT_OF_MEMORY;
	block->shareable = properties->requestedHandleTypes;
	sim_count(SIM_COUNT_ALLOCATIONS, 1);
	return hand_over(handle, block);
}

static CUresult vmm_release(CUmemGenericAllocationHandle handle)
{
	if (!holding_remove(handle, 0))
		return CUDA_ERROR_INVALID_VALUE;
	block_drop(as_pointer(handle));
	return CUDA_SUCCESS;
}

static CUresult vmm_retain(CUmemGenericAllocationHandle *handle, uint64_t address)
{
	const struct sim_buffer *buffer = buffer_at(address);

	if (!handle || !buffer || buffer->kind != BUFFER_MAPPED)
		return CUDA_ERROR_INVALID_VALUE;
	buffer->block->users++;
	return hand_over(handle, buffer->block);
}

static CUresult vmm_map(uint64_t address, uint64_t size, uint64_t offset, struct sim_block *block)
{
	uint64_t start, reserved;
	CUresult result;

	if (!block || !size || (address | size) % GPU_PAGE || size > block->size ||
	    !reservation_find(address, &start, &reserved) ||
	    !range_within(address, size, start, reserved) || buffer_overlaps(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	if (offset)
		return CUDA_ERROR_NOT_SUPPORTED;
	result = block_map(block, address, size);
	if (!result)
		result = buffer_add(&(struct sim_buffer){ .address = address,
							  .size = size,
							  .kind = BUFFER_MAPPED,
							  .gpu = block->gpu,
							  .block = block });
	if (result)
		block_unmap(address, size);
	else
		block->users++;
	return result;
}

static bool is_whole_mappings(uint64_t address, uint64_t size)
{
	const uint64_t end = address + size;

	while (address < end) {
		const struct sim_buffer *buffer = buffer_at(address);

		if (!buffer || buffer->kind != BUFFER_MAPPED || buffer->address != address)
			return false;
		address += buffer->size;
	}
	return size && address == end;
}

static CUresult vmm_unmap(uint64_t address, uint64_t size)
{
	streams_settle();
	if (!is_whole_mappings(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	while (buffer_overlaps(address, size))
		memory_release(buffer_after(address));
	return CUDA_SUCCESS;
}

static CUresult set_access(uint64_t address, uint64_t size, const CUmemAccessDesc *rights,
			   size_t count)
{
	bool any = false;

	if (!rights || !count || !is_whole_mappings(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	for (size_t i = 0; i < count; i++)
		any |= rights[i].flags != 0;
	for (uint64_t at = address; at < address + size; at += buffer_at(at)->size)
		buffer_at(at)->accessible = any;
	return CUDA_SUCCESS;
}

static CUresult vmm_describe(CUmemAllocationProp *properties, const struct sim_block *block)
{
	if (!properties || !block)
		return CUDA_ERROR_INVALID_VALUE;
	memset(properties, 0, sizeof(*properties));
	properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
	properties->requestedHandleTypes = (CUmemAllocationHandleType)block->shareable;
	properties->location = (CUmemLocation){ CU_MEM_LOCATION_TYPE_DEVICE, block->gpu };
	properties->allocFlags.gpuDirectRDMACapable = block->rdma_capable;
	return CUDA_SUCCESS;
}

static CUresult export_block(int *fd, const struct sim_block *block, CUmemAllocationHandleType type)
{
	if (!fd || !block || !block->shareable || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		return CUDA_ERROR_INVALID_VALUE;
	*fd = sim_opened(fcntl(block->fd, F_DUPFD_CLOEXEC, 0));
	return *fd < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

static CUresult import_block(CUmemGenericAllocationHandle *handle, int fd,
			     CUmemAllocationHandleType type)
{
	struct sim_block *block = NULL;

	if (handle && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		block = block_import(sim_opened(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
	return block ? hand_over(handle, block) : CUDA_ERROR_INVALID_VALUE;
}

#pragma GCC visibility push(default)

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
				       CUmemAllocationGranularity_flags option)
{
	DRIVER_CALL(NEEDS_INIT, ANSWER(granularity, GPU_PAGE));
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
			     unsigned long long flags)
{
	DRIVER_CALL(NEEDS_INIT, vmm_reserve(address, size, alignment));
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
	DRIVER_CALL(NEEDS_INIT, vmm_unreserve(address, size));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *properties, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_INIT, vmm_create(handle, size, properties));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	DRIVER_CALL(NEEDS_INIT, vmm_release(handle));
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
	DRIVER_CALL(NEEDS_INIT, vmm_retain(handle, (uintptr_t)address));
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
		  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_INIT, vmm_map(address, size, offset, block_of(handle)));
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
	DRIVER_CALL(NEEDS_INIT, vmm_unmap(address, size));
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *rights,
			size_t count)
{
	DRIVER_CALL(NEEDS_INIT, set_access(address, size, rights, count));
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
						CUmemGenericAllocationHandle handle)
{
	DRIVER_CALL(NEEDS_INIT, vmm_describe(properties, block_of(handle)));
}

CUresult cuMemExportToShareableHandle(void *fd, CUmemGenericAllocationHandle handle,
				      CUmemAllocationHandleType type, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_INIT, export_block(fd, block_of(handle), type));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *fd,
					CUmemAllocationHandleType type)
{
	DRIVER_CALL(NEEDS_INIT, import_block(handle, (int)(intptr_t)fd, type));
}

#pragma GCC visibility pop
