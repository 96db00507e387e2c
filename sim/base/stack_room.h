/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reading a profile or walking a path takes far more stack than the call that the program has
 * made would take on a real machine, and a thread or a coroutine may have very little.
 */
#ifndef SIM_STACK_ROOM_H
#define SIM_STACK_ROOM_H

/* Calls @function in this thread, on a borrowed stack if there is little left of the caller's. */
void efasim_call_with_stack(void (*function)(void *context), void *context);

#endif
