/* SPDX-License-Identifier: BSD-2-Clause */
/* What the provider does that rests on the inner workings of particular releases of shm. */
#ifndef RDM_SHM_INTERNALS_H
#define RDM_SHM_INTERNALS_H

#include "rdm/shm/endpoint.h"

/* Whether shm is of that release or a later one whose source has been read, and is not on XPMEM. */
bool shm_is_known_since(unsigned int major, unsigned int minor);

/*
 * Makes shm copy only the first @length bytes of a queued message, and report a success to both
 * ends. Given a short buffer, it would spin for ever or blame the sender. Returns false, having
 * changed nothing, if the message comes in parts or the release is not known.
 */
bool shm_shorten(struct shm_arrival *arrival, size_t length);

#endif
