// SPDX-License-Identifier: BSD-2-Clause
/* What every entry point of libcuda needs: the lock, the node and the thread's context. */
#include "fake_cuda/driver.h"

#include <pthread.h>

#define DEEPEST_STACK 32

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct sim_node *node;
static bool forked;

static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local unsigned int depth;
static _Thread_local const char *current_call = "the CUDA driver";

void driver_lock(void)
{
	pthread_mutex_lock(&lock);
}

CUresult driver_leave(CUresult result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

const char *driver_call(void)
{
	return current_call;
}

const struct sim_node *driver_node(void)
{
	return node;
}

bool driver_was_forked(void)
{
	return forked;
}

CUcontext context_current(void)
{
	return depth ? stack[depth - 1] : NULL;
}

CUresult context_stack_push(CUcontext context)
{
	if (depth == DEEPEST_STACK)
		return CUDA_ERROR_OUT_OF_MEMORY;
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult context_stack_pop(CUcontext *popped)
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (popped)
		*popped = context_current();
	depth--;
	return CUDA_SUCCESS;
}

bool gpu_exists(int gpu)
{
	return gpu >= 0 && (uint64_t)gpu < node->profile.gpus;
}

CUresult driver_enter(const char *call, enum sim_need need)
{
	CUcontext context = context_current();
	CUresult result;

	driver_lock();
	current_call = call;
	if (!node || forked)
		return driver_leave(CUDA_ERROR_NOT_INITIALIZED);
	result = injected_result(call, context ? context->gpu : SIM_ANY);
	if (!result && need == NEEDS_CONTEXT && (!context || !context->alive))
		result = context ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_ERROR_INVALID_CONTEXT;
	return result ? driver_leave(result) : CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuInit(unsigned int flags)
{
	const struct sim_node *joined = forked ? NULL : efasim_start();
	const CUresult result =
		joined ? injected_result(__func__, SIM_ANY) : CUDA_ERROR_NOT_INITIALIZED;

	if (result || flags)
		return result ? result : CUDA_ERROR_INVALID_VALUE;
	if (!joined->profile.gpus)
		return CUDA_ERROR_NO_DEVICE;
	driver_lock();
	node = joined;
	return driver_leave(CUDA_SUCCESS);
}

static void cuda_driver_after_fork_in_parent(void)
{
	driver_leave(CUDA_SUCCESS);
}

static void cuda_driver_after_fork_in_child(void)
{
	forked = node;
	driver_leave(CUDA_SUCCESS);
}

__attribute__((constructor)) static void cuda_driver_on_load(void)
{
	pthread_atfork(driver_lock, cuda_driver_after_fork_in_parent,
		       cuda_driver_after_fork_in_child);
}
