/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Transfer ids, by which a peer's packets name a transfer of ours. Each peer has its own 2^31, used
 * in turn. A peer may hold the id of a transfer that failed for any length of time, so such an id
 * gets a tombstone, and is not used again while that peer lives.
 */
#ifndef RDM_XFER_IDS_H
#define RDM_XFER_IDS_H

#include "rdm/xfer/transfer.h"

/* Returns the transfer's id. The first call gives it one. */
uint32_t transfer_take_id(struct transfer *transfer);

/* Gives up the id of a transfer that is being freed, if it has one. */
void transfer_release_id(struct transfer *transfer);

/* Finds the transfer with @peer that has @id, if it has one of @needs. */
struct transfer *transfers_find(const struct transfers *transfers, const struct peer *peer,
				uint32_t id, unsigned int needs);

void transfers_free_tombstones(struct transfers *transfers, struct peer *peer);

#endif
