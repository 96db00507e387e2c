// SPDX-License-Identifier: BSD-2-Clause
/*
 * A receiver holds back every message until those before it have arrived. So the id of a message
 * that failed is sent again on a filler: an atomic with no targets, which any peer accepts.
 */
#include "rdm/peer/order.h"

#include "rdm/peer/control.h"

#define GAP_BITS (2 * ID_BLOCK)
#define WORD_BITS 64

void order_note_failed(struct peer *peer, uint32_t msg_id, enum status status)
{
	if (!peer->gaps && !peer_is_gone(peer))
		peer->gaps = calloc(GAP_BITS / WORD_BITS, sizeof(uint64_t));
	if (!peer->gaps || peer_is_gone(peer)) {
		if (!peer_is_gone(peer))
			tell_user(
				"a failed message could not be made up for, so its peer will receive no later ones");
		order_note_delivered(peer, msg_id);
		return;
	}
	ASSERT(peer->next_tx_id - msg_id - 1 < GAP_BITS);
	peer->gaps[msg_id % GAP_BITS / WORD_BITS] |= 1ULL << msg_id % WORD_BITS;
	peer->needs_recovery = true;
	peer_watch(peer);
	/* If the peer cannot be reached, the filler waits until peer_recover(). */
	if (!status_is_peer_failure(status))
		peer_defer(peer, WORK_GAPS);
}

static void filler_succeeded(struct packet *packet)
{
	order_note_delivered(packet->peer, packet->msg_id);
	packet_put(peer_io(packet->peer), packet);
}

static void filler_failed(struct packet *packet, enum status status)
{
	order_note_failed(packet->peer, packet->msg_id, status);
	packet_put(peer_io(packet->peer), packet);
}

static const struct packet_owner filler_owner = {
	.succeeded = filler_succeeded,
	.failed = filler_failed,
	.is_internal = true,
};

bool order_fill_gaps(struct peer *peer)
{
	struct parsed_packet filler;

	control_init_request(peer, PKT_WRITE_RTA, &filler);
	filler.flags |= FLAG_ATOMIC;
	filler.datatype = FI_UINT8;
	filler.operation = FI_BOR;
	for (uint32_t age = GAP_BITS; peer->gaps && age; age--) {
		const uint32_t msg_id = peer->next_tx_id - age;
		uint64_t *word = &peer->gaps[msg_id % GAP_BITS / WORD_BITS];
		const uint64_t bit = 1ULL << msg_id % WORD_BITS;

		if (!(*word & bit))
			continue;
		filler.msg_id = msg_id;
		if (peer_is_gone(peer))
			order_note_delivered(peer, msg_id);
		else if (!control_send_request(peer, &filler, &filler_owner))
			return false;
		*word &= ~bit;
	}
	free(peer->gaps);
	peer->gaps = NULL;
	return true;
}
