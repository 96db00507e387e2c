// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/handshake.h"

#include "mem/p2p.h"
#include "rdm/peer/control.h"
#include "rdm/peer/features.h"
#include "rdm/peer/show.h"

/* Until a region or a verdict shows otherwise, P2P is taken to work. */
static bool endpoint_has_p2p(const struct endpoint *endpoint)
{
	return !(endpoint->caps & FI_HMEM) || (endpoint->options.p2p != FI_HMEM_P2P_DISABLED &&
					       !endpoint->domain->has_unreachable_target &&
					       !p2p_is_ruled_out(endpoint_nic(endpoint)));
}

bool handshake_try_send(struct peer *peer)
{
	const struct endpoint *endpoint = peer_endpoint(peer);
	const struct __attribute__((packed)) {
		struct wire_handshake header;
		uint64_t connid, device_version, has_p2p;
	} handshake = {
		.header = { .type = PKT_HANDSHAKE,
			    .version = WIRE_VERSION,
			    .flags = FLAG_CONNID | FLAG_DEVICE_VERSION | FLAG_HMEM_P2P,
			    .words_plus_three = 4,
			    .features = endpoint_features(endpoint) },
		.connid = endpoint->address.qkey,
		.device_version = endpoint_nic(endpoint)->part,
		.has_p2p = endpoint_has_p2p(endpoint),
	};

	return peer_is_gone(peer) || control_send(peer, &handshake, sizeof(handshake), NULL);
}

void handshake_send(struct peer *peer)
{
	if (!handshake_try_send(peer))
		peer_defer(peer, WORK_HANDSHAKE);
}

void handshakes_withdraw_p2p(struct peers *peers)
{
	list_for_each(peer, &peers->all, struct peer, in_all)
		if (peer_is_stock(peer) && peer->knows_p2p_word)
			handshake_send(peer);
}

void handshake_on_first_packet(struct peer *peer)
{
	ASSERT(!handshake_was_sent(peer));
	peer->handshake =
		peer->handshake == HANDSHAKE_NONE ? HANDSHAKE_SENT : HANDSHAKE_SENT_AND_REQUESTED;
	peer_show(peer);
	handshake_send(peer);
}

bool handshake_try_probe(struct peer *peer)
{
	struct parsed_packet probe;

	control_init_request(peer, PKT_EAGER_RTW, &probe);
	probe.flags |= FLAG_RMA;
	return control_send_request(peer, &probe, NULL);
}

void handshake_request(struct peer *peer)
{
	if (peer->handshake == HANDSHAKE_NONE)
		peer->handshake = HANDSHAKE_REQUESTED;
	else if (peer->handshake == HANDSHAKE_SENT)
		peer->handshake = HANDSHAKE_SENT_AND_REQUESTED;
	else if (!peer_is_gone(peer))
		return;
	peer_show(peer);
	/* A peer that is gone is probed each time, as the probe's failure is what ends the wait. */
	if (!handshake_try_probe(peer))
		peer_defer(peer, WORK_PROBE);
}

bool handshake_is_probe(const struct parsed_packet *request)
{
	return request->type == PKT_EAGER_RTW && !request->target_count &&
	       !(request->flags & FLAG_CQ_DATA);
}

/* A peer that still gives its raw address has lost our handshake, or has forgotten us. */
void handshake_on_probe(struct peer *peer, const struct parsed_packet *request)
{
	if (request->flags & FLAG_RAW_ADDRESS && !peer->tx_packets)
		handshake_send(peer);
}

/* Reads the optional word at *@at, if @flag says that the handshake has it. */
static bool handshake_read_word(const struct parsed_packet *packet, unsigned int flag, size_t *at,
				uint32_t halves[2])
{
	if (!(packet->flags & flag) || packet->payload_size - *at < sizeof(uint64_t))
		return false;
	memcpy(halves, packet->payload + *at, sizeof(uint64_t));
	*at += sizeof(uint64_t);
	return true;
}

void handshake_on_handshake(struct peer *peer, const struct parsed_packet *packet)
{
	uint32_t word[2];
	size_t at = 0;

	ASSERT(handshake_was_sent(peer));
	peer->features = ((const struct wire_handshake *)packet->bytes)->features;
	handshake_read_word(packet, FLAG_HOST_ID, &at, word);
	if (handshake_read_word(packet, FLAG_DEVICE_VERSION, &at, word))
		peer->device_version = word[0];
	if (handshake_read_word(packet, FLAG_USER_RECV_QP, &at, word) &&
	    peer->features & WANTS_USER_RECV_QP) {
		peer->zero_copy_qp = (struct destination){ .qp = (uint16_t)word[0],
							   .ah = peer->destination.ah,
							   .qkey = word[1] };
		peer->wants_zero_copy = true;
	}
	peer->knows_p2p_word = handshake_read_word(packet, FLAG_HMEM_P2P, &at, word);
	/* Only the word's first byte is defined. An efakit peer's keys tell of each region. */
	peer->lacks_p2p = peer->knows_p2p_word && !(uint8_t)word[0] && !peer_is_efakit(peer);
	peer->handshake = HANDSHAKE_DONE;
	peer_update_fast_path(peer);
	peer->rdma_flags = peer_rdma_flags(peer);
}
