/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending the request that starts a transfer, in any subprotocol. */
#ifndef RDM_PROTO_REQUEST_H
#define RDM_PROTO_REQUEST_H

#include "rdm/xfer/transfer.h"

/* Fills in each field that follows from the transfer. For a message, @type is the untagged type. */
void request_init(struct transfer *transfer, enum packet_type type, struct parsed_packet *request);

/*
 * Queues @request with the transfer's next bytes, @max_size at most. @streaming is as for
 * staging_gather(). Returns false if the packet cannot be made yet.
 */
bool request_send(struct transfer *transfer, struct parsed_packet *request, size_t max_size,
		  bool streaming);

#endif
