// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/control.h"

#include "rdm/peer/features.h"

static enum packet_type control_type_of(const struct packet *packet)
{
	return ((const struct wire_base *)packet->bytes)->type;
}

static void control_park(struct peer *peer, struct packet *packet)
{
	packet_queue_append(&peer->parked, packet);
	peer_watch(peer);
	peer->needs_recovery = true;
}

/* A PEER_ERROR may go only to a peer that knows that type, so it may wait for the handshake. */
static void control_queue(struct peer *peer, struct packet *packet)
{
	if (control_type_of(packet) != PKT_PEER_ERROR || peer_features(peer) & FEATURE_PEER_ERROR) {
		peer_address_packet(peer, packet, &control_packet_owner);
		peer_queue(packet);
	} else if (peer_features_are_known(peer)) {
		packet_put(peer_io(peer), packet);
	} else {
		control_park(peer, packet);
	}
}

void control_init_request(const struct peer *peer, enum packet_type type,
			  struct parsed_packet *request)
{
	parsed_packet_init(request, type);
	request->sender = peer_endpoint(peer)->address;
	request->connid = request->sender.qkey;
	/* Until its handshake arrives, the peer may not know our address. */
	if (peer->handshake != HANDSHAKE_DONE || peer->features & WANTS_CONSTANT_HEADER)
		request->flags = FLAG_RAW_ADDRESS;
	else if (peer->features & WANTS_CONNID)
		request->flags = FLAG_CONNID;
}

bool control_send(struct peer *peer, const void *bytes, size_t size)
{
	struct packet *packet = packet_get_control(peer_io(peer));

	if (!packet)
		return false;
	memcpy(packet->bytes, bytes, size);
	packet_set_send(packet, size);
	control_queue(peer, packet);
	return true;
}

bool control_send_request(struct peer *peer, const struct parsed_packet *request,
			  const struct packet_owner *owner)
{
	struct packet *packet = packet_get_control(peer_io(peer));

	if (!packet)
		return false;
	wire_write_header(request, packet->bytes);
	packet_set_send(packet, wire_header_size(request));
	packet->msg_id = request->msg_id;
	peer_address_packet(peer, packet, owner);
	peer_queue(packet);
	return true;
}

void control_resend_parked(struct peer *peer)
{
	packet_queue_drain(packet, &peer->parked)
		control_queue(peer, packet);
}

void control_drop_parked(struct peer *peer)
{
	packet_queue_drain(packet, &peer->parked)
		packet_put(peer_io(peer), packet);
}

/*
 * Whether the peer would wait for ever without this packet. A packet that failed may still have
 * arrived, though, and the stock provider cannot take a RECEIPT or an EOR twice.
 */
static bool control_must_arrive(const struct packet *packet)
{
	const enum packet_type type = control_type_of(packet);
	const struct peer *peer = packet->peer;

	if (type == PKT_RECEIPT || type == PKT_EOR)
		return peer->features & FEATURE_PEER_ERROR || peer->handshake != HANDSHAKE_DONE;
	return type == PKT_PEER_ERROR || type == PKT_HANDSHAKE;
}

static void control_succeeded(struct packet *packet)
{
	packet_put(peer_io(packet->peer), packet);
}

static void control_failed(struct packet *packet, enum status status)
{
	if (control_must_arrive(packet) && !peer_is_gone(packet->peer))
		control_park(packet->peer, packet);
	else
		packet_put(peer_io(packet->peer), packet);
}

const struct packet_owner control_packet_owner = {
	.succeeded = control_succeeded,
	.failed = control_failed,
	.is_internal = true,
};
