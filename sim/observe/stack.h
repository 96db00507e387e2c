/* SPDX-License-Identifier: BSD-2-Clause */
/* Where in the program a call came from. */
#ifndef SIM_STACK_H
#define SIM_STACK_H

#include "base/common.h"

#include <stdio.h>

struct sim_stack {
	const char *call;
	int depth;
	void *frames[32];
};

void efasim_stack_take(struct sim_stack *stack, const char *call);
uint64_t efasim_stack_hash(const struct sim_stack *stack);

/*
 * Prints a line for each frame outside the simulator, with its source line if addr2line knows it.
 */
void efasim_stack_print(const struct sim_stack *stack, FILE *out);

#endif
