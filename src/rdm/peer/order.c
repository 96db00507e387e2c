// SPDX-License-Identifier: BSD-2-Clause
/*
 * A receiver holds every message until those before it have come. So when one fails undelivered,
 * its id is sent with something that does nothing: an atomic with no targets, which any peer
 * accepts.
 */
#include "rdm/proto/protocols.h"

#define WORD 64

void gap_open(struct peer *peer, uint32_t message, bool at_once)
{
	if (!peer->gaps && !peer->gone)
		peer->gaps = calloc(ID_WINDOW / WORD, sizeof(uint64_t));
	if (!peer->gaps || peer->gone) {
		if (!peer->gone)
			tell_user(
				"a failed message could not be made up for, so its peer will receive no later ones");
		order_note_delivered(peer, message);
		return;
	}
	peer->gaps[message % ID_WINDOW / WORD] |= 1ULL << message % WORD;
	/* Otherwise it waits until something gets through again. */
	peer->troubled = true;
	peer_watch(peer);
	if (at_once)
		peer_add_duty(peer, DUTY_GAPS);
}

bool gaps_fill(struct peer *peer)
{
	struct parsed filler;

	request_begin(peer, TYPE_ATOMIC, &filler);
	filler.flags |= FLAG_ATOMIC;
	filler.datatype = FI_UINT8;
	filler.operation = FI_BOR;
	for (uint32_t age = ID_WINDOW; peer->gaps && age; age--) {
		uint64_t *word;

		filler.message = peer->next_sent - age;
		word = &peer->gaps[filler.message % ID_WINDOW / WORD];
		if (!(*word >> filler.message % WORD & 1))
			continue;
		if (peer->gone)
			order_note_delivered(peer, filler.message);
		else if (!request_send_alone(peer, &filler, FOR_GAP))
			return false;
		*word &= ~(1ULL << filler.message % WORD);
	}
	free(peer->gaps);
	peer->gaps = NULL;
	return true;
}
