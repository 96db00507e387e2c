// SPDX-License-Identifier: BSD-2-Clause
/*
 * A receiver holds back every message until those before it have arrived. So the id of a message
 * that failed is sent again on a filler: an atomic with no targets, which any peer accepts.
 */
#include "rdm/peer/order.h"

#include "rdm/peer/control.h"

#define WORD_BITS 64

static uint64_t *word_of(uint64_t *set, uint32_t msg_id)
{
	return &set[msg_id % MAX_GAPS / WORD_BITS];
}

static uint64_t bit_of(uint32_t msg_id)
{
	return 1ULL << msg_id % WORD_BITS;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is being declared
#define for_each_recent_id(msg_id, peer)                          \
	for (uint32_t msg_id = (peer)->next_tx_id - 2 * ID_BLOCK; \
	     (peer)->gaps && msg_id != (peer)->next_tx_id; msg_id++)
// NOLINTEND(bugprone-macro-parentheses)

static void gaps_remove(struct peer *peer, uint32_t msg_id)
{
	*word_of(peer->gaps->certain, msg_id) &= ~bit_of(msg_id);
	*word_of(peer->gaps->doubtful, msg_id) &= ~bit_of(msg_id);
	if (--peer->gaps->count)
		return;
	if (peer->peers->spare_gaps)
		free(peer->gaps);
	else
		peer->peers->spare_gaps = peer->gaps;
	peer->gaps = NULL;
}

static bool gaps_create(struct peer *peer)
{
	peer->gaps = calloc(1, sizeof(*peer->gaps));
	if (!peer->gaps) {
		peer->gaps = peer->peers->spare_gaps;
		peer->peers->spare_gaps = NULL;
	}
	return peer->gaps;
}

enum gap order_note_gap(struct peer *peer, uint32_t msg_id, bool may_have_arrived)
{
	const bool is_in_doubt = may_have_arrived && !peer_is_efakit(peer);
	const enum gap gap = is_in_doubt ? GAP_IN_DOUBT : GAP_WILL_BE_FILLED;

	if (peer_is_gone(peer) || (is_in_doubt && peer_is_stock(peer))) {
		order_note_delivered(peer, msg_id);
		return gap;
	}
	if (!peer->gaps && !gaps_create(peer)) {
		order_note_delivered(peer, msg_id);
		return GAP_STAYS;
	}
	ASSERT(peer->next_tx_id - msg_id - 1 < 2 * ID_BLOCK);
	*word_of(is_in_doubt ? peer->gaps->doubtful : peer->gaps->certain, msg_id) |=
		bit_of(msg_id);
	peer->gaps->count++;
	peer->needs_recovery = peer->has_lost_message = true;
	peer_watch(peer);
	/* If the peer cannot be reached, the filler waits until peer_recover(). */
	if (!status_is_peer_failure(peer->failure))
		peer_defer(peer, WORK_GAPS);
	return gap;
}

void order_settle_doubts(struct peer *peer)
{
	for_each_recent_id(msg_id, peer) {
		if (!(*word_of(peer->gaps->doubtful, msg_id) & bit_of(msg_id)))
			continue;
		if (peer_is_efakit(peer)) {
			*word_of(peer->gaps->certain, msg_id) |= bit_of(msg_id);
			peer_defer(peer, WORK_GAPS);
		} else {
			order_note_delivered(peer, msg_id);
			gaps_remove(peer, msg_id);
		}
	}
}

void order_init_filler(const struct peer *peer, enum packet_type type, struct parsed_packet *filler)
{
	control_init_request(peer, type, filler);
	filler->flags |= FLAG_ATOMIC;
	filler->datatype = FI_UINT8;
	filler->operation = FI_BOR;
}

bool order_fill_gaps(struct peer *peer, const struct packet_owner *owner)
{
	struct parsed_packet filler;

	order_init_filler(peer, PKT_WRITE_RTA, &filler);
	for_each_recent_id(msg_id, peer) {
		if (!(*word_of(peer->gaps->certain, msg_id) & bit_of(msg_id)))
			continue;
		filler.msg_id = msg_id;
		if (!peer_admits(peer, 1) || !control_send_request(peer, &filler, owner))
			return false;
		gaps_remove(peer, msg_id);
	}
	return true;
}

bool order_drop_gaps(struct peer *peer)
{
	for_each_recent_id(msg_id, peer) {
		if ((*word_of(peer->gaps->certain, msg_id) |
		     *word_of(peer->gaps->doubtful, msg_id)) &
		    bit_of(msg_id)) {
			order_note_delivered(peer, msg_id);
			gaps_remove(peer, msg_id);
		}
	}
	return !peer->undelivered[0] && !peer->undelivered[1];
}
