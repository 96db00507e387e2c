// SPDX-License-Identifier: BSD-2-Clause
/*
 * The handshake says what an endpoint can do. Each end sends one when it first hears of the other.
 * It may leave before P2P has been probed, so its RDMA bits are about the NIC alone.
 *
 * A probe is a write of nothing. It draws a handshake from any peer, and shows whether one is
 * alive.
 */
#include "rdm/proto/protocols.h"

struct __attribute__((packed)) greeting {
	struct wire_handshake header;
	uint64_t connection, part;
};

uint64_t handshake_features(const struct rdm *rdm)
{
	const struct options *options = &rdm->base.options;

	return FEATURE_RECEIPT | WANTS_CONNECTION | FEATURE_RUNT | FEATURE_READ_NACK |
	       FEATURE_PEER_ERROR | (options->rdma ? FEATURE_READ : 0) |
	       (options->rdma && endpoint_nic(&rdm->base)->can_write ? FEATURE_WRITE : 0) |
	       (options->unsolicited_write ? FEATURE_UNSOLICITED_WRITE : 0);
}

bool handshake_is_known(const struct peer *peer)
{
	return peer->has_answered || peer->rdm->base.options.homogeneous_peers;
}

uint64_t handshake_features_of(const struct peer *peer)
{
	return peer->has_answered || !handshake_is_known(peer) ? peer->features :
								 handshake_features(peer->rdm);
}

/* The first generation of the device cannot read from later ones, nor they from it. */
bool handshake_allows_reads(const struct peer *peer)
{
	const uint32_t own = endpoint_nic(&peer->rdm->base)->part;

	return handshake_features(peer->rdm) & handshake_features_of(peer) & FEATURE_READ &&
	       (!peer->part ||
		(peer->part == FIRST_GENERATION_PART) == (own == FIRST_GENERATION_PART));
}

uint64_t handshake_rdma_flags(const struct peer *peer)
{
	const uint64_t ours = handshake_features(peer->rdm), theirs = handshake_features_of(peer);
	uint64_t flags = handshake_allows_reads(peer) ? FI_READ : 0;

	if (ours & theirs & FEATURE_WRITE)
		flags |= FI_WRITE |
			 ((ours ^ theirs) & FEATURE_UNSOLICITED_WRITE ? 0 : FI_REMOTE_CQ_DATA);
	return flags;
}

bool handshake_try_greeting(struct peer *peer)
{
	const struct rdm *rdm = peer->rdm;
	const struct greeting greeting = { { TYPE_HANDSHAKE, WIRE_VERSION,
					     FLAG_CONNECTION | FLAG_PART, 4,
					     handshake_features(rdm) },
					   rdm->base.address.qkey,
					   endpoint_nic(&rdm->base)->part };

	return peer->retired || outbox_send_control(peer, &greeting, sizeof(greeting));
}

void handshake_send(struct peer *peer)
{
	peer->greeted = true;
	if (!handshake_try_greeting(peer))
		peer_add_duty(peer, DUTY_HANDSHAKE);
}

bool handshake_try_probe(struct peer *peer)
{
	struct parsed probe;

	request_begin(peer, TYPE_EAGER_WRITE, &probe);
	probe.flags |= FLAG_RMA;
	return peer->retired || request_send_alone(peer, &probe, FOR_CONTROL);
}

void handshake_ask(struct peer *peer)
{
	/* If it is gone, only a probe that fails will end the wait soon. */
	if ((!peer->asked || peer->gone) && !handshake_try_probe(peer))
		peer_add_duty(peer, DUTY_PROBE);
	peer->asked = true;
}

bool handshake_is_probe(const struct parsed *request)
{
	return request->type == TYPE_EAGER_WRITE && !request->target_count &&
	       !(request->flags & FLAG_CQ_DATA);
}

/* A peer that has shaken hands and still gives its address has lost ours, or has forgotten us. */
bool handshake_on_probe(struct peer *peer, const struct parsed *request)
{
	if (request->flags & FLAG_ADDRESS && !peer->packets)
		handshake_send(peer);
	return true;
}

/* Takes the next optional word if @flag says that it is there. */
static bool next_word(const struct parsed *packet, unsigned int flag, size_t *at,
		      uint32_t halves[2])
{
	if (!(packet->flags & flag) || packet->payload_size - *at < sizeof(uint64_t))
		return false;
	memcpy(halves, packet->payload + *at, sizeof(uint64_t));
	*at += sizeof(uint64_t);
	return true;
}

bool handshake_arrive(struct peer *peer, const struct parsed *packet)
{
	uint32_t word[2];
	size_t at = 0;

	peer->features = ((const struct wire_handshake *)packet->bytes)->features;
	next_word(packet, FLAG_HOST_ID, &at, word);
	if (next_word(packet, FLAG_PART, &at, word))
		peer->part = word[0];
	if (next_word(packet, FLAG_SECOND_QUEUE, &at, word) && peer->features & WANTS_NO_HEADER) {
		peer->bare =
			(struct destination){ (uint16_t)word[0], peer->destination.ah, word[1] };
		peer->is_bare = true;
	}
	peer->has_answered = true;
	peer->plain =
		(peer->features & (WANTS_CONNECTION | WANTS_CONSTANT_HEADER)) == WANTS_CONNECTION &&
		!peer->is_bare && !peer->neighbour;
	peer->rdma_flags = handshake_rdma_flags(peer);
	if (peer->troubled)
		outbox_peer_recovered(peer);
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (!(transfer->needs & NEEDS_HANDSHAKE))
			continue;
		transfer->needs = 0;
		if (transfer->aborted)
			transfer_run(transfer);
		else
			transfer_start(transfer);
	}
	return true;
}
