/* SPDX-License-Identifier: BSD-2-Clause */
/* Control packets: those that carry no data, and whose completions nothing waits for. */
#ifndef RDM_PEER_CONTROL_H
#define RDM_PEER_CONTROL_H

#include "rdm/peer/rnr.h"

/* Starts any header but a request's. All such packets of ours carry the connid. */
#define CONTROL_HEADER(packet_type, peer)                                     \
	.type = (packet_type), .version = WIRE_VERSION, .flags = FLAG_CONNID, \
	.connid = peer_endpoint(peer)->address.qkey

/* Starts a request to @peer, with the optional header that identifies us to that peer. */
void control_init_request(const struct peer *peer, enum packet_type type,
			  struct parsed_packet *request);

/*
 * These queue one packet, or return false if none can be had. A reply to an efakit peer carries
 * *@msg_id, unless that is NULL, so that no later operation can take it for its own. A request with
 * no @owner is one whose fate does not matter.
 */
bool control_send(struct peer *peer, const void *bytes, size_t size, const uint32_t *msg_id);
bool control_send_request(struct peer *peer, const struct parsed_packet *request,
			  const struct packet_owner *owner);

/* A PEER_ERROR, in terms that suit both of its forms. */
struct peer_error {
	uint32_t subject_kind, subject;
	const uint32_t *msg_id;
	enum status status;
	/* EMITTER_NONE if stock's form cannot say it. Otherwise @msg_id is set. */
	enum emitter emitter;
};

/* Sends the form that the peer takes, once that is known. It may take neither. */
bool control_send_error(struct peer *peer, const struct peer_error *error);

/* Queues again the packets that were parked until the peer showed a sign of life. */
void control_resend_parked(struct peer *peer);
void control_drop_parked(struct peer *peer);

#endif
