/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What fork() does to registered host memory. Since Linux 5.12 a child gets copies of pinned pages.
 * Before that the parent lost them at its next write, unless they were kept from the child.
 */
#ifndef SIM_FORK_H
#define SIM_FORK_H

#include "base/common.h"

/*
 * Returns whether a child gets copies of pinned pages, as it does unless `no-copy-on-fork` is set.
 */
bool sim_kernel_copies_on_fork(void);

/* Registers @is_guarded, which says whether the library keeps registered pages from a child. */
void sim_fork_ask(bool (*is_guarded)(void));

/* Records that host memory was registered, which a later fork may take from the NIC. */
void fork_note_pinned(void);

#endif
