// SPDX-License-Identifier: BSD-2-Clause
/* The message calls. A small message from host memory is one packet, and needs no transfer. */
#include "rdm/proto/protocols.h"
#include "rdm/receive.h"
#include "rdm/select.h"

#define NOT_FOR_THE_SHORT_WAY (FI_DELIVERY_COMPLETE | FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE)

static ALWAYS_INLINE void queue_message(struct peer *peer, struct packet *packet,
					const struct call *call, size_t length)
{
	packet->context = call->context;
	packet->flags = FI_SEND | (call->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION));
	packet->length = length;
	peer->rdm->operations++;
	outbox_add(peer, packet, FOR_MESSAGE);
	if (!(call->flags & FI_MORE))
		outbox_flush(peer->rdm);
}

/* A stock peer that receives straight into its application's buffers wants the payload alone. */
static ssize_t send_bare(struct transfer *transfer, const struct call *call)
{
	struct peer *peer = transfer->peer;
	struct rdm *rdm = peer->rdm;
	const size_t length = transfer->length;
	struct packet *packet = NULL;
	int status = -FI_EAGAIN;

	if (length > rdm->mtu || call->flags & FI_TAGGED)
		status = refuse(FI_EMSGSIZE,
				"this peer takes only untagged messages of up to %u bytes",
				rdm->mtu);
	else
		packet = packet_get(rdm, length > SMALL_SIZE ? PACKET_LARGE : PACKET_SMALL, false);
	if (packet)
		status = copier_copy(&rdm->copier, &transfer->buffer, 0, packet->bytes, length,
				     FROM_BUFFER, NULL);
	transfer_free(transfer);
	if (status) {
		if (packet)
			packet_put(rdm, packet);
		return status == -FI_EAGAIN ? rdm_try_again(rdm) : status;
	}
	packet_set_send(packet, length);
	packet->action = ACTION_SEND_BARE;
	packet->has_immediate = call->flags & FI_REMOTE_CQ_DATA;
	packet->immediate = (uint32_t)call->data;
	queue_message(peer, packet, call, length);
	return 0;
}

static ssize_t send_by_transfer(struct rdm *rdm, struct call call)
{
	struct transfer *transfer;
	int status;

	call.flags |= FI_SEND;
	status = transfer_prepare(rdm, &call, true, &transfer);
	if (status)
		return status;
	if (transfer->peer->bare.ah)
		return send_bare(transfer, &call);
	if (rdm->may_meet_bare_peers && !handshake_is_known(transfer->peer) &&
	    !transfer->peer->gone) {
		handshake_ask(transfer->peer);
		transfer_free(transfer);
		return rdm_try_again(rdm);
	}
	transfer_launch(transfer, select_protocol);
	return 0;
}

static ALWAYS_INLINE bool send_quickly(struct rdm *rdm, const struct call *call)
{
	const bool tagged = call->flags & FI_TAGGED, has_data = call->flags & FI_REMOTE_CQ_DATA;
	const size_t header = sizeof(struct wire_eager) + (tagged + has_data) * sizeof(uint64_t) +
			      sizeof(uint32_t);
	const size_t length = call->count == 1 ? call->buffers->iov_len : SIZE_MAX;
	const size_t limit =
		rdm->base.options
			.limits[(call->flags & FI_INJECT ? LIMIT_INJECT_MSG : LIMIT_MSG) + tagged];
	struct packet *packet;
	struct peer *peer;
	uint8_t *next;

	if (length > rdm->fast_limit || length > limit || call->flags & NOT_FOR_THE_SHORT_WAY ||
	    (call_region(call, 0) && call_region(call, 0)->accelerator) ||
	    call->peer >= rdm->peers.index_room)
		return false;
	peer = rdm->peers.by_index[call->peer];
	if (unlikely(!peer || !peer->plain || !peers_are_current(rdm) || !order_has_room(peer) ||
		     rdm->operations >= rdm->base.transmit.size))
		return false;
	packet = likely(header + length <= SMALL_SIZE) ? packet_get(rdm, PACKET_SMALL, false) :
							 packet_get(rdm, PACKET_LARGE, false);
	if (unlikely(!packet))
		return false;
	packet->message = order_take(peer);
	*(struct wire_eager *)packet->bytes =
		(struct wire_eager){ TYPE_EAGER + tagged, WIRE_VERSION,
				     FLAG_MESSAGE | FLAG_CONNECTION | (tagged ? FLAG_TAGGED : 0) |
					     (has_data ? FLAG_CQ_DATA : 0),
				     packet->message };
	next = packet->bytes + sizeof(struct wire_eager);
	if (tagged)
		next = mempcpy(next, &call->tag, sizeof(call->tag));
	if (has_data)
		next = mempcpy(next, &call->data, sizeof(call->data));
	next = mempcpy(next, &rdm->base.address.qkey, sizeof(uint32_t));
	if (likely(length))
		memcpy(next, call->buffers->iov_base, length);
	packet_set_send(packet, header + length);
	queue_message(peer, packet, call, length);
	return true;
}

static ALWAYS_INLINE ssize_t send_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t status = 0;

	lock_take(&endpoint->lock);
	if (unlikely(!send_quickly(rdm_of(endpoint), call)))
		status = send_by_transfer(rdm_of(endpoint), *call);
	lock_drop(&endpoint->lock);
	return status;
}

DEFINE_MESSAGE_OPS(rdm_message_ops, send_post, receive_post)
DEFINE_TAGGED_OPS(rdm_tagged_ops, send_post, receive_post)
