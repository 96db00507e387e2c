// SPDX-License-Identifier: BSD-2-Clause
/* The rest of libcuda's functions, which programs need in order to load. */
#include "fake_cuda/call.h"

#define SYMBOL(name) NOT_SIMULATED(name, CUDA_ERROR_NOT_SUPPORTED)
#include "config/calls/cuda_driver.inc"
