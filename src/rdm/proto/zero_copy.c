// SPDX-License-Identifier: BSD-2-Clause
/*
 * Bare: the payload alone, with no order. A stock peer asks for that if it receives straight into
 * its application's buffers. We never do, so this has only a sending side.
 */
#include "rdm/proto/protocols.h"

static void start(struct transfer *transfer)
{
	order_note_delivered(transfer->peer, transfer->message);
	transfer->ordered = false;
	if (transfer->length > transfer->peer->rdm->mtu || transfer->flags & FI_TAGGED)
		transfer_abort(transfer,
			       transfer->flags & FI_TAGGED ? STATUS_UNSUPPORTED : STATUS_TOO_LONG);
}

static bool advance(struct transfer *transfer)
{
	size_t size = transfer->length;
	struct packet *packet = data_gather(transfer, 0, 0, &size, false);

	if (!packet)
		return false;
	packet->action = ACTION_SEND_BARE;
	packet->has_immediate = transfer->flags & FI_REMOTE_CQ_DATA;
	packet->immediate = (uint32_t)transfer->data;
	transfer_post(transfer, packet);
	return true;
}

const struct protocol bare_protocol = { "a bare send", start, NULL, NULL, advance };
