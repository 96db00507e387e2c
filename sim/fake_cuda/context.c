// SPDX-License-Identifier: BSD-2-Clause
/* Making, choosing and destroying contexts. */
#include "fake_cuda/capture.h"
#include "fake_cuda/cost.h"
#include "node/gpu_memory.h"

#include <stdlib.h>

static struct CUctx_st primaries[SIM_MAX_GPUS];
static CUcontext created;

static void settle_late_copies(void)
{
	driver_lock();
	if (!driver_was_forked())
		streams_settle();
	driver_leave(CUDA_SUCCESS);
}

__attribute__((constructor)) static void cuda_context_on_load(void)
{
	efasim_gpu_before_pin(settle_late_copies);
}

static bool is_context(CUcontext candidate)
{
	for (CUcontext context = created; context; context = context->next)
		if (context == candidate)
			return true;
	return candidate >= primaries && candidate < primaries + SIM_MAX_GPUS;
}

static void context_activate(CUcontext context, int gpu)
{
	const uint64_t cost = cost_of(COST_CONTEXT, 0);

	context->gpu = gpu;
	context->alive = true;
	context->default_stream = (struct CUstream_st){ .context = context, .blocking = true };
	sim_count(SIM_COUNT_CONTEXTS, 1);
	if (cost)
		wait_until(efasim_now() + cost);
}

static CUresult context_deactivate(CUcontext context)
{
	if (context->alive) {
		streams_destroy(context);
		memory_release_context(context);
	}
	context->alive = false;
	return CUDA_SUCCESS;
}

static CUresult context_push(CUcontext context)
{
	if (!is_context(context))
		return context ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE;
	return context_stack_push(context);
}

static CUresult set_current(CUcontext context)
{
	if (context && !is_context(context))
		return CUDA_ERROR_INVALID_CONTEXT;
	context_stack_pop(NULL);
	return context ? context_push(context) : CUDA_SUCCESS;
}

static CUresult context_create(CUcontext *made, unsigned int flags, CUdevice gpu)
{
	CUcontext context;

	if (!made || !gpu_exists(gpu))
		return made ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
	context = calloc(1, sizeof(*context));
	if (!context)
		return CUDA_ERROR_OUT_OF_MEMORY;
	context->flags = flags;
	context->next = created;
	*made = created = context;
	context_activate(context, gpu);
	return context_push(context);
}

static CUresult context_destroy(CUcontext context)
{
	if (!is_context(context) || !context->alive || context == &primaries[context->gpu])
		return CUDA_ERROR_INVALID_CONTEXT;
	if (context == context_current())
		context_stack_pop(NULL);
	return context_deactivate(context);
}

static CUresult retain_primary(CUcontext *context, CUdevice gpu)
{
	if (!context || !gpu_exists(gpu))
		return context ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
	*context = &primaries[gpu];
	if (!primaries[gpu].alive)
		context_activate(*context, gpu);
	primaries[gpu].retained++;
	return CUDA_SUCCESS;
}

static CUresult release_primary(CUdevice gpu)
{
	if (!gpu_exists(gpu))
		return CUDA_ERROR_INVALID_DEVICE;
	if (!primaries[gpu].retained)
		return CUDA_ERROR_INVALID_CONTEXT;
	return --primaries[gpu].retained ? CUDA_SUCCESS : context_deactivate(&primaries[gpu]);
}

static CUresult primary_state(CUdevice gpu, unsigned int *flags, int *active)
{
	if (!flags || !active || !gpu_exists(gpu))
		return flags && active ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
	*flags = primaries[gpu].flags;
	*active = primaries[gpu].alive;
	return CUDA_SUCCESS;
}

static CUresult context_set_flags(CUcontext context, unsigned int flags)
{
	context->flags = flags;
	streams_settle();
	return CUDA_SUCCESS;
}

static CUresult context_device(CUcontext context, CUdevice *gpu)
{
	if (!gpu || !is_context(context))
		return gpu ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE;
	*gpu = context->gpu;
	return context->alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static CUresult context_synchronize(CUcontext context)
{
	const CUresult refusal = is_context(context) ? capture_check_context_wait(context) :
						       CUDA_ERROR_INVALID_CONTEXT;

	if (!refusal)
		streams_finish(context);
	return refusal;
}

#pragma GCC visibility push(default)

CUresult cuCtxCreate_v2(CUcontext *context, unsigned int flags, CUdevice gpu)
{
	DRIVER_CALL(NEEDS_INIT, context_create(context, flags, gpu));
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count,
			unsigned int flags, CUdevice gpu)
{
	return count ? CUDA_ERROR_NOT_SUPPORTED : cuCtxCreate_v2(context, flags, gpu);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned int flags,
			CUdevice gpu)
{
	return cuCtxCreate_v2(context, flags, gpu);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT, context_destroy(context));
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT, context_push(context));
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	DRIVER_CALL(NEEDS_INIT, context_stack_pop(context));
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT, set_current(context));
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	DRIVER_CALL(NEEDS_INIT, ANSWER(context, context_current()));
}

CUresult cuCtxGetDevice(CUdevice *gpu)
{
	DRIVER_CALL(NEEDS_CONTEXT, context_device(context_current(), gpu));
}

CUresult cuCtxGetDevice_v2(CUdevice *gpu, CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT, context_device(context ? context : context_current(), gpu));
}

CUresult cuCtxGetFlags(unsigned int *flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, ANSWER(flags, context_current()->flags));
}

CUresult cuCtxSetFlags(unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, context_set_flags(context_current(), flags));
}

CUresult cuCtxSynchronize(void)
{
	DRIVER_CALL(NEEDS_CONTEXT, context_synchronize(context_current()));
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
	DRIVER_CALL(NEEDS_INIT, context_synchronize(context ? context : context_current()));
}

/* Copies between GPUs always work here, and no kernels run that would need peer access. */
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, is_context(peer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice gpu)
{
	DRIVER_CALL(NEEDS_INIT, retain_primary(context, gpu));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice gpu)
{
	DRIVER_CALL(NEEDS_INIT, release_primary(gpu));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice gpu)
{
	return cuDevicePrimaryCtxRelease_v2(gpu);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice gpu)
{
	DRIVER_CALL(NEEDS_INIT, gpu_exists(gpu) ? context_deactivate(&primaries[gpu]) :
						  CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice gpu, unsigned int flags)
{
	DRIVER_CALL(NEEDS_INIT, gpu_exists(gpu) ? context_set_flags(&primaries[gpu], flags) :
						  CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned int *flags, int *active)
{
	DRIVER_CALL(NEEDS_INIT, primary_state(gpu, flags, active));
}

#pragma GCC visibility pop
