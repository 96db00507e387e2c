// SPDX-License-Identifier: BSD-2-Clause
/*
 * CUDA memory. The calling thread may have any context or none, so each call that needs one pushes
 * the buffer's own, and puts back what was there.
 */
#include "base/params.h"
#include "mem/accelerator.h"
#include "mem/cuda_api.h"
#include "mem/gdrcopy.h"

#define SAMPLE_SIZE (64 * KIB)
#define SPARE_EVENTS 32

/* gdrcopy reads at 0.5 GB/s after 3 us, so beyond this a CUDA copy, at 6.5 us, is sooner. */
#define LARGEST_WINDOW_READ (2 * KIB)

struct lane {
	CUcontext context;
	int retained_gpu; /* or -1 if the context is the application's to keep */
	CUstream stream;
	CUevent spare[SPARE_EVENTS];
	size_t spare_count;
};

struct facts {
	CUcontext context;
	unsigned int type, managed, rdma_capable;
	int gpu;
};

static int enter(CUcontext context)
{
	return CUDA_TRY(cuCtxPushCurrent, context);
}

static int leave(int status)
{
	CUcontext popped;

	cuda.cuCtxPopCurrent(&popped);
	return status;
}

/* This succeeds for any address at all, and gives zeros for one that CUDA does not know. */
static int learn(CUdeviceptr address, struct facts *facts)
{
	CUpointer_attribute attributes[] = { CU_POINTER_ATTRIBUTE_CONTEXT,
					     CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					     CU_POINTER_ATTRIBUTE_IS_MANAGED,
					     CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
					     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
	void *places[] = { &facts->context, &facts->type, &facts->managed, &facts->rdma_capable,
			   &facts->gpu };
	int status;

	*facts = (struct facts){ 0 };
	status = CUDA_TRY(cuPointerGetAttributes, ARRAY_SIZE(attributes), attributes, places,
			  address);
	if (!status && facts->type != CU_MEMORYTYPE_DEVICE && !facts->managed)
		return refuse(FI_EINVAL, "%p was registered as CUDA memory, and is not",
			      as_pointer(address));
	return status;
}

/* Without this, a cudaMemcpy() may return before its data is there for the NIC to read. */
static void make_copies_synchronous(CUdeviceptr address)
{
	const unsigned int yes = 1;
	const CUresult result =
		cuda.cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
	unsigned int flags;

	/* Mapped virtual memory has no such attribute, and goes by its context's flag. */
	if (result != CUDA_ERROR_NOT_SUPPORTED || !cuda.cuCtxSetFlags)
		cuda_check(result, "cuPointerSetAttribute");
	else if (!CUDA_TRY(cuCtxGetFlags, &flags) && !(flags & CU_CTX_SYNC_MEMOPS))
		CUDA_TRY(cuCtxSetFlags, flags | CU_CTX_SYNC_MEMOPS);
}

/* A region may span several mappings of virtual memory, and every one must be there. */
static int survey(struct region *region)
{
	const CUdeviceptr end = (uintptr_t)region->start + region->length;
	CUdeviceptr address = (uintptr_t)region->start;

	do {
		struct facts facts;
		CUdeviceptr base;
		size_t size;
		int status = learn(address, &facts);

		if (!status)
			status = CUDA_TRY(cuMemGetAddressRange, &base, &size, address);
		if (status)
			return status;
		if (facts.gpu != region->device || (facts.context && base + size < end))
			return refuse(FI_EINVAL,
				      "%zu bytes at %p run past the end of their GPU buffer",
				      region->length, region->start);
		if (facts.managed)
			region->why_unreachable = "it is managed memory, which moves";
		else if (!facts.rdma_capable)
			region->why_unreachable =
				"CUDA says that it is not capable of GPUDirect RDMA";
		make_copies_synchronous(address);
		address = base + size;
	} while (address < end);
	return 0;
}

static void abandon(struct region *region)
{
	if (region->window)
		gdrcopy_close(region->window);
	if (region->holds_context)
		cuda.cuDevicePrimaryCtxRelease(region->device);
	region->window = NULL;
	region->holds_context = false;
}

static int adopt(struct region *region)
{
	struct facts facts;
	int status = cuda_start();

	if (!status)
		status = learn((uintptr_t)region->start, &facts);
	if (status)
		return status;
	region->device = facts.gpu;
	region->is_shareable = facts.context && !facts.managed;
	/* Virtual memory belongs to no context, and any on its GPU will do. */
	if (!facts.context) {
		status = CUDA_TRY(cuDevicePrimaryCtxRetain, &facts.context, facts.gpu);
		region->holds_context = !status;
	}
	region->context = facts.context;
	if (!status)
		status = enter(facts.context);
	if (!status)
		status = leave(survey(region));
	if (status)
		abandon(region);
	return status;
}

static void open_window(struct region *region)
{
	struct facts facts;

	if (params.use_gdrcopy && region->length && !learn((uintptr_t)region->start, &facts) &&
	    facts.rdma_capable && !facts.managed)
		region->window = gdrcopy_open(region->start, region->length);
}

static int export_dmabuf(const struct region *region, uint64_t *offset)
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
	if (enter(region->context))
		return -FI_EIO;
	/*
	 * Where the GPU has two ways in, the NIC needs the one over PCIe. Elsewhere asking fails.
	 */
	result = cuda.cuMemGetHandleForAddressRange(&fd, first, size,
						    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
						    CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE);
	if (result)
		result = cuda.cuMemGetHandleForAddressRange(&fd, first, size,
							    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	*offset = (uintptr_t)region->start - first;
	if (result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_OPERATING_SYSTEM)
		return leave(result == CUDA_ERROR_NOT_SUPPORTED ? -FI_EOPNOTSUPP : -FI_EMFILE);
	return leave(result ? cuda_check(result, "cuMemGetHandleForAddressRange") : fd);
}

/* A GPU that the application already uses, or else the first. */
static int gpu_in_use(void)
{
	unsigned int flags;
	int count = 0, active = 0;

	cuda.cuDeviceGetCount(&count);
	for (int gpu = 0; gpu < count; gpu++)
		if (!cuda.cuDevicePrimaryCtxGetState(gpu, &flags, &active) && active)
			return gpu;
	return 0;
}

static int lend_sample(int (*use)(void *address, size_t length, void *argument), void *argument)
{
	CUdeviceptr sample;
	int status = CUDA_TRY(cuMemAlloc, &sample, SAMPLE_SIZE);

	if (status)
		return status;
	status = use(as_pointer(sample), SAMPLE_SIZE, argument);
	CUDA_TRY(cuMemFree, sample);
	return status;
}

static int with_sample(int (*use)(void *address, size_t length, void *argument), void *argument)
{
	CUcontext context = NULL;
	int gpu, status = cuda_start();

	if (!status)
		status = CUDA_TRY(cuCtxGetCurrent, &context);
	if (status || context)
		return status ? status : lend_sample(use, argument);
	gpu = gpu_in_use();
	status = CUDA_TRY(cuDevicePrimaryCtxRetain, &context, gpu);
	if (status)
		return status;
	status = enter(context);
	if (!status)
		status = leave(lend_sample(use, argument));
	cuda.cuDevicePrimaryCtxRelease(gpu);
	return status;
}

static bool copy_by_window(const struct region *region, void *device, void *host, size_t length,
			   enum direction direction, bool must)
{
	const size_t largest =
		direction == INTO_BUFFER ?
			params.inter_max_gdrcopy_message_size :
			smaller(params.inter_max_gdrcopy_message_size, LARGEST_WINDOW_READ);

	if (!region->window || (length > largest && !must))
		return false;
	return direction == INTO_BUFFER ? gdrcopy_write(region->window, device, host, length) :
					  gdrcopy_read(region->window, host, device, length);
}

static void close_lane(struct lane *lane)
{
	if (lane->stream && !enter(lane->context)) {
		while (lane->spare_count)
			cuda.cuEventDestroy(lane->spare[--lane->spare_count]);
		leave((int)cuda.cuStreamDestroy(lane->stream));
	}
	if (lane->retained_gpu >= 0)
		cuda.cuDevicePrimaryCtxRelease(lane->retained_gpu);
	free(lane);
}

/* The stream is its own, as the default one can wait behind a kernel that waits for the network. */
static int open_lane(const struct region *region, struct lane **opened)
{
	struct lane *lane = calloc(1, sizeof(*lane));
	int status = 0;

	if (!lane)
		return -FI_ENOMEM;
	lane->context = region->context;
	if (region->holds_context)
		status = CUDA_TRY(cuDevicePrimaryCtxRetain, &lane->context, region->device);
	lane->retained_gpu = region->holds_context && !status ? region->device : -1;
	if (!status)
		status = enter(lane->context);
	if (!status)
		status = leave(CUDA_TRY(cuStreamCreate, &lane->stream, CU_STREAM_NON_BLOCKING));
	if (status)
		close_lane(lane);
	else
		*opened = lane;
	return status;
}

static void keep_event(struct lane *lane, CUevent event)
{
	if (lane->spare_count < SPARE_EVENTS)
		lane->spare[lane->spare_count++] = event;
	else
		cuda.cuEventDestroy(event);
}

static CUevent mark_stream(struct lane *lane)
{
	CUevent event = NULL;

	if (lane->spare_count)
		event = lane->spare[--lane->spare_count];
	else if (CUDA_TRY(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING))
		return NULL;
	if (!CUDA_TRY(cuEventRecord, event, lane->stream))
		return event;
	keep_event(lane, event);
	return NULL;
}

static int copy(struct lane *lane, void *device, void *host, size_t length,
		enum direction direction, void **ticket)
{
	int status = enter(lane->context);

	if (status)
		return status;
	if (direction == INTO_BUFFER)
		status = CUDA_TRY(cuMemcpyHtoDAsync, (uintptr_t)device, host, length, lane->stream);
	else
		status = CUDA_TRY(cuMemcpyDtoHAsync, host, (uintptr_t)device, length, lane->stream);
	if (!status && ticket)
		*ticket = mark_stream(lane);
	if (!status && (!ticket || !*ticket))
		status = CUDA_TRY(cuStreamSynchronize, lane->stream);
	return leave(status);
}

static int poll_copy(struct lane *lane, void *ticket)
{
	const CUresult result = cuda.cuEventQuery(ticket);

	if (result == CUDA_ERROR_NOT_READY)
		return -FI_EAGAIN;
	keep_event(lane, ticket);
	/* Whatever went wrong, the host buffer is not free until the copy is over. */
	return cuda_check(result, "cuEventQuery") ? CUDA_TRY(cuStreamSynchronize, lane->stream) : 0;
}

static int pin(struct lane *lane, void *host, size_t length)
{
	const int status = enter(lane->context);

	return status ? status :
			leave(CUDA_TRY(cuMemHostRegister, host, length,
				       CU_MEMHOSTREGISTER_PORTABLE));
}

static void unpin(struct lane *lane, void *host)
{
	if (!enter(lane->context))
		leave((int)cuda.cuMemHostUnregister(host));
}

const struct accelerator cuda_accelerator = {
	.iface = FI_HMEM_CUDA,
	.is_present = cuda_is_present,
	.is_used_by_thread = cuda_has_context,
	.adopt = adopt,
	.open_window = open_window,
	.abandon = abandon,
	.export_dmabuf = export_dmabuf,
	.with_sample = with_sample,
	.copy_by_window = copy_by_window,
	.open_lane = open_lane,
	.close_lane = close_lane,
	.copy = copy,
	.poll = poll_copy,
	.pin = pin,
	.unpin = unpin,
};
