// SPDX-License-Identifier: BSD-2-Clause
/* The rest of libcudart's functions, which programs need in order to load. */
#include "fake_cuda/call.h"

int runtime_refuse(void);

/* A kernel launch returns nothing, so its caller finds the error with cudaGetLastError(). */
#define SYMBOL(name) NOT_SIMULATED(name, runtime_refuse())
#include "config/calls/cuda_runtime.inc"
