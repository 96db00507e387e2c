/* SPDX-License-Identifier: BSD-2-Clause */
/* The names that `fail:call=` accepts, and which functions each stands for. */
#ifndef SIM_CALL_H
#define SIM_CALL_H

#include "base/common.h"

/* Checks @typed, and writes its proper spelling to @name. */
int efasim_call_parse(const char *typed, char *name, size_t size, struct sim_error *error);

/* Whether @name, from efasim_call_parse(), stands for @function. */
bool efasim_call_matches(const char *name, const char *function);

/* The length of a function's name without CUDA's suffixes: cuMemcpyHtoD_v2_ptds is cuMemcpyHtoD. */
size_t efasim_call_stem(const char *function);

#endif
