/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending through shm, which does all the work of an operation. GPU memory that shm cannot reach
 * goes by way of a copy in host memory.
 */
#ifndef RDM_SHM_SEND_H
#define RDM_SHM_SEND_H

#include "fabric/transfer_ops.h"
#include "rdm/shm/path.h"

/*
 * Injects and completes a small message of host memory whose flags need no transfer. Returns false,
 * having sent nothing, for any other message and for a peer that shm does not carry.
 */
bool shm_try_inject(struct shm_path *path, const struct call *call);

/* Starts a transfer that shm carries, or returns -FI_EAGAIN if shm has no room for it yet. */
int shm_submit(struct transfer *transfer);

/* Fails the operations that shm will never finish, as their peer is gone. */
void shm_abandon_sends(struct peer *peer);

/* The done() of struct shm_owner. */
void shm_on_send_done(void *context, int error);

#endif
