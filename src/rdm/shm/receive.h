/* SPDX-License-Identifier: BSD-2-Clause */
/* Receiving through shm. Its messages share the matcher with those from the NIC. */
#ifndef RDM_SHM_RECEIVE_H
#define RDM_SHM_RECEIVE_H

#include "rdm/shm/path.h"

/* The callbacks to give shm_path_init(). */
extern const struct shm_owner shm_path_owner;

/* Fails the receives that shm will never finish, as their sender is gone. */
void shm_abandon_receives(struct peer *peer);

#endif
