// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/reply.h"

#include "rdm/peer/control.h"

bool reply_send_type(struct transfer *transfer, enum packet_type type)
{
	const struct wire_reply reply = {
		CONTROL_HEADER(type, transfer->peer),
		.your_id = transfer->peer_id,
		.detail = type == PKT_RECEIPT ? transfer->msg_id : transfer->id,
	};

	return control_send(transfer->peer, &reply, sizeof(reply), &transfer->msg_id);
}

static bool send_peer_error(struct peer *peer, uint32_t kind, uint32_t subject, enum status status,
			    const uint32_t *msg_id)
{
	const struct wire_peer_error error = {
		CONTROL_HEADER(PKT_PEER_ERROR, peer),
		.subject = subject,
		.subject_kind = kind,
		.status = status,
	};

	return control_send(peer, &error, sizeof(error), msg_id);
}

static bool reply_send_failure(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	if (transfer->has_peer_id)
		return send_peer_error(peer, SUBJECT_TRANSFER, transfer->peer_id, transfer->status,
				       &transfer->msg_id);
	if (transfer->has_msg_id && transfer->is_delivered)
		return send_peer_error(peer, SUBJECT_MESSAGE, transfer->msg_id, transfer->status,
				       NULL);
	return true;
}

/*
 * Only an EOR releases a stock sender, so it gets one even for a receive that failed: the error at
 * this end says that the message was not delivered. A writer would take any reply for a success.
 * Nor is an EOR safe after a removal, as the peer may have removed us too and given the id to
 * another send.
 */
static bool reply_suits_stock(const struct transfer *transfer)
{
	if (transfer->role == ROLE_TARGET)
		return false;
	return !transfer->is_aborted ||
	       (transfer->reply == REPLY_EOR && transfer->status != STATUS_ADDRESS_REMOVED);
}

bool reply_send(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	if (peer_is_gone(peer) || transfer->peer_has_aborted)
		return true;
	/* The peer's handshake decides how to report a failure, and is on its way by now. */
	if (transfer->status && transfer->role == ROLE_TARGET && transfer->has_peer_id &&
	    peer->handshake != HANDSHAKE_DONE && !peer->failure &&
	    !peer_endpoint(peer)->is_closing) {
		transfer->is_aborted = true;
		transfer->needs = NEEDS_HANDSHAKE;
		return true;
	}
	if (transfer->status && (peer_is_efakit(peer) || !reply_suits_stock(transfer)))
		return reply_send_failure(transfer);
	if (transfer->reply == REPLY_NONE)
		return true;
	return reply_send_type(transfer, transfer->reply == REPLY_EOR ? PKT_EOR : PKT_RECEIPT);
}

void reply_no_such_transfer(struct peer *peer, const struct parsed_packet *cts)
{
	send_peer_error(peer, SUBJECT_TRANSFER, ((const struct wire_cts *)cts->bytes)->my_id,
			STATUS_CANCELLED, cts->flags & FLAG_MSG_ID ? &cts->msg_id : NULL);
}

void reply_on_receipt(struct transfer *transfer, const struct parsed_packet *packet)
{
	transfer->needs &= ~NEEDS_RECEIPT;
}

void reply_on_peer_error(struct transfer *transfer, const struct parsed_packet *packet)
{
	const uint32_t status = ((const struct wire_peer_error *)packet->bytes)->status;

	if (!transfer->needs && !transfer->guard.is_unconfirmed)
		return;
	transfer_abandon(transfer, status == STATUS_BAD_REMOTE_KEY ? STATUS_BAD_REMOTE_KEY :
								     STATUS_PEER_GAVE_UP);
}
