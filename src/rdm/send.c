// SPDX-License-Identifier: BSD-2-Clause
/* The message calls. A small message from host memory is one packet, and needs no transfer. */
#include "rdm/local.h"
#include "rdm/proto/protocols.h"
#include "rdm/receive.h"
#include "rdm/select.h"

static ssize_t send_by_transfer(struct rdm *rdm, struct call call)
{
	struct transfer *transfer;
	int status;

	if (shm_send_quickly(rdm, &call))
		return 0;
	call.flags |= FI_SEND;
	status = transfer_prepare(rdm, &call, true, &transfer);
	if (!status)
		transfer_launch(transfer, select_protocol);
	return status;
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
	if (unlikely(!peer || !peer->plain || peer->neighbour || !peers_are_current(rdm) ||
		     !order_has_room(peer) || rdm->operations >= rdm->base.transmit.size))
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
	packet->context = call->context;
	packet->flags = FI_SEND | (call->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION));
	packet->length = length;
	rdm->operations++;
	outbox_add(peer, packet, FOR_MESSAGE);
	if (!(call->flags & FI_MORE))
		outbox_flush(rdm);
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
