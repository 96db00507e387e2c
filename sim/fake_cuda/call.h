/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every entry point of the four libraries does first: join the cluster, and meet its faults.
 */
#ifndef SIM_CUDA_CALL_H
#define SIM_CUDA_CALL_H

#include "config/pci.h"
#include "fake_cuda/abi.h"
#include "fault/fault.h"
#include "node/node.h"

#include <errno.h>

static inline CUuuid gpu_uuid(const struct sim_node *node, int gpu)
{
	return (CUuuid){ { 'e', 'f', 'a', 's', 'i', 'm', [13] = (char)(node->number >> 8),
			   (char)node->number, (char)gpu } };
}

/* Stores @value at @place, or gives CUDA_ERROR_INVALID_VALUE if @place is NULL. */
#define ANSWER(place, value) \
	((place) ? (*(place) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

/* Whether a `fail` fault fires for @call. @gpu may be SIM_ANY. */
static inline bool call_fails(const char *call, int gpu, struct sim_effect *effect)
{
	const struct sim_node *node = efasim_start();

	return node && sim_fault_fires(SIM_FAULT_FAIL,
				       &(struct sim_site){ (int32_t)node->number, SIM_ANY, gpu,
							   .call = call },
				       effect);
}

/* Returns the error that a `fail` fault injects into a call to the driver or the runtime, or 0. */
static inline CUresult injected_result(const char *call, int gpu)
{
	struct sim_effect effect;

	if (!call_fails(call, gpu, &effect))
		return CUDA_SUCCESS;
	if (effect.code)
		return (CUresult)effect.code;
	switch (effect.error_number) {
	case ENOMEM:
		return CUDA_ERROR_OUT_OF_MEMORY;
	case EINVAL:
	case EFAULT:
		return CUDA_ERROR_INVALID_VALUE;
	case EOPNOTSUPP:
	case ENOSYS:
		return CUDA_ERROR_NOT_SUPPORTED;
	case EPERM:
	case EACCES:
		return CUDA_ERROR_NOT_PERMITTED;
	case ENODEV:
		return CUDA_ERROR_NO_DEVICE;
	default:
		return CUDA_ERROR_UNKNOWN;
	}
}

/* Defines a weak stub for a function that is not simulated. The stub tells the user so once. */
#define NOT_SIMULATED(name, code)                           \
	SIM_EXPORT __attribute__((weak)) int name(void)     \
	{                                                   \
		static atomic_flag said = ATOMIC_FLAG_INIT; \
		return refuse_call(#name, &said, code);     \
	}

static inline int refuse_call(const char *name, atomic_flag *said, int code)
{
	if (!atomic_flag_test_and_set(said))
		efasim_say(
			"%s is not simulated: this GPU has memory and copies, and runs no kernels",
			name);
	return code;
}

#endif
