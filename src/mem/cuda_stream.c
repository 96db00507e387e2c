// SPDX-License-Identifier: BSD-2-Clause
/*
 * Copies on a CUDA stream of the provider's own.
 *
 * The application may reset or destroy the stream's context, and a later context may have the same
 * handle. No handle of the old one may then be passed to CUDA, even to ask about it. So each stream
 * has a canary: a page that is pinned in its context, and that CUDA forgets with that context.
 */
#include "mem/cuda_stream.h"

#include "mem/cuda_api.h"

#include <sys/mman.h>

#define SPARE_EVENTS 32

struct copy_stream {
	CUcontext context;
	int retained_gpu; /* the GPU whose primary context the stream retains, or -1 */
	CUstream handle;
	void *canary;
	CUevent spare[SPARE_EVENTS];
	size_t spare_count;
};

bool cuda_stream_is_alive(const struct copy_stream *stream)
{
	CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	unsigned int type = 0;
	void *place = &type;
	CUresult result;

	if (!stream->canary)
		return true;
	result = cuda.cuPointerGetAttributes(1, &attribute, &place, (uintptr_t)stream->canary);
	/* A query that fails says nothing, unless the driver has shut down as the process exits. */
	return result ? result != CUDA_ERROR_DEINITIALIZED : type != 0;
}

/* Without a canary the stream still works, for as long as its context lives. */
static void cuda_create_canary(struct copy_stream *stream)
{
	void *page =
		mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return;
	if (CUDA_TRY(cuMemHostRegister, page, page_size(), 0))
		munmap(page, page_size());
	else
		stream->canary = page;
}

void cuda_close_stream(struct copy_stream *stream)
{
	if (stream->handle && cuda_stream_is_alive(stream) && !cuda_push_context(stream->context)) {
		while (stream->spare_count)
			cuda.cuEventDestroy(stream->spare[--stream->spare_count]);
		if (stream->canary)
			cuda.cuMemHostUnregister(stream->canary);
		cuda_pop_context((int)cuda.cuStreamDestroy(stream->handle));
	}
	if (stream->canary)
		munmap(stream->canary, page_size());
	if (stream->retained_gpu >= 0)
		cuda.cuDevicePrimaryCtxRelease(stream->retained_gpu);
	free(stream);
}

/* Creates a stream, as the default one can wait behind a kernel that waits for the network. */
int cuda_open_stream(const struct region *region, struct copy_stream **opened)
{
	struct copy_stream *stream = calloc(1, sizeof(*stream));
	int status = 0;

	if (!stream)
		return -FI_ENOMEM;
	stream->context = region->context;
	if (region->holds_context)
		status = CUDA_TRY(cuDevicePrimaryCtxRetain, &stream->context, region->device);
	stream->retained_gpu = region->holds_context && !status ? region->device : -1;
	if (!status)
		status = cuda_push_context(stream->context);
	if (!status) {
		status = CUDA_TRY(cuStreamCreate, &stream->handle, CU_STREAM_NON_BLOCKING);
		if (!status)
			cuda_create_canary(stream);
		cuda_pop_context(0);
	}
	if (status)
		cuda_close_stream(stream);
	else
		*opened = stream;
	return status;
}

static void cuda_put_event(struct copy_stream *stream, CUevent event)
{
	if (stream->spare_count < SPARE_EVENTS)
		stream->spare[stream->spare_count++] = event;
	else
		cuda.cuEventDestroy(event);
}

static CUevent cuda_record_event(struct copy_stream *stream)
{
	CUevent event = NULL;

	if (stream->spare_count)
		event = stream->spare[--stream->spare_count];
	else if (CUDA_TRY(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING))
		return NULL;
	if (!CUDA_TRY(cuEventRecord, event, stream->handle))
		return event;
	cuda_put_event(stream, event);
	return NULL;
}

int cuda_copy(struct copy_stream *stream, void *device, void *host, size_t length,
	      enum direction direction, void **event)
{
	int status = cuda_push_context(stream->context);

	if (status)
		return status;
	if (direction == INTO_BUFFER)
		status = CUDA_TRY(cuMemcpyHtoDAsync, (uintptr_t)device, host, length,
				  stream->handle);
	else
		status = CUDA_TRY(cuMemcpyDtoHAsync, host, (uintptr_t)device, length,
				  stream->handle);
	if (!status && event)
		*event = cuda_record_event(stream);
	if (!status && (!event || !*event))
		status = CUDA_TRY(cuStreamSynchronize, stream->handle);
	return cuda_pop_context(status);
}

int cuda_poll_event(struct copy_stream *stream, void *event)
{
	CUresult result;

	if (!cuda_stream_is_alive(stream))
		return log_error(FI_EIO, "a CUDA context was reset during a copy");
	result = cuda.cuEventQuery(event);
	if (result == CUDA_ERROR_NOT_READY)
		return -FI_EAGAIN;
	cuda_put_event(stream, event);
	/* After a failed query, the host buffer is still not free until the copy has ended. */
	return cuda_check(result, "cuEventQuery") ? CUDA_TRY(cuStreamSynchronize, stream->handle) :
						    0;
}

int cuda_pin(struct copy_stream *stream, void *host, size_t length)
{
	const int status = cuda_push_context(stream->context);

	return status ? status :
			cuda_pop_context(CUDA_TRY(cuMemHostRegister, host, length,
						  CU_MEMHOSTREGISTER_PORTABLE));
}

void cuda_unpin(struct copy_stream *stream, void *host)
{
	if (cuda_stream_is_alive(stream) && !cuda_push_context(stream->context))
		cuda_pop_context((int)cuda.cuMemHostUnregister(host));
}
