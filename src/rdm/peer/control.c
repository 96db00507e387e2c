// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/control.h"

/* The flags of a control packet. */
enum {
	CONTROL_HAS_MSG_ID = 1 << 0,
	CONTROL_MAY_HAVE_ARRIVED = 1 << 1,

	/*
	 * These are for a PEER_ERROR that stock's form can express, before and after it has that.
	 */
	CONTROL_FROM_SENDER = 1 << 2,
	CONTROL_FROM_RECEIVER = 1 << 3,
	CONTROL_IN_STOCK_FORM = 1 << 4,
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

/* Stock cannot take our form of PEER_ERROR, or a reply twice. */
static bool control_needs_efakit(const struct packet *packet)
{
	return (control_type_of(packet) == PKT_PEER_ERROR &&
		!(packet->flags & CONTROL_IN_STOCK_FORM)) ||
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

static void control_rewrite_for_stock(struct packet *packet)
{
	const struct wire_peer_error ours = *(const struct wire_peer_error *)packet->bytes;
	const bool from_receiver = packet->flags & CONTROL_FROM_RECEIVER;

	*(struct wire_stock_peer_error *)packet->bytes = (struct wire_stock_peer_error){
		.type = ours.type,
		.version = ours.version,
		.flags = ours.flags,
		.msg_id = packet->msg_id,
		.your_id = from_receiver ? ours.subject : 0,
		.has_your_id = from_receiver,
		.emitter = from_receiver ? EMITTER_RECEIVER : EMITTER_SENDER,
		.status = ours.status < STATUS_NOT_POSTED ? ours.status : STOCK_STATUS_PEER_ABORTED,
		.connid = ours.connid,
	};
	packet_set_send(packet, sizeof(struct wire_stock_peer_error));
	packet->flags = CONTROL_IN_STOCK_FORM;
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
	if (packet->flags & (CONTROL_FROM_SENDER | CONTROL_FROM_RECEIVER) &&
	    peer_takes_stock_errors(peer))
		control_rewrite_for_stock(packet);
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

static bool control_send_with_flags(struct peer *peer, const void *bytes, size_t size,
				    const uint32_t *msg_id, uint64_t flags)
{
	struct packet *packet = peer_get_packet(peer, PACKET_SMALL, FOR_CONTROL);

	if (!packet)
		return false;
	memcpy(packet->bytes, bytes, size);
	packet_set_send(packet, size);
	packet->flags = flags;
	packet->msg_id = msg_id ? *msg_id : 0;
	control_queue(peer, packet);
	return true;
}

bool control_send(struct peer *peer, const void *bytes, size_t size, const uint32_t *msg_id)
{
	return control_send_with_flags(peer, bytes, size, msg_id, msg_id ? CONTROL_HAS_MSG_ID : 0);
}

bool control_send_error(struct peer *peer, const struct peer_error *error)
{
	const struct wire_peer_error ours = {
		CONTROL_HEADER(PKT_PEER_ERROR, peer),
		.subject = error->subject,
		.subject_kind = error->subject_kind,
		.status = error->status,
	};
	const bool appends_msg_id = error->msg_id && error->subject_kind == SUBJECT_TRANSFER;

	return control_send_with_flags(
		peer, &ours, sizeof(ours), error->msg_id,
		(appends_msg_id ? CONTROL_HAS_MSG_ID : 0) |
			(error->emitter == EMITTER_SENDER ? CONTROL_FROM_SENDER : 0) |
			(error->emitter == EMITTER_RECEIVER ? CONTROL_FROM_RECEIVER : 0));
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
	       control_type_of(packet) == PKT_HANDSHAKE || control_type_of(packet) == PKT_PAUSE;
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
