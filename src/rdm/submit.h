/* SPDX-License-Identifier: BSD-2-Clause */
/* Turning a send, an RMA or an atomic of the application's into a transfer. */
#ifndef RDM_SUBMIT_H
#define RDM_SUBMIT_H

#include "fabric/transfer_ops.h"
#include "rdm/endpoint.h"

/*
 * A message is delivered only into a receive, and no memory is persistent. So these levels are one,
 * which a transfer knows as FI_DELIVERY_COMPLETE.
 */
#define RECEIPT_FLAGS (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_COMMIT_COMPLETE)

/* An RMA, or a message, with any of these flags goes through submit_prepare(). */
#define SLOW_RMA_FLAGS (FI_FENCE | FI_TRIGGER)
#define SLOW_PATH_FLAGS (RECEIPT_FLAGS | SLOW_RMA_FLAGS)

/* Checks a call's buffers and describes them in @vector. Returns 0 or a negative error. */
int vector_of_call(const struct endpoint *endpoint, const struct call *call, struct vector *vector);

/*
 * Checks a call and creates its transfer, which the caller must then launch or free. @select is
 * used unless shm carries the operation. Returns 0 or a negative error.
 */
int submit_prepare(struct rdm *rdm, const struct call *call, protocol_selector *select,
		   struct transfer **transfer);

/*
 * Accepts the operation and returns 0, after which any failure is reported in a completion. If its
 * first packets cannot leave at once, this frees the transfer and returns -FI_EAGAIN.
 */
int submit_launch(struct transfer *transfer);

/* Starts the peer's operations that no FI_FENCE holds back any more. Returns whether all are. */
bool submit_release_fenced(struct peer *peer);

#endif
