/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding peers. One is made when it is first sent to, or first heard from. */
#ifndef RDM_PEER_H
#define RDM_PEER_H

#include "rdm/endpoint.h"

void peers_init(struct peers *peers);
void peers_free(struct rdm *rdm);

void peers_catch_up(struct rdm *rdm);
void peers_hear_of_addresses(struct endpoint *endpoint, enum av_event news);

static inline bool peers_are_current(const struct rdm *rdm)
{
	return rdm->peers.av_changes ==
	       atomic_load_explicit(&rdm->base.av->changes, memory_order_relaxed);
}

int peer_at_slowly(struct rdm *rdm, fi_addr_t index, struct peer **peer);

/* The peer that has @index in the address vector, if that is known without a look at the vector. */
static ALWAYS_INLINE struct peer *peer_known_at(const struct rdm *rdm, fi_addr_t index)
{
	return likely(index < rdm->peers.index_room && peers_are_current(rdm)) ?
		       rdm->peers.by_index[index] :
		       NULL;
}

/* Finds the peer that has @index in the address vector. Returns 0 or a negative error. */
static ALWAYS_INLINE int peer_at(struct rdm *rdm, fi_addr_t index, struct peer **peer)
{
	*peer = peer_known_at(rdm, index);
	return likely(*peer) ? 0 : peer_at_slowly(rdm, index, peer);
}

struct peer *peer_from_slowly(struct rdm *rdm, uint32_t source, const uint32_t *qkey);

/* Finds a peer that is known already. Without @qkey, it is the latest to have had @source. */
static ALWAYS_INLINE struct peer *peer_from(struct rdm *rdm, uint32_t source, const uint32_t *qkey)
{
	struct peer *last = rdm->peers.last;
	uint32_t copy;

	if (likely(last && rdm->peers.last_source == source && qkey &&
		   *qkey == last->destination.qkey))
		return last;
	/* A copy, so that the caller's can stay in a register. */
	copy = qkey ? *qkey : 0;
	return peer_from_slowly(rdm, source, qkey ? &copy : NULL);
}

/*
 * Finds or makes the sender of a packet. Returns 0, -FI_ENOMEM, or another error if there is none.
 */
int peer_of_packet(struct rdm *rdm, uint32_t source, const struct parsed *packet,
		   struct peer **peer);

/* This endpoint as its own peer, or NULL. */
struct peer *peer_self(struct rdm *rdm);

/* Frees the peers that were removed and that nothing points to any more. */
void peers_sweep(struct rdm *rdm);

/* Whether a transfer waits for the peer, or the peer for a packet that has not got through. */
static inline bool peer_needs_watching(const struct peer *peer)
{
	return !list_is_empty(&peer->transfers) ||
	       ((peer->parked.first || peer->gaps) && !peer->gone);
}

/* Probes the peer in each second that it is silent, for as long as it needs watching. */
void peer_watch(struct peer *peer);

void peer_add_duty(struct peer *peer, enum duty duty);

#endif
