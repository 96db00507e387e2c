// SPDX-License-Identifier: BSD-2-Clause
/* The rest of libcudart's functions, which programs need in order to load. */
#include "fake_cuda/call.h"

int runtime_refuse(void);

/* A launch returns nothing to its caller, who must find this with cudaGetLastError(). */
#define SYMBOL(name) NOT_SIMULATED(name, runtime_refuse())
#include "config/calls/cuda_runtime.inc"
