// SPDX-License-Identifier: BSD-2-Clause
/*
 * How a transfer's last word reaches the other end: a receipt, the end of a read, or an error.
 * Only a peer that says it knows the error packet may be sent one; the stock provider of libfabric
 * 2.6 aborts on it. Such a peer gets the usual reply, if it has sent all that it had to.
 */
#include "rdm/proto/protocols.h"

bool reply_send_kind(struct transfer *transfer, enum packet_type type)
{
	const struct wire_reply reply = { HEADER_OF(type), .your_id = transfer->peer_id,
					  .detail = type == TYPE_RECEIPT ? transfer->message :
									   transfer->id,
					  .connection = connection_of(transfer) };

	return outbox_send_control(transfer->peer, &reply, sizeof(reply));
}

static bool send_error(struct peer *peer, uint32_t kind, uint32_t subject, int status)
{
	const struct wire_peer_error error = { HEADER_OF(TYPE_PEER_ERROR), .subject = subject,
					       .subject_kind = kind, .status = (uint32_t)status,
					       .connection = peer->rdm->base.address.qkey };

	return outbox_send_control(peer, &error, sizeof(error));
}

static bool send_failure(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	if (transfer->knows_peer_id)
		return send_error(peer, SUBJECT_TRANSFER, transfer->peer_id, transfer->status);
	if (transfer->ordered && transfer->delivered)
		return send_error(peer, SUBJECT_MESSAGE, transfer->message, transfer->status);
	return true;
}

bool reply_send(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	/* Nobody at this end hears of it, so the usual reply would lose the data in silence. */
	const bool lost_by_target =
		transfer->role == ROLE_TARGET && status_is_peer_failure(transfer->status);

	if (peer->gone || transfer->peer_gave_up)
		return true;
	/* Its handshake is on its way, since it has heard from us by now. */
	if (transfer->status && transfer->role == ROLE_TARGET && transfer->knows_peer_id &&
	    !handshake_is_known(peer) && !lost_by_target) {
		transfer->aborted = true;
		transfer->needs = NEEDS_HANDSHAKE;
		return true;
	}
	if (transfer->status &&
	    (lost_by_target || handshake_features_of(peer) & FEATURE_PEER_ERROR ||
	     (transfer->aborted && transfer->reply != REPLY_END_OF_READ)))
		return send_failure(transfer);
	if (transfer->reply == REPLY_END_OF_READ)
		return reply_send_kind(transfer, TYPE_END_OF_READ);
	return transfer->reply == REPLY_RECEIPT && !transfer->aborted ?
		       reply_send_kind(transfer, TYPE_RECEIPT) :
		       true;
}

void reply_unknown(struct peer *peer, uint32_t its_id)
{
	send_error(peer, SUBJECT_TRANSFER, its_id, STATUS_CANCELLED);
}

bool reply_on_receipt(struct peer *peer, const struct parsed *packet)
{
	struct transfer *transfer = transfer_find(
		peer, ((const struct wire_reply *)packet->bytes)->your_id, NEEDS_RECEIPT);

	if (transfer) {
		transfer->needs &= ~NEEDS_RECEIPT;
		transfer_run(transfer);
	}
	return true;
}

void reply_take_error(struct transfer *transfer, const struct parsed *packet)
{
	const uint32_t status = ((const struct wire_peer_error *)packet->bytes)->status;

	if (!transfer->needs)
		return;
	transfer->peer_gave_up = true;
	transfer_abort(transfer, status == STATUS_BAD_REMOTE_KEY ? STATUS_BAD_REMOTE_KEY :
								   STATUS_PEER_GAVE_UP);
}

bool reply_on_error(struct peer *peer, const struct parsed *packet)
{
	struct transfer *transfer =
		transfer_find(peer, ((const struct wire_peer_error *)packet->bytes)->subject, ~0U);

	if (transfer) {
		reply_take_error(transfer, packet);
		transfer_run(transfer);
	}
	return true;
}
