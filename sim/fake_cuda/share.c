// SPDX-License-Identifier: BSD-2-Clause
/* Handing GPU memory to a device, as a dma-buf, or to another process of the node, by IPC. */
#include "cluster/cluster.h"
#include "fake_cuda/driver.h"
#include "node/gpu_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define IPC_MAGIC 0x6370696d69736165

/* The importer opens the exporter's descriptor through /proc, and so has a reference of its own. */
struct ipc_handle {
	uint64_t magic;
	uint32_t member;
	int fd;
	uint64_t inode, offset, size;
	uint64_t id;
};

_Static_assert(sizeof(struct ipc_handle) <= sizeof(CUipcMemHandle), "it must fit");

static uint64_t inode_of(int fd)
{
	struct stat file;

	return fstat(fd, &file) ? 0 : file.st_ino;
}

static CUresult export_dmabuf(void *place, uint64_t address, uint64_t size,
			      CUmemRangeHandleType type, uint64_t flags)
{
	const struct sim_buffer *buffer = buffer_after(address);
	int fd;

	if (!place || type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD ||
	    (address | size) % efasim_page_size())
		return CUDA_ERROR_INVALID_VALUE;
	/*
	 * The only flag asks for a PCIe mapping, on systems that have another kind, and is refused.
	 */
	if (!driver_node()->profile.dmabuf || flags)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!buffer || !buffer_overlaps(address, size))
		return CUDA_ERROR_INVALID_VALUE;
	/* An export lands late copies, and takes the driver's lock to do that. */
	driver_leave(CUDA_SUCCESS);
	fd = efasim_gpu_export(address, size);
	driver_lock();
	if (fd < 0)
		return fd == -EFAULT ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_OPERATING_SYSTEM;
	memcpy(place, &fd, sizeof(fd));
	return CUDA_SUCCESS;
}

static CUresult export_ipc(CUipcMemHandle *place, uint64_t address)
{
	const struct sim_buffer *buffer = buffer_at(address);
	struct ipc_handle handle;

	if (!place || !buffer || buffer->kind != BUFFER_PLAIN)
		return CUDA_ERROR_INVALID_VALUE;
	handle = (struct ipc_handle){ IPC_MAGIC,	 sim_self()->id,
				      buffer->block->fd, inode_of(buffer->block->fd),
				      buffer->offset,	 buffer->size,
				      buffer->id };
	memset(place, 0, sizeof(*place));
	memcpy(place, &handle, sizeof(handle));
	return CUDA_SUCCESS;
}

static struct sim_buffer *find_opened(const struct ipc_handle *handle)
{
	struct sim_buffer *buffer;

	for (uint64_t at = 0; (buffer = buffer_after(at)); at = buffer->address + buffer->size)
		if (buffer->kind == BUFFER_IPC && buffer->context == context_current() &&
		    buffer->offset == handle->offset && buffer->size == handle->size &&
		    inode_of(buffer->block->fd) == handle->inode)
			break;
	return buffer;
}

static CUresult open_anew(CUdeviceptr *address, const struct ipc_handle *handle)
{
	struct sim_buffer buffer = { .size = handle->size,
				     .kind = BUFFER_IPC,
				     .context = context_current(),
				     .offset = handle->offset,
				     .accessible = true,
				     .opened = 1 };
	CUresult result = CUDA_ERROR_INVALID_HANDLE;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", efasim_member_pid(handle->member),
		 handle->fd);
	buffer.block = block_import(sim_opened(open(path, O_RDWR | O_CLOEXEC)));
	if (!buffer.block)
		return result;
	if (inode_of(buffer.block->fd) == handle->inode &&
	    range_within(handle->offset, handle->size, 0, buffer.block->size))
		result = block_place(buffer.block);
	buffer.gpu = buffer.block->gpu;
	buffer.address = buffer.block->address + buffer.offset;
	if (!result)
		result = buffer_add(&buffer);
	if (result)
		block_drop(buffer.block);
	return result ? result : ANSWER(address, buffer.address);
}

static CUresult open_ipc(CUdeviceptr *address, const CUipcMemHandle *given)
{
	struct ipc_handle handle;
	struct sim_buffer *opened;

	memcpy(&handle, given, sizeof(handle));
	if (!address || handle.magic != IPC_MAGIC)
		return CUDA_ERROR_INVALID_VALUE;
	if (handle.member == sim_self()->id)
		return CUDA_ERROR_INVALID_CONTEXT;
	opened = find_opened(&handle);
	if (!opened)
		return open_anew(address, &handle);
	opened->opened++;
	return ANSWER(address, opened->address);
}

static CUresult close_ipc(uint64_t address)
{
	struct sim_buffer *buffer;

	streams_finish(context_current());
	buffer = buffer_at(address);
	if (!buffer || buffer->kind != BUFFER_IPC || buffer->address != address)
		return CUDA_ERROR_INVALID_VALUE;
	if (!--buffer->opened)
		memory_release(buffer);
	return CUDA_SUCCESS;
}

#pragma GCC visibility push(default)

CUresult cuMemGetHandleForAddressRange(void *place, CUdeviceptr address, size_t size,
				       CUmemRangeHandleType type, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, export_dmabuf(place, address, size, type, flags));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_CONTEXT, export_ipc(handle, address));
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, open_ipc(address, &handle));
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned int flags)
{
	return cuIpcOpenMemHandle_v2(address, handle, flags);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
	DRIVER_CALL(NEEDS_CONTEXT, close_ipc(address));
}

#pragma GCC visibility pop
