/* SPDX-License-Identifier: BSD-2-Clause */
/* The same-node path's part of an endpoint's poll. */
#ifndef RDM_SHM_POLL_H
#define RDM_SHM_POLL_H

#include "rdm/shm/path.h"

/* Polls shm unless nothing more from it could be kept, and looks for neighbours that have gone. */
void shm_path_poll_due(struct shm_path *path);

static ALWAYS_INLINE void shm_path_poll(struct shm_path *path)
{
	if (unlikely(!--path->countdown))
		shm_path_poll_due(path);
}

#endif
