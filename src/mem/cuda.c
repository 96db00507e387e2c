// SPDX-License-Identifier: BSD-2-Clause
/*
 * The accelerator for CUDA memory. The calling thread may have any context or none, so each call
 * that needs one pushes the buffer's context and pops it afterwards.
 */
#include "base/params.h"
#include "mem/cuda_api.h"
#include "mem/cuda_stream.h"
#include "mem/gdrcopy.h"

#define TEST_BUFFER_SIZE (64 * KIB)
#define ALLOCATION_ALIGNMENT 256 /* the least that cuMemAlloc() promises */

/* A gdrcopy read takes 3 us and runs at 0.5 GB/s. Past this size, CUDA's 6.5 us is faster. */
#define MAX_GDRCOPY_READ (2 * KIB)

struct pointer_info {
	CUcontext context;
	unsigned int type, managed, rdma_capable;
	int gpu;
};

/* cuPointerGetAttributes() succeeds for any address, with zeros for one that it does not know. */
static int cuda_query_pointer(CUdeviceptr address, struct pointer_info *info)
{
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_CONTEXT,
					     CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					     CU_POINTER_ATTRIBUTE_IS_MANAGED,
					     CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
					     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
	void *places[] = { &info->context, &info->type, &info->managed, &info->rdma_capable,
			   &info->gpu };

	*info = (struct pointer_info){ 0 };
	return CUDA_TRY(cuPointerGetAttributes, ARRAY_SIZE(attributes), attributes, places,
			address);
}

static bool pointer_is_on_gpu(const struct pointer_info *info)
{
	return info->type == CU_MEMORYTYPE_DEVICE || info->managed;
}

/*
 * Finds the first GPU memory from *@address to the end of its page, or to @end if that comes first.
 * If there is none, *@address is left at that limit, and @info describes no GPU memory.
 */
static int cuda_search_page(CUdeviceptr *address, CUdeviceptr end, struct pointer_info *info)
{
	const CUdeviceptr limit = smaller(end, round_up(*address + 1, page_size()));
	int status;

	do {
		status = cuda_query_pointer(*address, info);
		if (status || pointer_is_on_gpu(info))
			break;
		*address = smaller(round_up(*address + 1, ALLOCATION_ALIGNMENT), limit);
	} while (*address < limit);
	return status;
}

/*
 * Without SYNC_MEMOPS, cudaMemcpy() may return before its data is there for the NIC to read. Memory
 * from cuMemCreate() has no such attribute. Its context's flag is the application's to set.
 */
static void cuda_set_sync_memops(CUdeviceptr address)
{
	const unsigned int yes = 1;
	const CUresult result =
		cuda.cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);

	if (result != CUDA_ERROR_NOT_SUPPORTED)
		cuda_check(result, "cuPointerSetAttribute");
}

/*
 * Checks each allocation or mapping from @address to the region's end. An application may round a
 * buffer out to whole pages, so the first and the last page may also hold gaps and other
 * allocations. Between those, only mappings of virtual memory may follow each other.
 */
static int cuda_check_range(struct region *region, CUdeviceptr address)
{
	const CUdeviceptr end = (uintptr_t)region->start + region->length;
	const CUdeviceptr second_page = round_up((uintptr_t)region->start + 1, page_size());
	const CUdeviceptr last_page = round_down(end - 1, page_size());

	while (address < end) {
		const bool is_at_edge = address < second_page || address > last_page;
		struct pointer_info info;
		CUdeviceptr base;
		size_t size;
		int status = is_at_edge ? cuda_search_page(&address, end, &info) :
					  cuda_query_pointer(address, &info);

		if (!status && is_at_edge && !pointer_is_on_gpu(&info))
			continue;
		if (!status && pointer_is_on_gpu(&info))
			status = CUDA_TRY(cuMemGetAddressRange, &base, &size, address);
		if (status)
			return status;
		if (!pointer_is_on_gpu(&info) || info.gpu != region->device ||
		    (info.context && !is_at_edge && base >= second_page))
			return -FI_EFAULT;
		if (info.managed)
			region->why_unreachable = "it is managed memory, which moves";
		else if (!info.rdma_capable)
			region->why_unreachable =
				"CUDA says that it is not capable of GPUDirect RDMA";
		region->can_be_pinned &= info.rdma_capable && !info.managed;
		cuda_set_sync_memops(address);
		address = base + size;
	}
	return 0;
}

static void cuda_detach(struct region *region)
{
	if (region->gdr_mapping)
		gdrcopy_close(region->gdr_mapping);
	if (region->holds_context)
		cuda.cuDevicePrimaryCtxRelease(region->device);
	region->gdr_mapping = NULL;
	region->holds_context = false;
}

static int cuda_attach(struct region *region)
{
	CUdeviceptr first = (uintptr_t)region->start;
	struct pointer_info info;
	int status = cuda_search_page(&first, first + region->length, &info);

	if (status || !pointer_is_on_gpu(&info))
		return status ? status : -FI_EFAULT;
	region->can_be_pinned = true;
	region->device = info.gpu;
	region->is_shareable = info.context && !info.managed;
	/* Memory from cuMemCreate() belongs to no context, so its GPU's primary one is used. */
	if (!info.context) {
		status = CUDA_TRY(cuDevicePrimaryCtxRetain, &info.context, info.gpu);
		region->holds_context = !status;
	}
	region->context = info.context;
	if (!status)
		status = cuda_push_context(info.context);
	if (!status)
		status = cuda_pop_context(cuda_check_range(region, first));
	if (status)
		cuda_detach(region);
	return status;
}

static void cuda_map_for_cpu(struct region *region)
{
	if (params.use_gdrcopy && region->can_be_pinned)
		region->gdr_mapping = gdrcopy_open(region->start, region->length);
}

static int cuda_export_dmabuf(const struct region *region, uint64_t *offset)
{
	const CUdeviceptr first = round_down((uintptr_t)region->start, page_size());
	const size_t size =
		round_up((uintptr_t)region->start + region->length, page_size()) - first;
	int supported = 0, fd = -1;
	CUresult result;

	if (cuda.cuMemGetHandleForAddressRange)
		cuda.cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED,
					  region->device);
	if (!supported)
		return -FI_EOPNOTSUPP;
	if (cuda_push_context(region->context))
		return -FI_EIO;
	/*
	 * If the GPU has a second path to the host, the NIC needs the PCIe mapping. Other GPUs
	 * reject the flag, so the call is repeated without it.
	 */
	result = cuda.cuMemGetHandleForAddressRange(&fd, first, size,
						    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
						    CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE);
	if (result)
		result = cuda.cuMemGetHandleForAddressRange(&fd, first, size,
							    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	*offset = (uintptr_t)region->start - first;
	if (result == CUDA_ERROR_OPERATING_SYSTEM)
		return cuda_pop_context(-FI_EMFILE);
	return cuda_pop_context(result ? cuda_check(result, "cuMemGetHandleForAddressRange") : fd);
}

static int cuda_relax_capture(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	return cuda.cuThreadExchangeStreamCaptureMode(&mode) ? -1 : (int)mode;
}

static void cuda_restore_capture(int saved)
{
	if (saved >= 0 && saved != CU_STREAM_CAPTURE_MODE_RELAXED)
		cuda.cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){ saved });
}

/* Before the application has called cuInit(), the first query fails and nothing is known. */
static bool cuda_no_gpu_has(CUdevice_attribute attribute)
{
	int count, has = 0;

	if (cuda.cuDeviceGetCount(&count))
		return false;
	for (int gpu = 0; gpu < count && !has; gpu++)
		if (cuda.cuDeviceGetAttribute(&has, attribute, gpu))
			return false;
	return !has;
}

static bool cuda_rules_out_p2p(bool needs_dmabuf)
{
	return cuda_no_gpu_has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) ||
	       (needs_dmabuf && cuda_no_gpu_has(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED));
}

/* Returns the thread's GPU, or else one whose primary context is active, or else GPU 0. */
static int cuda_device_in_use(void)
{
	unsigned int flags;
	int count = 0, active = 0, current;

	if (!cuda.cuCtxGetDevice(&current))
		return current;
	cuda.cuDeviceGetCount(&count);
	for (int gpu = 0; gpu < count; gpu++)
		if (!cuda.cuDevicePrimaryCtxGetState(gpu, &flags, &active) && active)
			return gpu;
	return 0;
}

static int cuda_use_test_buffer(int (*use)(void *address, size_t length, void *argument),
				void *argument)
{
	CUdeviceptr buffer;
	int status = CUDA_TRY(cuMemAlloc, &buffer, TEST_BUFFER_SIZE);

	if (status)
		return status;
	status = use(as_pointer(buffer), TEST_BUFFER_SIZE, argument);
	CUDA_TRY(cuMemFree, buffer);
	return status;
}

static int cuda_with_test_buffer(int (*use)(void *address, size_t length, void *argument),
				 void *argument)
{
	CUcontext context = NULL;
	int gpu, status = CUDA_TRY(cuCtxGetCurrent, &context);

	if (status || context)
		return status ? status : cuda_use_test_buffer(use, argument);
	gpu = cuda_device_in_use();
	status = CUDA_TRY(cuDevicePrimaryCtxRetain, &context, gpu);
	if (status)
		return status;
	status = cuda_push_context(context);
	if (!status)
		status = cuda_pop_context(cuda_use_test_buffer(use, argument));
	cuda.cuDevicePrimaryCtxRelease(gpu);
	return status;
}

static bool cuda_copy_by_cpu(const struct region *region, void *device, void *host, size_t length,
			     enum direction direction, bool must)
{
	const size_t largest =
		direction == INTO_BUFFER ?
			params.inter_max_gdrcopy_message_size :
			smaller(params.inter_max_gdrcopy_message_size, MAX_GDRCOPY_READ);

	if (!region->gdr_mapping || (length > largest && !must))
		return false;
	return direction == INTO_BUFFER ? gdrcopy_write(region->gdr_mapping, device, host, length) :
					  gdrcopy_read(region->gdr_mapping, host, device, length);
}

const struct accelerator cuda_accelerator = {
	.iface = FI_HMEM_CUDA,
	.is_present = cuda_is_present,
	.is_used_by_thread = cuda_has_context,
	.rules_out_p2p = cuda_rules_out_p2p,
	.start = cuda_start,
	.relax_capture = cuda_relax_capture,
	.restore_capture = cuda_restore_capture,
	.attach = cuda_attach,
	.map_for_cpu = cuda_map_for_cpu,
	.detach = cuda_detach,
	.export_dmabuf = cuda_export_dmabuf,
	.device_in_use = cuda_device_in_use,
	.with_test_buffer = cuda_with_test_buffer,
	.copy_by_cpu = cuda_copy_by_cpu,
	.open_stream = cuda_open_stream,
	.close_stream = cuda_close_stream,
	.is_alive = cuda_stream_is_alive,
	.copy = cuda_copy,
	.poll = cuda_poll_event,
	.pin = cuda_pin,
	.unpin = cuda_unpin,
};
