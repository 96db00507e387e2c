/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA for the tests, by the simulator's own declarations. */
#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include "harness.h"

#undef KIB
#undef MIB
#include "fake_cuda/runtime.h"

CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned int *flags, int *active);
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
			     unsigned long long flags);
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *properties, unsigned long long flags);
CUresult cuMemGetHandleForAddressRange(void *place, CUdeviceptr address, size_t size,
				       CUmemRangeHandleType type, unsigned long long flags);
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
		  CUmemGenericAllocationHandle handle, unsigned long long flags);
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *rights,
			size_t count);
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
			       CUdeviceptr address);
CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
				unsigned int flags);

struct gdr_handle {
	unsigned long value;
};

void *gdr_open(void);
int gdr_pin_buffer(void *gdr, unsigned long address, size_t size, uint64_t token, uint32_t space,
		   struct gdr_handle *handle);
int gdr_map(void *gdr, struct gdr_handle handle, void **mapping, size_t size);
int gdr_copy_to_mapping(struct gdr_handle handle, void *mapping, const void *host, size_t size);
int gdr_get_callback_flag(void *gdr, struct gdr_handle handle, int *flag);
int gdr_close(void *gdr);

#define CU(call) assert_int_equal(call, CUDA_SUCCESS)

/* Makes that GPU's primary context the thread's. */
void use_gpu(int gpu);

/* These allocators use GPU 0 if the thread has chosen no GPU. */
void *gpu_allocate(size_t size);
void *gpu_allocate_managed(size_t size);

/* Allocates with cuMemCreate(), in mappings of 2 MiB. */
void *gpu_allocate_mapped(size_t size, bool rdma_capable);

struct ibv_pd;

/* Registers with all access rights. On failure, returns NULL with errno set. */
struct ibv_mr *register_by_dmabuf(struct ibv_pd *pd, void *address, size_t size);

/* Copies between memory of any kinds, and returns once the data has arrived. */
void copy_bytes(void *to, const void *from, size_t size);

/* How much of the counter cuda.copies is due to copy_bytes(). */
extern int64_t copies_by_the_test;

#endif
