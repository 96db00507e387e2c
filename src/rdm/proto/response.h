/* SPDX-License-Identifier: BSD-2-Clause */
/* The packets that name a transfer of ours by its id. */
#ifndef RDM_PROTO_RESPONSE_H
#define RDM_PROTO_RESPONSE_H

#include "rdm/xfer/transfer.h"

/* Gives @packet to its transfer, or drops it if no transfer with @peer is waiting for it. */
void response_on_packet(struct transfers *transfers, struct peer *peer,
			const struct parsed_packet *packet);

#endif
