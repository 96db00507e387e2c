// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/control.h"

/* The flags of a control packet. */
enum {
	CONTROL_HAS_MSG_ID = 1 << 0,
	CONTROL_MAY_HAVE_ARRIVED = 1 << 1,
};

static void control_succeeded(struct packet *packet);
static void control_failed(struct packet *packet, enum status status);

static const struct packet_owner control_owner = {
	.succeeded = control_succeeded,
	.failed = control_failed,
	.is_internal = true,
};

static enum packet_type control_type_of(const struct packet *packet)
{
	return ((const struct wire_base *)packet->bytes)->type;
}

/* Whether the packet tells the peer that its operation has succeeded. */
static bool control_is_owed(const struct packet *packet)
{
	return control_type_of(packet) == PKT_EOR || control_type_of(packet) == PKT_RECEIPT;
}

/* Stock aborts on a PEER_ERROR, and cannot take a reply twice. */
static bool control_needs_efakit(const struct packet *packet)
{
	return control_type_of(packet) == PKT_PEER_ERROR ||
	       (control_is_owed(packet) && packet->flags & CONTROL_MAY_HAVE_ARRIVED);
}

static void control_park(struct peer *peer, struct packet *packet)
{
	packet_queue_append(&peer->parked, packet);
	peer_watch(peer);
	peer->needs_recovery = true;
}

static void control_append_msg_id(struct packet *packet)
{
	const uint32_t size = packet->sges[0].length;

	((struct wire_base *)packet->bytes)->flags |= FLAG_MSG_ID;
	memcpy(packet->bytes + size, &packet->msg_id, sizeof(packet->msg_id));
	packet_set_send(packet, size + sizeof(packet->msg_id));
	packet->flags &= ~CONTROL_HAS_MSG_ID;
}

/* A reply that can be sent only once is not spent on a peer that is known to be out of reach. */
static bool control_must_wait(const struct peer *peer, const struct packet *packet)
{
	return !peer_is_efakit(peer) &&
	       (control_needs_efakit(packet) ||
		(control_is_owed(packet) && status_is_peer_failure(peer->failure)));
}

static void control_queue(struct peer *peer, struct packet *packet)
{
	if (control_needs_efakit(packet) && peer_is_stock(peer)) {
		packet_put(peer_io(peer), packet);
	} else if (control_must_wait(peer, packet)) {
		control_park(peer, packet);
	} else {
		if (packet->flags & CONTROL_HAS_MSG_ID && peer_is_efakit(peer))
			control_append_msg_id(packet);
		peer->optional_packets += !control_is_owed(packet);
		peer_address_packet(peer, packet, &control_owner);
		peer_queue(packet);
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

bool control_send(struct peer *peer, const void *bytes, size_t size, const uint32_t *msg_id)
{
	struct packet *packet = peer_get_packet(peer, PACKET_SMALL, FOR_CONTROL);

	if (!packet)
		return false;
	memcpy(packet->bytes, bytes, size);
	packet_set_send(packet, size);
	packet->flags = msg_id ? CONTROL_HAS_MSG_ID : 0;
	packet->msg_id = msg_id ? *msg_id : 0;
	control_queue(peer, packet);
	return true;
}

bool control_send_request(struct peer *peer, const struct parsed_packet *request,
			  const struct packet_owner *owner)
{
	struct packet *packet = peer_get_packet(peer, PACKET_SMALL, FOR_CONTROL);

	if (!packet)
		return false;
	wire_write_header(request, packet->bytes);
	packet_set_send(packet, wire_header_size(request));
	packet->flags = 0;
	packet->msg_id = request->msg_id;
	peer->optional_packets += !owner;
	peer_address_packet(peer, packet, owner ? owner : &control_owner);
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

static void control_succeeded(struct packet *packet)
{
	packet->peer->optional_packets -= !control_is_owed(packet);
	packet_put(peer_io(packet->peer), packet);
}

/* Whether the peer would wait for ever without this packet. */
static bool control_must_arrive(const struct packet *packet)
{
	return control_is_owed(packet) || control_type_of(packet) == PKT_PEER_ERROR ||
	       control_type_of(packet) == PKT_HANDSHAKE;
}

static void control_failed(struct packet *packet, enum status status)
{
	struct peer *peer = packet->peer;

	peer->optional_packets -= !control_is_owed(packet);
	if (status_may_have_arrived(status))
		packet->flags |= CONTROL_MAY_HAVE_ARRIVED;
	if (control_must_arrive(packet) && !peer_is_gone(peer))
		control_park(peer, packet);
	else
		packet_put(peer_io(peer), packet);
}
