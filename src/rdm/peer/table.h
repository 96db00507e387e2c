/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding peers, by address-vector index or by the source of a packet. A peer is created when it is
 * first sent to or heard from. The table follows the address vector lazily: it compares a count of
 * changes, and syncs when that differs.
 *
 * A peer that is removed from the address vector becomes implicit. It keeps its message ids, as the
 * other end may not have removed us, and is freed only once it is known to be gone.
 */
#ifndef RDM_PEER_TABLE_H
#define RDM_PEER_TABLE_H

#include "rdm/peer/peer.h"

void peers_init(struct peers *peers, struct io *io, const struct peer_ops *ops);
void peers_free(struct peers *peers);

static ALWAYS_INLINE bool peers_are_in_sync(const struct peers *peers, const struct av *av)
{
	return peers->av_changes == atomic_load_explicit(&av->changes, memory_order_relaxed);
}

/* Applies the address vector's insertions and removals. Takes the address vector's lock. */
void peers_sync(struct peers *peers);

static ALWAYS_INLINE void peers_sync_if_needed(struct peers *peers, const struct av *av)
{
	if (unlikely(!peers_are_in_sync(peers, av)))
		peers_sync(peers);
}

/* Returns the peer at @index, or NULL if only the address vector can tell. Makes no call. */
static ALWAYS_INLINE struct peer *peers_peek(const struct peers *peers, const struct av *av,
					     fi_addr_t index)
{
	return likely(index < peers->by_av_index_size && peers_are_in_sync(peers, av)) ?
		       peers->by_av_index[index] :
		       NULL;
}

/* Gets or creates the peer at @index of the address vector. Returns 0 or a negative error. */
int peers_get_by_index(struct peers *peers, fi_addr_t index, struct peer **peer);

/* Finds an existing peer. Without @connid, that is the newest peer to have had @source. */
struct peer *peers_search(struct peers *peers, uint32_t source, const uint32_t *connid);

/* The same, with a short cut for a run of packets from one sender. */
static ALWAYS_INLINE struct peer *peers_find_sender(struct peers *peers, uint32_t source,
						    uint32_t connid)
{
	struct peer *last = peers->last_sender;

	if (likely(last && peers->last_source == source && connid == last->destination.qkey))
		return last;
	/* Passing a copy lets the caller keep its own in a register. */
	return peers_search(peers, source, &(uint32_t){ connid });
}

/*
 * Gets or creates the sender of @packet. Returns 0, -FI_ENOMEM if a later try may succeed, or
 * -FI_ENOENT if the sender cannot be identified.
 */
int peers_get_sender(struct peers *peers, uint32_t source, const struct parsed_packet *packet,
		     struct peer **peer);

/* Returns this endpoint as its own peer, with an AH, or NULL if that cannot be had. */
struct peer *peers_get_self(struct peers *peers);

/* Carries out peer_retire() for the peers that have become idle. */
void peers_reap(struct peers *peers);

#endif
