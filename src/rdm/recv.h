/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting any receive: one that meets unexpected messages, a multi-receive, a peek or a claim. */
#ifndef RDM_RECV_H
#define RDM_RECV_H

#include "fabric/transfer_ops.h"
#include "rdm/endpoint.h"

/* Returns 0 or a negative error. */
int recv_submit(struct rdm *rdm, const struct call *call);

#endif
