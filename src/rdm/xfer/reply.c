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

/*
 * Stock takes a PEER_ERROR for a message of which it has a part, and in place of an EOR. After a
 * removal at both ends, the ids that it names could be another message's.
 */
static enum emitter reply_emitter(const struct transfer *transfer)
{
	if (transfer->status == STATUS_ADDRESS_REMOVED)
		return EMITTER_NONE;
	if (transfer->role == ROLE_RECEIVER)
		return transfer->reply == REPLY_EOR ? EMITTER_RECEIVER : EMITTER_NONE;
	return transfer->role == ROLE_INITIATOR && transfer->flags & FI_SEND &&
			       transfer->has_msg_id && transfer->is_delivered ?
		       EMITTER_SENDER :
		       EMITTER_NONE;
}

static bool reply_send_failure(struct transfer *transfer)
{
	const struct peer_error error = {
		.subject_kind = transfer->has_peer_id ? SUBJECT_TRANSFER : SUBJECT_MESSAGE,
		.subject = transfer->has_peer_id ? transfer->peer_id : transfer->msg_id,
		.msg_id = &transfer->msg_id,
		.status = transfer->status,
		.emitter = reply_emitter(transfer),
	};

	if (!transfer->has_peer_id && !(transfer->has_msg_id && transfer->is_delivered))
		return true;
	return control_send_error(transfer->peer, &error);
}

/*
 * Only an EOR releases a stock sender that has no PEER_ERROR, so it gets one even for a receive
 * that failed: the error at this end says that the message was not delivered. A writer would take
 * any reply for a success. Nor is an EOR safe after a removal, as the peer may have removed us too
 * and given the id to another send.
 */
static bool reply_suits_stock(const struct transfer *transfer)
{
	if (transfer->role == ROLE_TARGET ||
	    (peer_takes_stock_errors(transfer->peer) && reply_emitter(transfer)))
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
	const struct peer_error error = {
		.subject_kind = SUBJECT_TRANSFER,
		.subject = ((const struct wire_cts *)cts->bytes)->my_id,
		.msg_id = cts->flags & FLAG_MSG_ID ? &cts->msg_id : NULL,
		.status = STATUS_CANCELLED,
	};

	control_send_error(peer, &error);
}

void reply_on_receipt(struct transfer *transfer, const struct parsed_packet *packet)
{
	transfer->needs &= ~NEEDS_RECEIPT;
}

void reply_on_peer_error(struct transfer *transfer, const struct parsed_packet *packet)
{
	const uint32_t status = ((const struct wire_peer_error *)packet->bytes)->status;

	/*
	 * A stock sender has no guard, so reads that are under way may get its buffer's next data.
	 */
	if (!transfer->needs && !transfer->guard.is_unconfirmed && !packet->emitter)
		return;
	if (packet->emitter)
		transfer_abandon(transfer, STATUS_PEER_ABORTED);
	else
		transfer_abandon(transfer, status == STATUS_BAD_REMOTE_KEY ? STATUS_BAD_REMOTE_KEY :
									     STATUS_PEER_GAVE_UP);
}
