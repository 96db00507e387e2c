/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The packet with which a transfer tells its peer how it ended: a RECEIPT, an EOR or a PEER_ERROR.
 *
 * Stock 2.6 aborts on a PEER_ERROR, and a later stock takes one only for a message. A peer that can
 * take none gets the usual reply, if it has sent all that it had to.
 */
#ifndef RDM_XFER_REPLY_H
#define RDM_XFER_REPLY_H

#include "rdm/xfer/transfer.h"

/* Sends a finished transfer's reply, if it owes one. Returns false if no packet can be had. */
bool reply_send(struct transfer *transfer);

/* Sends a RECEIPT, an EOR or a READ_NACK. Returns false if no packet can be had. */
bool reply_send_type(struct transfer *transfer, enum packet_type type);

/* Tells the sender of @cts that its transfer has no other end here. */
void reply_no_such_transfer(struct peer *peer, const struct parsed_packet *cts);

void reply_on_receipt(struct transfer *transfer, const struct parsed_packet *packet);
void reply_on_peer_error(struct transfer *transfer, const struct parsed_packet *packet);

#endif
