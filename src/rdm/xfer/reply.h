/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The packet with which a transfer tells its peer how it ended: a RECEIPT, an EOR or a PEER_ERROR.
 *
 * The stock provider of libfabric 2.6 aborts on a PEER_ERROR, so only a peer whose handshake names
 * that feature is sent one. Any other peer gets the usual reply, if it has sent all that it had to.
 */
#ifndef RDM_XFER_REPLY_H
#define RDM_XFER_REPLY_H

#include "rdm/xfer/transfer.h"

/* Sends a finished transfer's reply, if it owes one. Returns false if no packet can be had. */
bool reply_send(struct transfer *transfer);

/* Sends a RECEIPT, an EOR or a READ_NACK. Returns false if no packet can be had. */
bool reply_send_type(struct transfer *transfer, enum packet_type type);

/* Tells @peer that its transfer @peer_id has no other end here. */
void reply_no_such_transfer(struct peer *peer, uint32_t peer_id);

void reply_on_receipt(struct transfer *transfer, const struct parsed_packet *packet);
void reply_on_peer_error(struct transfer *transfer, const struct parsed_packet *packet);

#endif
