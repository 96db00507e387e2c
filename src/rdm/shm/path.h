/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Traffic within a node, which goes through shm. That carries no message ids, so each direction to
 * a peer chooses shm or the NIC at its first operation, and keeps to it. A receiver accepts both.
 */
#ifndef RDM_LOCAL_H
#define RDM_LOCAL_H

#include "rdm/xfer/transfer.h"

/* An address that shm knows. It outlives its peer, as shm may still hold messages from it. */
struct neighbour {
	struct address address;
	fi_addr_t in_shm;
	struct peer *peer; /* or NULL */
	bool has_chosen;
	enum shm_reach reach;
	struct list link;
};

/* Does nothing where shm cannot serve, as the NIC then does. */
void local_open(struct rdm *rdm);
void local_close(struct rdm *rdm);

/* Whether an address on this node is one that uses shm. If so, its peer is to be met at once. */
bool local_matters(struct rdm *rdm, const struct address *address);
void local_meet(struct peer *peer);

bool local_carries_slowly(struct peer *peer, uint64_t flags);

/* Whether shm carries the kind of operation that @flags name to @peer. */
static inline bool local_carries(struct peer *peer, uint64_t flags)
{
	return unlikely(peer->neighbour) && local_carries_slowly(peer, flags);
}

/* Whether a peer that shm carries to has closed its endpoint. */
bool local_peer_has_left(const struct peer *peer);

void local_poll_slowly(struct rdm *rdm);

static ALWAYS_INLINE void local_poll(struct rdm *rdm)
{
	if (unlikely(!--rdm->local.countdown))
		local_poll_slowly(rdm);
}

/* shm cannot wake a sleeper, so that must look for itself. Returns when. */
uint64_t local_deadline(struct rdm *rdm, uint64_t now);

/* Describes a buffer to shm. Returns how many pieces it has, or 0 if shm cannot reach them all. */
size_t local_describe(const struct vector *vector, struct iovec *buffers, void **descriptors);

/* local_receive.c */
extern const struct shm_owner local_owner;
extern const size_t local_arrival_size;

/* proto/shm.c. Returns false if the message needs a transfer. */
bool shm_send_quickly(struct rdm *rdm, const struct call *call);
void shm_on_done(void *context, int error);

#endif
