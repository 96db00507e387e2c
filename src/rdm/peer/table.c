// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/table.h"

#include "rdm/peer/liveness.h"
#include "rdm/peer/reorder.h"

void peers_init(struct peers *peers, struct io *io, const struct peer_ops *ops)
{
	peers->endpoint = io->endpoint;
	peers->io = io;
	peers->ops = ops;
	list_init(&peers->all);
	list_init(&peers->implicit);
	list_init(&peers->removed);
	list_init(&peers->pending);
	list_init(&peers->backing_off);
	list_init(&peers->watched);
}

static struct key source_key(uint32_t source)
{
	return (struct key){ .a = source };
}

struct peer *peers_search(struct peers *peers, uint32_t source, const uint32_t *connid)
{
	struct node *oldest = index_find(&peers->by_source, source_key(source));

	for (struct node *node = oldest; node;) {
		struct peer *peer;

		node = container_of(node->equals.previous, struct node, equals);
		peer = container_of(node, struct peer, by_source);
		if (!connid || *connid == peer->address.qkey) {
			peers->last_source = source;
			return peers->last_sender = peer;
		}
		if (node == oldest)
			break;
	}
	return NULL;
}

/* A new peer is implicit until it is bound to an entry of the address vector. */
static void peer_init(struct peer *peer, struct peers *peers, const struct address *address,
		      struct ah *ah)
{
	peer->peers = peers;
	peer->destination =
		(struct destination){ .qp = address->qp, .ah = ah->number, .qkey = address->qkey };
	peer->source = peer->av_index = FI_ADDR_NOTAVAIL;
	peer->address = *address;
	peer->ah = ah;
	peer->liveness = PEER_SILENT;
	peer->needs_recovery = true;
	packet_queue_init(&peer->backlog);
	packet_queue_init(&peer->parked);
	list_init(&peer->out_of_order);
	list_init(&peer->transfers);
	list_init(&peer->blocked_transfers);
	list_init(&peer->in_pending);
	list_init(&peer->in_backing_off);
	list_init(&peer->in_watched);
	list_append(&peers->all, &peer->in_all);
	list_append(&peers->implicit, &peer->in_implicit);
	index_add(&peers->by_source, &peer->by_source,
		  source_key(source_of(ah->number, address->qp)));
}

static int peers_get_or_create(struct peers *peers, const struct address *address,
			       struct peer **peer)
{
	struct pd *pd = io_pd(peers->io);
	struct ah *ah;
	const int error = ah_get(pd, address->gid, &ah);

	/* ENOMEM from the device means that its table of AHs is full. */
	if (error)
		return error == -FI_ENOMEM ? -FI_ENOSPC : error;
	*peer = peers_search(peers, source_of(ah->number, address->qp), &address->qkey);
	if (*peer) {
		ah_put(pd, ah);
		return 0;
	}
	*peer = calloc(1, sizeof(**peer));
	if (!*peer) {
		ah_put(pd, ah);
		return -FI_ENOMEM;
	}
	peer_init(*peer, peers, address, ah);
	return 0;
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
	list_remove(&peer->in_implicit);
	return 0;
}

static int peers_get_by_entry(struct peers *peers, const struct av_entry *entry, struct peer **peer)
{
	const int error = peers_get_or_create(peers, &entry->address, peer);

	return error ? error : peer_bind_to_entry(*peer, entry);
}

/* As in the stock provider, an address that is removed and inserted again starts at message 0. */
static void peer_remove(struct peer *peer)
{
	struct peers *peers = peer->peers;

	peers->by_av_index[peer->av_index] = NULL;
	index_remove(&peers->by_source, &peer->by_source);
	peers->last_sender = NULL;
	if (peers->self == peer)
		peers->self = NULL;
	peer->source = peer->av_index = FI_ADDR_NOTAVAIL;
	list_unlink(&peer->in_all);
	list_append(&peers->removed, &peer->in_all);
	peers->io->has_deferred_work = true;
	liveness_on_removal(peer);
	peers->ops->abort_transfers(peer, STATUS_ADDRESS_REMOVED);
	reorder_drop_all(peer);
	peers->ops->cancel_receives(peer);
}

/* shm must know a peer before the peer sends, or shm cannot say whom a message is from. */
static int peers_attach_shm(struct peers *peers)
{
	list_for_each(entry, &peers->endpoint->av->local, struct av_entry, in_local) {
		struct peer *peer;
		int error;

		if (entry->serial <= peers->av_changes ||
		    !peers->shm_ops->wants_peer(peers->shm_path, &entry->address))
			continue;
		error = peers_get_by_entry(peers, entry, &peer);
		if (error)
			return error;
		if (!peer->shm)
			peers->shm_ops->attach(peer);
	}
	return 0;
}

/* The caller holds the address vector's lock. After a failure the table stays out of sync. */
static void peers_sync_locked(struct peers *peers)
{
	const struct av *av = peers->endpoint->av;
	bool failed = false;

	if (peers->av_removals != av->removals) {
		list_for_each(peer, &peers->all, struct peer, in_all) {
			const struct av_entry *entry = av_entry_at(av, peer->av_index);

			if (peer->av_index != FI_ADDR_NOTAVAIL &&
			    (!entry || entry->serial != peer->av_serial))
				peer_remove(peer);
		}
		peers->av_removals = av->removals;
	}
	list_for_each(peer, &peers->implicit, struct peer, in_implicit) {
		const struct av_entry *entry = av_find(av, &peer->address);

		failed |= entry && peer_bind_to_entry(peer, entry);
	}
	failed |= peers->endpoint->enabled && peers_attach_shm(peers);
	if (!failed)
		peers->av_changes = atomic_load(&av->changes);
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
	if (entry)
		error = peers_get_by_entry(peers, entry, peer);
	else
		error = has_address ? peers_get_or_create(peers, &packet->sender, peer) :
				      -FI_ENOENT;
	pthread_mutex_unlock(&av->lock);
	return error;
}

struct peer *peers_get_self(struct peers *peers)
{
	if (!peers->self && peers_get_or_create(peers, &peers->endpoint->address, &peers->self))
		peers->self = NULL;
	return peers->self;
}

static void peer_free(struct peer *peer)
{
	ASSERT(!peer->references && !peer->runt_bytes && list_is_empty(&peer->transfers));
	reorder_drop_all(peer);
	list_unlink(&peer->in_all);
	list_remove(&peer->in_pending);
	list_remove(&peer->in_backing_off);
	list_remove(&peer->in_watched);
	if (peer->shm)
		peer->peers->shm_ops->detach(peer);
	ah_put(io_pd(peer_io(peer)), peer->ah);
	free(peer->gaps);
	free(peer);
}

void peers_reap(struct peers *peers)
{
	list_for_each(peer, &peers->removed, struct peer, in_all)
		if (!peer->references && !peer->tx_packets)
			peer_free(peer);
}

void peers_free(struct peers *peers)
{
	list_move_all(&peers->all, &peers->removed);
	list_for_each(peer, &peers->all, struct peer, in_all)
		peer_free(peer);
	index_clear(&peers->by_source);
	index_clear(&peers->out_of_order);
	free(peers->by_av_index);
}
