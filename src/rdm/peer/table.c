// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/table.h"

#include "rdm/dispatch.h"
#include "rdm/shm/path.h"
#include "rdm/io/txq.h"
#include "rdm/match/receive.h"
#include "rdm/xfer/transfer.h"

void peers_init(struct peers *peers)
{
	list_init(&peers->all);
	list_init(&peers->strangers);
	list_init(&peers->retired);
}

static struct key key_of(uint32_t source)
{
	return (struct key){ .a = source };
}

struct peer *peer_from_slowly(struct rdm *rdm, uint32_t source, const uint32_t *qkey)
{
	struct node *oldest = index_find(&rdm->peers.by_source, key_of(source));

	for (struct node *node = oldest; node;) {
		struct peer *peer;

		node = container_of(node->equals.previous, struct node, equals);
		peer = container_of(node, struct peer, by_source);
		if (!qkey || *qkey == peer->address.qkey) {
			rdm->peers.last_source = source;
			return rdm->peers.last = peer;
		}
		if (node == oldest)
			break;
	}
	return NULL;
}

/* Finds or makes a peer. A new one is a stranger. */
static int meet(struct rdm *rdm, const struct address *address, struct peer **found)
{
	struct ah *ah;
	struct peer *peer;
	const int status = ah_get(rdm_pd(rdm), address->gid, &ah);

	if (status)
		return status == -FI_ENOMEM ? -FI_ENOSPC : status;
	*found = peer_from_slowly(rdm, source_of(ah->number, address->qp), &address->qkey);
	peer = *found ? NULL : calloc(1, sizeof(*peer));
	if (!peer) {
		ah_put(rdm_pd(rdm), ah);
		return *found ? 0 : -FI_ENOMEM;
	}
	peer->rdm = rdm;
	peer->destination = (struct destination){ address->qp, ah->number, address->qkey };
	peer->source = peer->index = FI_ADDR_NOTAVAIL;
	peer->address = *address;
	peer->ah = ah;
	packets_init(&peer->backlog);
	packets_init(&peer->parked);
	list_init(&peer->early_packets);
	list_init(&peer->transfers);
	list_init(&peer->blocked);
	list_init(&peer->in_owed);
	list_init(&peer->in_backing_off);
	list_init(&peer->in_watched);
	list_append(&rdm->peers.all, &peer->in_all);
	list_append(&rdm->peers.strangers, &peer->in_strangers);
	index_add(&rdm->peers.by_source, &peer->by_source,
		  key_of(source_of(ah->number, address->qp)));
	*found = peer;
	return 0;
}

static int bind_to_entry(struct peers *peers, struct peer *peer, const struct av_entry *entry)
{
	if (entry->index >= peers->index_room) {
		const size_t room = larger(2 * peers->index_room, entry->index + 16);
		struct peer **grown = realloc(peers->by_index, room * sizeof(struct peer *));

		if (!grown)
			return -FI_ENOMEM;
		memset(grown + peers->index_room, 0,
		       (room - peers->index_room) * sizeof(struct peer *));
		peers->by_index = grown;
		peers->index_room = room;
	}
	peers->by_index[entry->index] = peer;
	peer->index = entry->index;
	peer->source = entry->source;
	peer->serial = entry->serial;
	list_remove(&peer->in_strangers);
	return 0;
}

/*
 * As in the stock provider, removal ends the conversation: if it is inserted again, ids start at 0.
 */
static void retire(struct rdm *rdm, struct peer *peer)
{
	rdm->peers.by_index[peer->index] = NULL;
	index_remove(&rdm->peers.by_source, &peer->by_source);
	rdm->peers.last = NULL;
	if (rdm->peers.self == peer)
		rdm->peers.self = NULL;
	peer->retired = peer->gone = true;
	peer->source = peer->index = FI_ADDR_NOTAVAIL;
	list_unlink(&peer->in_all);
	list_append(&rdm->peers.retired, &peer->in_all);
	rdm->has_chores = true;
	outbox_abandon(peer);
	transfers_abort(peer, STATUS_ADDRESS_REMOVED);
	arrivals_forget_early(peer);
	receives_cancel_from(rdm, peer);
}

static int meet_entry(struct rdm *rdm, const struct av_entry *entry, struct peer **peer)
{
	const int status = meet(rdm, &entry->address, peer);

	return status ? status : bind_to_entry(&rdm->peers, *peer, entry);
}

/* shm must know a neighbour before that sends, or it cannot say whom a message is from. */
static int meet_neighbours(struct rdm *rdm)
{
	int status = 0;

	list_for_each(entry, &rdm->base.av->local, struct av_entry, in_local) {
		struct peer *peer;

		if (entry->serial <= rdm->peers.av_changes || !local_matters(rdm, &entry->address))
			continue;
		status = meet_entry(rdm, entry, &peer);
		if (status)
			break;
		if (!peer->neighbour)
			local_meet(peer);
	}
	return status;
}

/* Under the address vector's lock. */
static void catch_up(struct rdm *rdm)
{
	const struct av *av = rdm->base.av;
	struct peers *peers = &rdm->peers;
	int status = 0;

	if (peers->av_removals != av->removals) {
		list_for_each(peer, &peers->all, struct peer, in_all) {
			const struct av_entry *entry = av_entry_at(av, peer->index);

			if (peer->index != FI_ADDR_NOTAVAIL &&
			    (!entry || entry->serial != peer->serial))
				retire(rdm, peer);
		}
		peers->av_removals = av->removals;
	}
	list_for_each(peer, &peers->strangers, struct peer, in_strangers) {
		const struct av_entry *entry = av_find(av, &peer->address);

		if (entry)
			status |= bind_to_entry(peers, peer, entry);
	}
	if (rdm->base.enabled)
		status |= meet_neighbours(rdm);
	if (!status)
		peers->av_changes = atomic_load(&av->changes);
}

void peers_catch_up(struct rdm *rdm)
{
	pthread_mutex_lock(&rdm->base.av->lock);
	catch_up(rdm);
	pthread_mutex_unlock(&rdm->base.av->lock);
}

/*
 * A neighbour may be what shm's opening was put off for. A stranger must be known by its entry
 * before that goes, or the removal would not end the conversation.
 */
void peers_hear_of_addresses(struct endpoint *endpoint, enum av_event news)
{
	struct rdm *rdm = rdm_of(endpoint);

	endpoint_wake(endpoint);
	if (news == AV_INSERTED_LOCAL ?
		    rdm->local.is_put_off :
		    !list_is_empty(&rdm->peers.strangers) && !peers_are_current(rdm))
		peers_catch_up(rdm);
}

int peer_at_slowly(struct rdm *rdm, fi_addr_t index, struct peer **peer)
{
	struct av *av = rdm->base.av;
	const struct av_entry *entry;
	int status;

	if (!av)
		return log_error(FI_EOPBADSTATE, "the endpoint has no address vector");
	pthread_mutex_lock(&av->lock);
	if (!peers_are_current(rdm))
		catch_up(rdm);
	entry = av_entry_at(av, index);
	status = entry ? meet_entry(rdm, entry, peer) :
			 log_error(FI_EINVAL, "address %lu is not in the address vector",
				   (unsigned long)index);
	pthread_mutex_unlock(&av->lock);
	return status;
}

int peer_of_packet(struct rdm *rdm, uint32_t source, const struct parsed *packet,
		   struct peer **peer)
{
	const bool has_address = packet->family && packet->flags & FLAG_ADDRESS;
	const uint32_t *qkey =
		has_address || packet->flags & FLAG_CONNECTION ? &packet->connection : NULL;
	struct av *av = rdm->base.av;
	const struct av_entry *entry;
	int status;

	*peer = peer_from(rdm, source, qkey);
	if (*peer)
		return 0;
	pthread_mutex_lock(&av->lock);
	if (!peers_are_current(rdm))
		catch_up(rdm);
	entry = has_address ? av_find(av, &packet->sender) : av_find_source(av, source, qkey);
	if (entry)
		status = meet_entry(rdm, entry, peer);
	else
		status = has_address ? meet(rdm, &packet->sender, peer) : -FI_ENOENT;
	pthread_mutex_unlock(&av->lock);
	return status;
}

struct peer *peer_self(struct rdm *rdm)
{
	if (!rdm->peers.self && meet(rdm, &rdm->base.address, &rdm->peers.self))
		rdm->peers.self = NULL;
	return rdm->peers.self;
}

void peer_watch(struct peer *peer)
{
	if (!list_is_empty(&peer->in_watched))
		return;
	list_append(&peer->rdm->watched, &peer->in_watched);
	rdm_note_chore(peer->rdm);
}

void peer_add_duty(struct peer *peer, enum duty duty)
{
	peer->duties |= duty;
	if (!list_is_empty(&peer->in_owed))
		return;
	list_append(&peer->rdm->owed, &peer->in_owed);
	rdm_note_chore(peer->rdm);
}

static void free_peer(struct rdm *rdm, struct peer *peer)
{
	list_unlink(&peer->in_all);
	list_remove(&peer->in_owed);
	list_remove(&peer->in_backing_off);
	list_remove(&peer->in_watched);
	if (peer->neighbour)
		peer->neighbour->peer = NULL;
	ah_put(rdm_pd(rdm), peer->ah);
	free(peer->gaps);
	free(peer);
}

void peers_sweep(struct rdm *rdm)
{
	list_for_each(peer, &rdm->peers.retired, struct peer, in_all)
		if (!peer->users && !peer->packets)
			free_peer(rdm, peer);
}

void peers_free(struct rdm *rdm)
{
	list_move_all(&rdm->peers.all, &rdm->peers.retired);
	list_for_each(peer, &rdm->peers.all, struct peer, in_all) {
		arrivals_forget_early(peer);
		free_peer(rdm, peer);
	}
	index_clear(&rdm->peers.by_source);
	free(rdm->peers.by_index);
}
