// SPDX-License-Identifier: BSD-2-Clause
/* The rest of NVML's functions, which programs need in order to load. */
#include "fake_cuda/call.h"

#define NVML_NOT_SUPPORTED 3

#define SYMBOL(name) NOT_SIMULATED(name, NVML_NOT_SUPPORTED)
#include "config/calls/nvml.inc"
