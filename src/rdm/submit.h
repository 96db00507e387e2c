/* SPDX-License-Identifier: BSD-2-Clause */
/* Turning a send, an RMA or an atomic of the application's into a transfer. */
#ifndef RDM_SUBMIT_H
#define RDM_SUBMIT_H

#include "fabric/transfer_ops.h"
#include "rdm/endpoint.h"

#define UNSUPPORTED_FLAGS (FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE)

/* A message with any of these flags goes through submit_prepare(). */
#define SLOW_PATH_FLAGS (FI_DELIVERY_COMPLETE | UNSUPPORTED_FLAGS)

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

#endif
