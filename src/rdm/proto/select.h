/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Selecting a transfer's protocol: gathers the facts that choose.h needs, and acts on its choice.
 */
#ifndef RDM_PROTO_SELECT_H
#define RDM_PROTO_SELECT_H

#include "rdm/xfer/transfer.h"

/* The protocol_selector for a message or an RMA that goes through the NIC. */
const struct protocol *select_protocol(struct transfer *transfer);

enum memory_kind {
	MEMORY_HOST,
	MEMORY_P2P_GPU,
	MEMORY_BOUNCED_GPU,
};

/* Writes the debug log's line on how an operation goes. */
void select_log_choice(size_t length, enum memory_kind memory, const struct protocol *protocol);

#endif
