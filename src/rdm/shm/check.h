/* SPDX-License-Identifier: BSD-2-Clause */
/* Noticing that a neighbour has closed or been killed. shm itself would wait for it for ever. */
#ifndef RDM_SHM_CHECK_H
#define RDM_SHM_CHECK_H

#include "rdm/peer/peer.h"

/* The check() of struct peer_shm_ops. */
bool shm_check_peer(struct peer *peer);

#endif
