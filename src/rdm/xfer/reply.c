// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/reply.h"

#include "rdm/peer/control.h"
#include "rdm/peer/features.h"

bool reply_send_type(struct transfer *transfer, enum packet_type type)
{
	const struct wire_reply reply = {
		CONTROL_HEADER(type, transfer->peer),
		.your_id = transfer->peer_id,
		.detail = type == PKT_RECEIPT ? transfer->msg_id : transfer->id,
	};

	return control_send(transfer->peer, &reply, sizeof(reply));
}

static bool send_peer_error(struct peer *peer, uint32_t kind, uint32_t subject, enum status status)
{
	const struct wire_peer_error error = {
		CONTROL_HEADER(PKT_PEER_ERROR, peer),
		.subject = subject,
		.subject_kind = kind,
		.status = status,
	};

	return control_send(peer, &error, sizeof(error));
}

static bool reply_send_failure(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	if (transfer->has_peer_id)
		return send_peer_error(peer, SUBJECT_TRANSFER, transfer->peer_id, transfer->status);
	if (transfer->has_msg_id && transfer->is_delivered)
		return send_peer_error(peer, SUBJECT_MESSAGE, transfer->msg_id, transfer->status);
	return true;
}

bool reply_send(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	/* A target reports no error to its application, so the usual reply would hide this loss. */
	const bool target_lost_data =
		transfer->role == ROLE_TARGET && status_is_peer_failure(transfer->status);

	if (peer_is_gone(peer) || transfer->peer_has_aborted)
		return true;
	/* The peer's handshake decides how to report a failure, and is on its way by now. */
	if (transfer->status && transfer->role == ROLE_TARGET && transfer->has_peer_id &&
	    !peer_features_are_known(peer) && !target_lost_data) {
		transfer->is_aborted = true;
		transfer->needs = NEEDS_HANDSHAKE;
		return true;
	}
	if (transfer->status && (target_lost_data || peer_features(peer) & FEATURE_PEER_ERROR ||
				 (transfer->is_aborted && transfer->reply != REPLY_EOR)))
		return reply_send_failure(transfer);
	if (transfer->reply == REPLY_EOR)
		return reply_send_type(transfer, PKT_EOR);
	if (transfer->reply == REPLY_RECEIPT && !transfer->is_aborted)
		return reply_send_type(transfer, PKT_RECEIPT);
	return true;
}

void reply_no_such_transfer(struct peer *peer, uint32_t peer_id)
{
	send_peer_error(peer, SUBJECT_TRANSFER, peer_id, STATUS_CANCELLED);
}

void reply_on_receipt(struct transfer *transfer, const struct parsed_packet *packet)
{
	transfer->needs &= ~NEEDS_RECEIPT;
}

void reply_on_peer_error(struct transfer *transfer, const struct parsed_packet *packet)
{
	const uint32_t status = ((const struct wire_peer_error *)packet->bytes)->status;

	if (!transfer->needs)
		return;
	transfer->peer_has_aborted = true;
	transfer_abort(transfer, status == STATUS_BAD_REMOTE_KEY ? STATUS_BAD_REMOTE_KEY :
								   STATUS_PEER_GAVE_UP);
}
