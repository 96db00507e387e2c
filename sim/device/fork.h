/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What fork() does to registered host memory. Since Linux 5.12 a child gets copies of pinned pages.
 * Before that the parent lost them at its next write, unless they were kept from the child.
 */
#ifndef SIM_FORK_H
#define SIM_FORK_H

#include "base/common.h"

/* False under the fault `no-copy-on-fork`. */
bool sim_kernel_copies_on_fork(void);

/* @is_guarded says whether the library keeps registered pages from a child. */
void sim_fork_ask(bool (*is_guarded)(void));

/* For each host registration. */
void fork_note_pinned(void);

#endif
