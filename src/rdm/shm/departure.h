/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Unmapping the neighbours that have closed or died, whose memory would otherwise fill /dev/shm.
 * shm crashes if it meets anything of a neighbour's afterwards, so a neighbour is removed only when
 * shm holds nothing of it, and a barrier has passed through our queue behind its last command.
 */
#ifndef RDM_SHM_DEPARTURE_H
#define RDM_SHM_DEPARTURE_H

#include "rdm/shm/path.h"

/* Does the next step, and sets the path's @polls_to_sweep. It may clear any peer's @shm. */
void shm_sweep_departed(struct shm_path *path);

#endif
