/* SPDX-License-Identifier: BSD-2-Clause */
/* Deferred progress: the work of an endpoint that no CQE announces, such as timers and retries. */
#ifndef RDM_DEFERRED_H
#define RDM_DEFERRED_H

#include "rdm/endpoint.h"

/* Each poll asks this, so it takes one branch and not three. */
static ALWAYS_INLINE bool deferred_is_pending(const struct rdm *rdm)
{
	return (rdm->io.has_deferred_work | rdm->base.qp.sq.unrung) |
	       (uintptr_t)rdm->io.txq.waiting.first;
}

/*
 * Does the work that is due, and then posts what has been queued. @is_drained is as in struct io.
 */
void deferred_progress(struct rdm *rdm, bool is_drained);

/* The deadline() and is_idle() of struct endpoint_kind. */
uint64_t rdm_deadline(struct endpoint *endpoint);
bool rdm_is_idle(struct endpoint *endpoint);

#endif
