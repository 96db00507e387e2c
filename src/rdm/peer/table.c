// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/table.h"

#include "rdm/peer/ah.h"
#include "rdm/peer/control.h"
#include "rdm/peer/liveness.h"
#include "rdm/peer/order.h"
#include "rdm/peer/pushback.h"
#include "rdm/peer/reorder.h"
#include "rdm/peer/resync.h"
#include "rdm/peer/show.h"

/* With more implicit peers than this, new peers look for those that have gone. */
#define MANY_IMPLICIT_PEERS 128

/* One poll looks at no more of the retiring peers than this. */
#define REAP_BATCH 16

void peers_init(struct peers *peers, struct io *io, const struct peer_ops *ops)
{
	peers->endpoint = io->endpoint;
	peers->io = io;
	peers->ops = ops;
	peers->spare_gaps = calloc(1, sizeof(*peers->spare_gaps));
	list_init(&peers->all);
	list_init(&peers->implicit);
	list_init(&peers->evictable);
	list_init(&peers->retiring);
	list_init(&peers->pending);
	list_init(&peers->backing_off);
	list_init(&peers->watched);
	pushback_init(&peers->pushback);
}

static struct key qp_key(const struct address *address)
{
	struct key key = address_key(address);

	key.c = address->qp;
	return key;
}

static struct key connid_key(uint16_t qp, uint32_t connid)
{
	return (struct key){ .a = qp, .b = connid };
}

struct peer *peers_search(struct peers *peers, uint32_t source, const uint32_t *connid)
{
	index_for_each(peer, &peers->by_source, source_key(source), struct peer, by_source) {
		if (!connid || *connid == peer->address.qkey) {
			peers->last_source = source;
			return peers->last_sender = peer;
		}
	}
	return NULL;
}

static struct peer *peers_find(const struct peers *peers, const struct address *address)
{
	index_for_each(peer, &peers->by_qp, qp_key(address), struct peer, by_qp)
		if (peer->address.qkey == address->qkey)
			return peer;
	return NULL;
}

/* Two nodes may by chance have the same connid. A peer with an AH is usually found by that. */
static struct peer *peers_find_by_connid(const struct peers *peers, uint16_t qp, uint32_t connid)
{
	const struct key key = connid_key(qp, connid);

	index_for_each(peer, &peers->by_connid, key, struct peer, by_connid)
		if (!peer->ah)
			return peer;
	return index_get(&peers->by_connid, key, struct peer, by_connid);
}

/* Of two peers with one QP number, one is gone. Which one is shown only by the NIC's answer. */
static void peers_probe_predecessors(const struct peers *peers, const struct address *address)
{
	index_for_each(peer, &peers->by_qp, qp_key(address), struct peer, by_qp)
		if (peer_is_implicit(peer) && !peer_is_gone(peer) && !peer->tx_packets)
			peer_defer(peer, WORK_PROBE);
}

/*
 * An implicit peer keeps its message ids until the NIC says that it is gone. Each new peer has two
 * of them probed in turn, so that those which have gone are freed faster than others come.
 */
static void peers_probe_oldest(struct peers *peers)
{
	for (int i = 0; i < 2 && peers->implicit_count > MANY_IMPLICIT_PEERS; i++) {
		struct peer *peer = list_first(&peers->implicit, struct peer, in_implicit);

		list_unlink(&peer->in_implicit);
		list_append(&peers->implicit, &peer->in_implicit);
		if (!peer_is_idle(peer) || peer_is_gone(peer) || peer->failure ||
		    peer == peers->self)
			continue;
		peer_defer(peer, WORK_PROBE);
		if (!peer->ah)
			peer_retire(peer);
	}
}

/* A new peer is implicit until it is bound to an entry of the address vector. */
static void peer_init(struct peer *peer, struct peers *peers, const struct address *address)
{
	peer->peers = peers;
	peer->destination =
		(struct destination){ .qp = address->qp, .ah = UNKNOWN_AH, .qkey = address->qkey };
	peer->source = peer->av_index = FI_ADDR_NOTAVAIL;
	peer->address = *address;
	peer->liveness = PEER_SILENT;
	peer->needs_recovery = true;
	peer->next_tx_id = peer->next_rx_id = peer->resync.harmless_id = FIRST_MSG_ID;
	packet_queue_init(&peer->backlog);
	packet_queue_init(&peer->parked);
	list_init(&peer->out_of_order);
	list_init(&peer->transfers);
	list_init(&peer->blocked_transfers);
	list_init(&peer->tombstones);
	list_init(&peer->in_pending);
	list_init(&peer->in_backing_off);
	list_init(&peer->in_watched);
	list_init(&peer->in_evictable);
	list_init(&peer->in_retiring);
	list_append(&peers->all, &peer->in_all);
	list_append(&peers->implicit, &peer->in_implicit);
	peers->implicit_count++;
	index_add(&peers->by_qp, &peer->by_qp, qp_key(address));
	index_add(&peers->by_connid, &peer->by_connid, connid_key(address->qp, address->qkey));
	peer_show_new(peer);
}

static struct peer *peers_get_or_create(struct peers *peers, const struct address *address)
{
	struct peer *peer = peers_find(peers, address);

	if (peer)
		return peer;
	peer = calloc(1, sizeof(*peer));
	if (peer) {
		peers_probe_predecessors(peers, address);
		peers_probe_oldest(peers);
		peer_init(peer, peers, address);
	}
	return peer;
}

static int peer_bind_to_entry(struct peer *peer, const struct av_entry *entry)
{
	struct peers *peers = peer->peers;
	const size_t old_size = peers->by_av_index_size;

	if (entry->index >= old_size) {
		const size_t size = larger(2 * old_size, entry->index + 16);
		struct peer **grown = realloc(peers->by_av_index, size * sizeof(struct peer *));

		if (!grown)
			return -FI_ENOMEM;
		memset(grown + old_size, 0, (size - old_size) * sizeof(struct peer *));
		peers->by_av_index = grown;
		peers->by_av_index_size = size;
	}
	peers->by_av_index[entry->index] = peer;
	peer->av_index = entry->index;
	peer->av_serial = entry->serial;
	peer->source = entry->source;
	peer_show(peer);
	list_remove(&peer->in_implicit);
	peers->implicit_count--;
	list_remove(&peer->in_retiring);
	/* The entry holds the AH, so this cannot fail. */
	peer_take_ah(peer);
	peer_update_evictable(peer);
	if (peer_needs_watching(peer))
		peer_watch(peer);
	return 0;
}

static int peers_get_by_entry(struct peers *peers, const struct av_entry *entry, struct peer **peer)
{
	*peer = peers_get_or_create(peers, &entry->address);
	if (!*peer)
		return -FI_ENOMEM;
	return peer_is_implicit(*peer) ? peer_bind_to_entry(*peer, entry) : 0;
}

/* The address vector's lock is held, so nothing here may have to get an AH. The peer has one. */
static void peer_unbind(struct peer *peer)
{
	struct peers *peers = peer->peers;

	peers->by_av_index[peer->av_index] = NULL;
	peer->source = peer->av_index = FI_ADDR_NOTAVAIL;
	list_append(&peers->implicit, &peer->in_implicit);
	peers->implicit_count++;
	peer_update_evictable(peer);
	resync_doubt_memory(peer);
	peers->ops->abort_transfers(peer, STATUS_ADDRESS_REMOVED);
	liveness_sift_backlog(peer);
	peers->ops->cancel_receives(peer);
	peer_show(peer);
	peer_retire(peer);
}

/* shm must know a peer before the peer sends, or shm cannot say whom a message is from. */
static int peers_attach_shm(struct peers *peers)
{
	const struct list *local = &peers->endpoint->av->local, *link = local;

	/* The entries that are new since the last sync are at the end of the list. */
	while (link->previous != local &&
	       container_of(link->previous, struct av_entry, in_local)->serial > peers->av_changes)
		link = link->previous;
	for (; link != local; link = link->next) {
		const struct av_entry *entry = container_of(link, struct av_entry, in_local);
		struct peer *peer;
		int error;

		if (!peers->shm_ops->wants_peer(peers->shm_path, &entry->address))
			continue;
		error = peers_get_by_entry(peers, entry, &peer);
		if (error)
			return error;
		if (!peer->shm)
			peers->shm_ops->attach(peer);
	}
	return 0;
}

static bool changes_are_recent(const struct peers *peers, const struct av *av)
{
	return peers->av_changes >= av->recent_since &&
	       atomic_load(&av->changes) - peers->av_changes <= av->recent_size;
}

/* The indexes that may have changed since the last sync: the latest ones, or else all. */
static uint64_t changed_count(const struct peers *peers, const struct av *av)
{
	return changes_are_recent(peers, av) ? atomic_load(&av->changes) - peers->av_changes :
					       table_count(&av->entries);
}

static fi_addr_t changed_index(const struct peers *peers, const struct av *av, uint64_t position)
{
	return changes_are_recent(peers, av) ?
		       av->recent[(peers->av_changes + position) % av->recent_size] :
		       position;
}

/* The caller holds the address vector's lock. After a failure the table stays out of sync. */
static void peers_sync_locked(struct peers *peers)
{
	const struct av *av = peers->endpoint->av;
	const uint64_t count = changed_count(peers, av);
	bool failed = false;

	/* Removals come first, as an address may have moved to another index. */
	for (uint64_t i = 0; i < count; i++) {
		const fi_addr_t index = changed_index(peers, av, i);
		const struct av_entry *entry = av_entry_at(av, index);
		struct peer *peer =
			index < peers->by_av_index_size ? peers->by_av_index[index] : NULL;

		if (peer && (!entry || entry->serial != peer->av_serial))
			peer_unbind(peer);
		else if (peer)
			peer->source = entry->source;
	}
	for (uint64_t i = 0; i < count && !list_is_empty(&peers->implicit); i++) {
		const struct av_entry *entry = av_entry_at(av, changed_index(peers, av, i));
		struct peer *peer = entry ? peers_find(peers, &entry->address) : NULL;

		failed |= peer && peer_is_implicit(peer) && peer_bind_to_entry(peer, entry);
	}
	failed |= peers->endpoint->enabled && peers_attach_shm(peers);
	if (!failed)
		peers->av_changes = atomic_load(&av->changes);
	if (atomic_exchange(&peers->endpoint->owes_handshakes, false)) {
		list_for_each(peer, &peers->all, struct peer, in_all)
			if (peer_is_stock(peer) && peer->knows_p2p_word)
				peer_defer(peer, WORK_HANDSHAKE);
	}
}

void peers_sync(struct peers *peers)
{
	pthread_mutex_lock(&peers->endpoint->av->lock);
	peers_sync_locked(peers);
	pthread_mutex_unlock(&peers->endpoint->av->lock);
}

int peers_get_by_index(struct peers *peers, fi_addr_t index, struct peer **peer)
{
	struct av *av = peers->endpoint->av;
	const struct av_entry *entry;
	int error;

	if (!av)
		return log_error(FI_EOPBADSTATE, "the endpoint has no address vector");
	*peer = peers_peek(peers, av, index);
	if (likely(*peer))
		return 0;
	pthread_mutex_lock(&av->lock);
	if (!peers_are_in_sync(peers, av))
		peers_sync_locked(peers);
	entry = av_entry_at(av, index);
	error = entry ? peers_get_by_entry(peers, entry, peer) :
			log_error(FI_EINVAL, "address %lu is not in the address vector",
				  (unsigned long)index);
	pthread_mutex_unlock(&av->lock);
	return error;
}

int peers_get_sender(struct peers *peers, uint32_t source, const struct parsed_packet *packet,
		     struct peer **peer)
{
	const bool has_address = packet->family && packet->flags & FLAG_RAW_ADDRESS;
	const uint32_t *connid =
		has_address || packet->flags & FLAG_CONNID ? &packet->connid : NULL;
	struct av *av = peers->endpoint->av;
	const struct av_entry *entry;
	int error;

	*peer = connid ? peers_find_sender(peers, source, *connid) :
			 peers_search(peers, source, NULL);
	if (*peer)
		return 0;
	pthread_mutex_lock(&av->lock);
	if (!peers_are_in_sync(peers, av))
		peers_sync_locked(peers);
	entry = has_address ? av_find(av, &packet->sender) : av_find_source(av, source, connid);
	error = entry ? peers_get_by_entry(peers, entry, peer) : 0;
	pthread_mutex_unlock(&av->lock);
	if (entry)
		return error;
	if (has_address)
		*peer = peers_get_or_create(peers, &packet->sender);
	else if (connid)
		*peer = peers_find_by_connid(peers, (uint16_t)(source >> 16), *connid);
	if (!*peer)
		return has_address ? -FI_ENOMEM : -FI_ENOENT;
	/* The NIC has an AH for the sender, and sharing that puts the peer on the fast path. */
	if ((uint16_t)source != UNKNOWN_AH && list_is_empty(&(*peer)->in_retiring) &&
	    ah_number_of(io_pd(peers->io), (*peer)->address.gid) != UNKNOWN_AH)
		peer_take_ah(*peer);
	return 0;
}

struct peer *peers_get_self(struct peers *peers)
{
	if (!peers->self)
		peers->self = peers_get_or_create(peers, &peers->endpoint->address);
	return peers->self && peer_take_ah(peers->self) ? peers->self : NULL;
}

static void peer_free(struct peer *peer)
{
	struct peers *peers = peer->peers;

	ASSERT(!peer->references && !peer->runt_bytes && list_is_empty(&peer->transfers));
	reorder_drop_all(peer);
	control_drop_parked(peer);
	peers->ops->free_tombstones(peer);
	peer_drop_ah(peer);
	index_remove(&peers->by_qp, &peer->by_qp);
	index_remove(&peers->by_connid, &peer->by_connid);
	peers->implicit_count -= peer_is_implicit(peer);
	list_unlink(&peer->in_all);
	list_unlink(&peer->in_implicit);
	list_unlink(&peer->in_retiring);
	list_unlink(&peer->in_pending);
	list_unlink(&peer->in_backing_off);
	list_unlink(&peer->in_watched);
	if (peer->shm)
		peers->shm_ops->detach(peer);
	if (peers->self == peer)
		peers->self = NULL;
	peer_hide(peer);
	free(peer->gaps);
	free(peer);
}

/* Whether neither end can hold an id of the other's. */
static bool peer_can_be_forgotten(const struct peer *peer)
{
	return peer->liveness == PEER_DRAINED ||
	       (peer->handshake == HANDSHAKE_NONE && peer->next_tx_id == FIRST_MSG_ID &&
		!peer->next_transfer_id);
}

static void peer_reap(struct peer *peer)
{
	if (!peer_is_idle(peer) ||
	    (peer->resync.state == RESYNC_ASKING && peer_needs_watching(peer)))
		return;
	peer_drop_ah(peer);
	if (!peer_can_be_forgotten(peer))
		list_remove(&peer->in_retiring);
	else if (!peer->references)
		peer_free(peer);
}

/* A peer that is gone stays on the list for as long as an unexpected message of its is kept. */
void peers_reap(struct peers *peers)
{
	int looked_at = 0;

	list_for_each(peer, &peers->retiring, struct peer, in_retiring) {
		if (looked_at == REAP_BATCH) {
			list_rotate_to(&peers->retiring, &peer->in_retiring);
			return;
		}
		looked_at++;
		peer_reap(peer);
	}
}

void peers_free(struct peers *peers)
{
	list_for_each(peer, &peers->all, struct peer, in_all)
		peer_free(peer);
	index_clear(&peers->by_source);
	index_clear(&peers->by_qp);
	index_clear(&peers->by_connid);
	index_clear(&peers->out_of_order);
	free(peers->by_av_index);
	free(peers->spare_gaps);
}
