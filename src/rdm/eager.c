// SPDX-License-Identifier: BSD-2-Clause
/* The message calls. A small message is one packet, and needs no transfer. */
#include "mem/accelerator.h"
#include "rdm/shm/path.h"
#include "rdm/proto/protocols.h"
#include "rdm/match/receive.h"
#include "rdm/proto/select.h"

/* Returns the call's peer, if nothing stands in the way of an eager message to it. */
static ALWAYS_INLINE struct peer *ready_peer(struct rdm *rdm, const struct call *call)
{
	struct peer *peer;

	if (call->flags & SLOW_PATH_FLAGS || call->peer >= rdm->peers.index_room)
		return NULL;
	peer = rdm->peers.by_index[call->peer];
	if (unlikely(!peer || !peer->plain || !peers_are_current(rdm) || !order_has_room(peer) ||
		     rdm->operations >= rdm->base.transmit.size))
		return NULL;
	return peer;
}

/* The same, if the call needs only one packet. */
static ALWAYS_INLINE struct peer *plain_peer(struct rdm *rdm, const struct call *call)
{
	const size_t length = call->count == 1 ? call->buffers->iov_len : SIZE_MAX;
	const enum limit limit = (call->flags & FI_INJECT ? LIMIT_INJECT_MSG : LIMIT_MSG) +
				 !!(call->flags & FI_TAGGED);

	return length <= rdm->fast_limit && length <= rdm->base.options.limits[limit] ?
		       ready_peer(rdm, call) :
		       NULL;
}

static ALWAYS_INLINE size_t header_size(const struct call *call)
{
	return sizeof(struct wire_eager) +
	       (!!(call->flags & FI_TAGGED) + !!(call->flags & FI_REMOTE_CQ_DATA)) *
		       sizeof(uint64_t) +
	       sizeof(uint32_t);
}

static ALWAYS_INLINE struct packet *packet_to_hold(struct rdm *rdm, size_t size)
{
	return likely(size <= SMALL_SIZE) ? packet_get(rdm, PACKET_SMALL, false) :
					    packet_get(rdm, PACKET_LARGE, false);
}

/* Puts a header in front of the payload that @packet has, and makes it the call's message. */
static ALWAYS_INLINE void make_eager(struct rdm *rdm, struct peer *peer, struct packet *packet,
				     const struct call *call)
{
	const bool tagged = call->flags & FI_TAGGED, has_data = call->flags & FI_REMOTE_CQ_DATA;
	uint8_t *const bytes = packet->bytes, *next = bytes + sizeof(struct wire_eager);
	const uint32_t message = order_take(peer);

	memcpy(bytes, &(uint32_t){ wire_eager_start(tagged, has_data) }, sizeof(uint32_t));
	((struct wire_eager *)bytes)->message = message;
	if (tagged)
		next = mempcpy(next, &call->tag, sizeof(call->tag));
	if (has_data)
		next = mempcpy(next, &call->data, sizeof(call->data));
	memcpy(next, &rdm->base.address.qkey, sizeof(uint32_t));
	packet->message = message;
	packet->context = call->context;
	packet->flags = FI_SEND | (call->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION));
	packet->length = call->buffers->iov_len;
	rdm->operations++;
	outbox_adopt(rdm, peer, packet, FOR_MESSAGE);
}

static ALWAYS_INLINE bool send_quickly(struct rdm *rdm, const struct call *call)
{
	struct peer *peer =
		call->count == 1 && call_region(call, 0) && call_region(call, 0)->accelerator ?
			NULL :
			plain_peer(rdm, call);
	struct packet *packet =
		peer ? packet_to_hold(rdm, header_size(call) + call->buffers->iov_len) : NULL;

	if (unlikely(!packet))
		return false;
	copy_short(packet->bytes + header_size(call), call->buffers->iov_base,
		   call->buffers->iov_len);
	packet_set_send(packet, header_size(call) + call->buffers->iov_len);
	make_eager(rdm, peer, packet, call);
	outbox_post(packet, call->flags & FI_MORE);
	return true;
}

/* A message of host memory that fits a WQE with its header. Its packet is for sending it again. */
static ALWAYS_INLINE bool send_post_fast(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	const size_t header = header_size(call);
	const size_t length = call->count == 1 ? call->buffers->iov_len : SIZE_MAX;
	struct packet *packet;
	struct peer *peer;
	uint8_t *bytes;

	if (length > INLINE_SIZE - header || length >= rdm->inline_below ||
	    length > endpoint->options.lowest_message_limit ||
	    (call_region(call, 0) && call_region(call, 0)->accelerator))
		return false;
	peer = ready_peer(rdm, call);
	packet = peer && outbox_is_clear(rdm, peer) ? packet_get_spare(rdm) : NULL;
	if (unlikely(!packet))
		return false;
	bytes = packet->bytes;
#pragma GCC unroll 3
	for (size_t at = 0; header + at < INLINE_SIZE; at += sizeof(uint64_t)) {
		const uint64_t word = inline_word(call->buffers->iov_base, length, at);

		memcpy(bytes + header + at, &word, sizeof(word));
	}
	packet->action = ACTION_SEND_INLINE;
	packet->sges[0].length = (uint32_t)(header + length);
	make_eager(rdm, peer, packet, call);
	outbox_post_now(rdm, peer, packet,
			&(struct send_wr){ .is_inline = true,
					   .is_padded = true,
					   .inline_data = bytes,
					   .inline_length = header + length },
			call);
	return true;
}

/* In place if the NIC reaches it, or else through gdrcopy's window if that is the cheapest copy. */
static bool send_from_device_quickly(struct rdm *rdm, const struct call *call)
{
	const struct region *region = call->count == 1 ? call_region(call, 0) : NULL;
	struct peer *peer = region && region->accelerator ? plain_peer(rdm, call) : NULL;
	const size_t header = header_size(call), length = peer ? call->buffers->iov_len : 0;
	const int p2p = rdm->base.options.p2p;
	struct packet *packet;
	bool in_place;

	if (!length || !region_holds(region, call->buffers->iov_base, length) ||
	    (p2p == FI_HMEM_P2P_REQUIRED && !region->nic.mr))
		return false;
	in_place = region->nic.mr && p2p != FI_HMEM_P2P_DISABLED && !(call->flags & FI_INJECT) &&
		   endpoint_nic(&rdm->base)->send_sges > 1;
	packet = packet_to_hold(rdm, header + (in_place ? 0 : length));
	if (!packet)
		return false;
	packet_set_send(packet, header + (in_place ? 0 : length));
	if (in_place) {
		packet->sges[packet->sge_count++] =
			sge_at(call->buffers->iov_base, length, region->nic.lkey);
	} else if (!region->accelerator->copy_by_cpu(region, call->buffers->iov_base,
						     packet->bytes + header, length, FROM_BUFFER,
						     false)) {
		packet_put(rdm, packet);
		return false;
	}
	make_eager(rdm, peer, packet, call);
	outbox_post(packet, call->flags & FI_MORE);
	return true;
}

static __attribute__((noinline)) ssize_t send_anything(struct rdm *rdm, struct call *call)
{
	struct transfer *transfer;
	int status;

	if (shm_send_quickly(rdm, call) ||
	    (!rdm->logs_choices && send_from_device_quickly(rdm, call)))
		return 0;
	call->flags |= FI_SEND;
	status = transfer_prepare(rdm, call, true, &transfer);
	if (!status)
		transfer_launch(transfer, select_protocol);
	return status;
}

static ALWAYS_INLINE ssize_t send_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t status = 0;

	endpoint_lock_to_post(endpoint);
	if (unlikely(!send_post_fast(endpoint, call) && !send_quickly(rdm_of(endpoint), call)))
		status = send_anything(rdm_of(endpoint), CALL_IN_MEMORY(call));
	lock_drop(&endpoint->lock);
	return status;
}

DEFINE_MESSAGE_OPS(rdm_message_ops, send_post, receive_post)
DEFINE_TAGGED_OPS(rdm_tagged_ops, send_post, receive_post)
