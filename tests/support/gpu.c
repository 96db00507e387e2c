// SPDX-License-Identifier: BSD-2-Clause
#include "gpu.h"

#include "nic.h"

#define MAPPING (2 * MIB)

void use_gpu(int gpu)
{
	CUcontext context;

	CU(cuInit(0));
	CU(cuDevicePrimaryCtxRetain(&context, gpu));
	CU(cuCtxSetCurrent(context));
}

static int current_gpu(void)
{
	CUdevice gpu = 0;

	if (cuCtxGetDevice(&gpu))
		use_gpu(0);
	return gpu;
}

void *gpu_allocate(size_t size)
{
	CUdeviceptr address;

	current_gpu();
	CU(cuMemAlloc_v2(&address, size));
	return as_pointer(address);
}

void *gpu_allocate_managed(size_t size)
{
	CUdeviceptr address;

	current_gpu();
	CU(cuMemAllocManaged(&address, size, 1));
	return as_pointer(address);
}

void *gpu_allocate_mapped(size_t size, bool rdma_capable)
{
	const CUmemAllocationProp properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
						 .location = { CU_MEM_LOCATION_TYPE_DEVICE,
							       current_gpu() },
						 .allocFlags.gpuDirectRDMACapable = rdma_capable };
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	size = round_up(size, MAPPING);
	CU(cuMemAddressReserve(&address, size, 0, 0, 0));
	for (size_t at = 0; at < size; at += MAPPING) {
		CU(cuMemCreate(&handle, MAPPING, &properties, 0));
		CU(cuMemMap(address + at, MAPPING, 0, handle, 0));
	}
	CU(cuMemSetAccess(address, size, &(CUmemAccessDesc){ properties.location, 3 }, 1));
	return as_pointer(address);
}

int64_t copies_by_the_test;

void copy_bytes(void *to, const void *from, size_t size)
{
	copies_by_the_test -= efasim_counter("cuda.copies");
	CU(cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
	CU(cuStreamSynchronize(NULL));
	copies_by_the_test += efasim_counter("cuda.copies");
}

struct ibv_mr *register_by_dmabuf(struct ibv_pd *pd, void *address, size_t size)
{
	struct ibv_mr *mr;
	int fd, error;

	CU(cuMemGetHandleForAddressRange(&fd, (uintptr_t)address, size,
					 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	mr = ibv_reg_dmabuf_mr(pd, 0, size, (uintptr_t)address, fd, ALL_ACCESS);
	error = errno;
	close(fd);
	errno = error;
	return mr;
}
