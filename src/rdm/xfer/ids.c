// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/ids.h"

#include "base/params.h"
#include "rdm/peer/resync.h"

#define ID_MASK (RESYNC_ID - 1)

struct tombstone {
	struct node by_id;
	struct list in_peer;
};

enum holder {
	HELD_BY_TRANSFER,
	HELD_BY_TOMBSTONE,
};

static struct key id_key(const struct peer *peer, uint32_t id, enum holder holder)
{
	return (struct key){ .a = id, .b = holder, .c = (uintptr_t)peer };
}

static bool id_is_taken(const struct index *ids, const struct peer *peer, uint32_t id)
{
	return index_find(ids, id_key(peer, id, HELD_BY_TRANSFER)) ||
	       (!list_is_empty(&peer->tombstones) &&
		index_find(ids, id_key(peer, id, HELD_BY_TOMBSTONE)));
}

uint32_t transfer_take_id(struct transfer *transfer)
{
	struct index *ids = &transfer->transfers->by_id;
	struct peer *peer = transfer->peer;
	/*
	 * Shrunk, the ids of messages come round at once, and only the message id tells two uses
	 * apart. So an RMA, which has none, is exempt, and each direction has its own range.
	 */
	const uint32_t first = transfer->role == ROLE_INITIATOR ? 0 : ID_MASK / 4;
	const bool is_shrunk = SHRINK_LEVEL && !(transfer->flags & FI_RMA);
	uint32_t id = is_shrunk ? first : peer->next_transfer_id + UNLESS_SHRUNK(0, ID_MASK / 2);

	if (transfer->has_id)
		return transfer->id;
	while (id_is_taken(ids, peer, id & ID_MASK))
		id++;
	peer->next_transfer_id = UNLESS_SHRUNK(id, peer->next_transfer_id) + 1;
	transfer->id = id & ID_MASK;
	transfer->has_id = true;
	index_add(ids, &transfer->by_id, id_key(peer, transfer->id, HELD_BY_TRANSFER));
	return transfer->id;
}

/* Without memory for a tombstone, the id is still safe for the next 2^31 transfers. */
void transfer_release_id(struct transfer *transfer)
{
	struct index *ids = &transfer->transfers->by_id;
	struct peer *peer = transfer->peer;
	struct tombstone *tombstone;

	if (!transfer->has_id)
		return;
	index_remove(ids, &transfer->by_id);
	tombstone = transfer->is_aborted && !peer_is_gone(peer) ? malloc(sizeof(*tombstone)) : NULL;
	if (!tombstone)
		return;
	index_add(ids, &tombstone->by_id, id_key(peer, transfer->id, HELD_BY_TOMBSTONE));
	list_append(&peer->tombstones, &tombstone->in_peer);
}

struct transfer *transfers_find(const struct transfers *transfers, const struct peer *peer,
				uint32_t id, unsigned int needs)
{
	struct transfer *transfer = index_get(&transfers->by_id, id_key(peer, id, HELD_BY_TRANSFER),
					      struct transfer, by_id);

	return transfer && transfer->needs & needs ? transfer : NULL;
}

void transfers_free_tombstones(struct transfers *transfers, struct peer *peer)
{
	list_for_each(tombstone, &peer->tombstones, struct tombstone, in_peer) {
		index_remove(&transfers->by_id, &tombstone->by_id);
		free(tombstone);
	}
	list_init(&peer->tombstones);
}
