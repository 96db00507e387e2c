// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending to a zero-copy receiver: the payload alone, with no header and no order. A stock peer
 * asks for that if it receives straight into its application's buffers. We never ask for it, so
 * there is only a sending side.
 */
#include "rdm/peer/order.h"
#include "rdm/proto/protocols.h"
#include "rdm/xfer/staging.h"

static void zero_copy_start(struct transfer *transfer)
{
	order_note_delivered(transfer->peer, transfer->msg_id);
	transfer->has_msg_id = false;
	if (transfer->flags & FI_TAGGED)
		transfer_abort(transfer, STATUS_UNSUPPORTED);
	else if (transfer->length > transfer_io(transfer)->mtu)
		transfer_abort(transfer, STATUS_TOO_LONG);
}

static bool zero_copy_advance(struct transfer *transfer)
{
	size_t size = transfer->length;
	struct packet *packet = staging_gather(transfer, 0, 0, &size, false);

	if (!packet)
		return false;
	packet->op = OP_SEND_RAW;
	packet->has_immediate = transfer->flags & FI_REMOTE_CQ_DATA;
	packet->immediate = (uint32_t)transfer->data;
	transfer_queue_packet(transfer, packet);
	packet->to = &transfer->peer->zero_copy_qp;
	return true;
}

const struct protocol zero_copy_protocol = {
	.name = "a bare send",
	.shown_as = INSPECT_BARE,
	.start = zero_copy_start,
	.advance = zero_copy_advance,
};
