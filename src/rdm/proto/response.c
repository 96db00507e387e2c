// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/response.h"

#include "rdm/peer/resync.h"
#include "rdm/proto/flow.h"
#include "rdm/proto/protocols.h"
#include "rdm/xfer/ids.h"
#include "rdm/xfer/reply.h"
#include "rdm/xfer/run.h"

static const struct response {
	unsigned int answers; /* enum need */
	void (*handle)(struct transfer *transfer, const struct parsed_packet *packet);
} responses[] = {
	[PKT_CTS] = { .answers = NEEDS_CTS, .handle = flow_on_cts },
	[PKT_CTSDATA] = { .answers = NEEDS_CTSDATA, .handle = flow_on_ctsdata },
	[PKT_READRSP] = { .answers = NEEDS_READRSP, .handle = emulated_read_on_readrsp },
	[PKT_EOR] = { .answers = NEEDS_EOR, .handle = long_read_on_eor },
	[PKT_ATOMRSP] = { .answers = NEEDS_ATOMRSP, .handle = atomic_on_atomrsp },
	[PKT_RECEIPT] = { .answers = NEEDS_RECEIPT, .handle = reply_on_receipt },
	[PKT_READ_NACK] = { .answers = NEEDS_EOR, .handle = long_read_on_nack },
	[PKT_PEER_ERROR] = { .answers = NEEDS_ANY_PACKET, .handle = reply_on_peer_error },
};

/* Finds the send that stock's PEER_ERROR names. The transfer id in that packet is optional. */
static struct transfer *find_refused_send(struct peer *peer, const struct parsed_packet *packet)
{
	const struct wire_stock_peer_error *error = (const void *)packet->bytes;

	list_for_each(transfer, &peer->transfers, struct transfer, in_peer)
		if (transfer->role == ROLE_INITIATOR && transfer->flags & FI_SEND &&
		    transfer->has_id && transfer->msg_id == error->msg_id &&
		    (!error->has_your_id || transfer->id == error->your_id))
			return transfer->needs & NEEDS_ANY_PACKET ? transfer : NULL;
	return NULL;
}

void response_on_packet(struct transfers *transfers, struct peer *peer,
			const struct parsed_packet *packet)
{
	const struct response *response = &responses[packet->type];
	struct transfer *transfer;

	ASSERT(packet->type < ARRAY_SIZE(responses) && response->handle);
	transfer = packet->emitter ?
			   find_refused_send(peer, packet) :
			   transfers_find(transfers, peer, packet->your_id, response->answers);
	/*
	 * A reply that was sent twice may outlive its operation, and the id may be another's by
	 * now.
	 */
	if (transfer && packet->flags & FLAG_MSG_ID && packet->msg_id != transfer->msg_id)
		transfer = NULL;
	/* The sender of a CTS would wait for ever for its data. */
	if (packet->type == PKT_CTS && (!transfer || !transfer->is_started)) {
		reply_no_such_transfer(peer, packet);
	} else if (packet->type == PKT_RECEIPT && packet->your_id & RESYNC_ID) {
		resync_on_receipt(peer, packet->your_id);
	} else if (transfer) {
		response->handle(transfer, packet);
		transfer_run(transfer);
	}
}
