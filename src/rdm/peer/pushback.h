/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The limit on the memory that unexpected messages and out-of-order packets hold. Beyond it, each
 * efakit peer that holds more than its share is sent a PAUSE, and its new messages get -FI_EAGAIN.
 * What it has already sent is taken as usual, so no other peer notices.
 *
 * Any other sender knows only RNR. At twice the limit its packets are left in their receive
 * buffers, except while a transfer awaits data, for which they would leave no buffer.
 */
#ifndef RDM_PEER_PUSHBACK_H
#define RDM_PEER_PUSHBACK_H

#include "rdm/peer/peer.h"

#define PUSHBACK_CHECK_INTERVAL (100 * MILLISECOND)

void pushback_init(struct pushback *pushback);

/* Forgets the paused peers, so that freeing their messages at a close sends nothing. */
void pushback_stop(struct pushback *pushback);

void pushback_charge(struct peer *peer, enum holding kind, size_t bytes);
void pushback_credit(struct peer *peer, enum holding kind, size_t bytes);

/* Lowers the limit to what is held, as there was no memory to keep a packet from @peer. */
void pushback_note_no_memory(struct peer *peer);

/* Gets memory for something of @peer's that must be kept, or returns NULL. */
void *pushback_get(struct peer *peer, enum holding kind, size_t size);
void pushback_put(struct peer *peer, enum holding kind, void *object);

/* Whether nothing more from @peer should be kept for now. */
bool pushback_refuses(const struct peer *peer);

static inline bool pushback_is_overrun(const struct pushback *pushback)
{
	return pushback->is_active && pushback->held / 2 >= pushback->limit;
}

/*
 * Raises a limit that may be all that keeps out a message which the application awaits. It must be
 * called at least once in PUSHBACK_CHECK_INTERVAL while the pushback is active.
 */
void pushback_check(struct peers *peers, uint64_t now, bool has_posted_receives);

/* Tells the peer whether it is paused. Returns false if no packet can be had. */
bool pushback_try_tell(struct peer *peer);

void pushback_on_pause(struct peer *peer, const struct parsed_packet *packet);

/* Whether a new message to @peer must wait. One to a peer that is out of reach fails instead. */
static inline bool pushback_blocks_sends(const struct peer *peer)
{
	return unlikely(peer->pushback.has_paused_us) && !peer->failure && !peer_is_gone(peer);
}

#endif
