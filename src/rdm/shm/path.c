// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/path.h"

#include "mem/accelerator.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/liveness.h"
#include "rdm/peer/pushback.h"
#include "rdm/shm/internals.h"
#include "rdm/xfer/run.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_SPARE_ARRIVALS 256

/*
 * While shm is not in use, only an implicit peer could send through it, so it is polled rarely. A
 * program whose own polls are further apart than SLOW_POLL can afford to include shm in each.
 */
#define UNUSED_POLL_RATIO 64
#define SLOW_POLL (100 * MICROSECOND)
#define UNUSED_POLL_INTERVAL (100 * MILLISECOND)

/* While shm is in use, a sleeper polls it at intervals that grow with the time of quiet. */
#define MIN_POLL_INTERVAL (20 * MICROSECOND)
#define MAX_POLL_INTERVAL (2 * MILLISECOND)

/* shm completes a small send whether or not its receiver lives, so sends look this often. */
#define LOOK_INTERVAL (500 * MILLISECOND)

/* Names an shm endpoint as the stock provider does, so that each finds the other's. */
static const char *shm_name_of(const struct address *address, char name[SHM_NAME_SIZE])
{
	char gid[INET6_ADDRSTRLEN] = "";

	inet_ntop(AF_INET6, address->gid, gid, sizeof(gid));
	snprintf(name, SHM_NAME_SIZE, "%s_%04x_%08x_%04x", gid, address->qp, address->qkey,
		 getuid());
	return name;
}

static bool is_same_endpoint(const struct address *a, const struct address *b)
{
	return !memcmp(a, b, offsetof(struct address, reserved));
}

static void shm_path_open_now(struct shm_path *path)
{
	const struct endpoint *endpoint = path->transfers->endpoint;
	struct shm_domain *domain = endpoint->domain->shm;
	char name[SHM_NAME_SIZE];
	int error;

	path->is_deferred = false;
	/*
	 * An older shm may keep the sender waiting for the receive, and one with GPUs may use IPC.
	 */
	path->copies_unexpected = shm_is_known_since(2, 6) && !domain->has_gpus;
	error = shm_endpoint_open(&path->shm, domain, path->owner,
				  shm_name_of(&endpoint->address, name),
				  endpoint->caps & FI_HMEM && !domain->has_gpus);
	if (error)
		log_warning(
			"traffic within the node will use the NIC, as shm has no endpoint to give: %s",
			fi_strerror(-error));
	else
		path->countdown = 1;
}

void shm_path_open(struct shm_path *path)
{
	const struct endpoint *endpoint = path->transfers->endpoint;
	const struct shm_domain *domain = endpoint->domain->shm;

	/* shm would call CUDA whatever the application has permitted. */
	if (!domain->domain || !endpoint->options.shared_memory ||
	    (domain->has_gpus && !endpoint->options.cuda_permitted))
		return;
	/* shm pins its memory through CUDA's runtime, which makes a context if there is none. */
	path->is_deferred = domain->has_gpus && !accelerator_present()->is_used_by_thread();
	if (!path->is_deferred)
		shm_path_open_now(path);
}

static bool has_write_data(uint64_t flags)
{
	return flags & FI_RMA && flags & FI_REMOTE_CQ_DATA;
}

/* One warning covers all messages, and each write with CQ data gets its own. */
static void shm_warn_peer(const struct peer *peer)
{
	struct shm_warning warning = { .sender = peer_endpoint(peer)->address };
	char name[SHM_NAME_SIZE];

	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (!transfer_bypasses_nic(transfer) ||
		    (warning.flags && !has_write_data(transfer->flags)))
			continue;
		warning.flags = transfer->flags;
		warning.data = transfer->data;
		shm_warn(shm_name_of(&peer->address, name), &warning);
	}
}

void shm_path_begin_closing(struct shm_path *path)
{
	shm_path_poll_now(path);
	list_for_each(shm_peer, &path->shm_peers, struct shm_peer, link)
		if (shm_peer->peer)
			shm_warn_peer(shm_peer->peer);
}

void shm_path_close(struct shm_path *path)
{
	if (!path->shm.fid)
		return;
	shm_endpoint_close(&path->shm);
	list_for_each(transfer, &path->abandoned, struct transfer, in_peer)
		transfer_free(transfer);
	list_for_each(shm_peer, &path->shm_peers, struct shm_peer, link) {
		if (shm_peer->peer)
			shm_peer->peer->shm = NULL;
		free(shm_peer);
	}
	if (path->refused)
		peer_put(path->refused);
	if (path->spare_copy)
		arena_put(&path->transfers->io->copies, path->spare_copy);
	ASSERT(!path->implicit_peer.references);
	pool_empty(&path->arrivals);
}

static bool shm_wants_peer(struct shm_path *path, const struct address *address)
{
	const struct endpoint *endpoint = path->transfers->endpoint;
	char name[SHM_NAME_SIZE];

	if (shm_is_in_process(&path->shm, shm_name_of(address, name)))
		return false;
	/* An shm with GPUs would open a buffer by IPC, which CUDA refuses within one process. */
	if (endpoint->domain->shm->has_gpus && is_same_endpoint(address, &endpoint->address))
		return false;
	if (path->is_deferred)
		shm_path_open_now(path);
	/* A peer whose shm has GPUs may have deferred opening it, as we do. */
	if (shm_exists(name) || (path->shm.fid && endpoint->domain->shm->has_gpus))
		return true;
	/* A peer that has closed may have left a message behind. */
	shm_path_poll_now(path);
	return path->implicit_peer.references;
}

static void shm_peer_bind(struct shm_peer *shm_peer, struct peer *peer)
{
	if (shm_peer->peer)
		shm_peer->peer->shm = NULL;
	shm_peer->peer = peer;
	shm_peer->has_chosen = false;
	peer->shm = shm_peer;
	peer_update_fast_path(peer);
}

struct shm_peer *shm_peer_add(struct shm_path *path, const struct address *address,
			      struct peer *peer)
{
	struct shm_peer *added;
	char name[SHM_NAME_SIZE];

	list_for_each(known, &path->shm_peers, struct shm_peer, link) {
		if (!is_same_endpoint(&known->address, address))
			continue;
		if (peer) {
			shm_peer_bind(known, peer);
			shm_identify_again(&path->shm, known);
		}
		return known;
	}
	added = calloc(1, sizeof(*added));
	if (!added)
		return NULL;
	added->address = *address;
	/* Inserting may at once identify the messages that this peer has sent. */
	if (peer)
		shm_peer_bind(added, peer);
	added->shm_address = shm_insert(&path->shm, shm_name_of(address, name), added);
	if (added->shm_address == FI_ADDR_NOTAVAIL) {
		if (peer) {
			peer->shm = NULL;
			peer_update_fast_path(peer);
		}
		free(added);
		return NULL;
	}
	list_append(&path->shm_peers, &added->link);
	path->in_use = true;
	path->countdown = 1;
	/*
	 * Only a neighbour that was seen can be known to have gone, and this one may replace
	 * another.
	 */
	shm_peer_presence(added);
	path->next_sweep = 0;
	path->polls_to_sweep = 1;
	return added;
}

static void shm_attach_peer(struct peer *peer)
{
	struct shm_path *path = shm_path_of(peer);

	/* A stock peer before 2.0 waits for ever for our shm, unless it hears from our NIC. */
	if (path->shm.fid)
		shm_peer_add(path, &peer->address, peer);
	else
		handshake_request(peer);
}

static void shm_detach_peer(struct peer *peer)
{
	peer->shm->peer = NULL;
}

enum shm_presence shm_peer_presence(struct shm_peer *shm_peer)
{
	char name[SHM_NAME_SIZE];
	const enum shm_presence presence = shm_presence_of(shm_name_of(&shm_peer->address, name));

	shm_peer->was_seen |= presence != SHM_HAS_ENDED;
	return shm_peer->was_seen ? presence : SHM_MAY_BE_OPEN;
}

void shm_name_warners(struct shm_path *path)
{
	struct shm_warning warning;

	path->has_new_warning = false;
	while (shm_read_warning(&path->shm, path->warnings, &warning) &&
	       shm_peer_add(path, &warning.sender, NULL))
		path->warnings++;
}

/* A later warning may be from any sender that shm has not named. */
bool shm_data_is_withdrawn(struct shm_path *path, struct shm_peer *sender, size_t length,
			   uint32_t warnings)
{
	struct shm_warning warning;

	if (length <= SHM_MAX_BUFFERED ||
	    !shm_read_warning(&path->shm, sender ? 0 : warnings, &warning))
		return false;
	if (!sender)
		return true;
	sender->was_seen = true;
	return shm_peer_presence(sender) == SHM_HAS_ENDED;
}

/* shm asks for no buffer before a write, so an unnamed writer is known only by its CQ data. */
bool shm_write_is_withdrawn(struct shm_path *path, struct shm_peer *sender,
			    const struct fi_cq_tagged_entry *entry)
{
	struct shm_warning warning;

	if (sender || entry->len <= SHM_MAX_BUFFERED)
		return shm_data_is_withdrawn(path, sender, entry->len, 0);
	for (uint32_t i = path->warnings; shm_read_warning(&path->shm, i, &warning); i++) {
		path->has_new_warning = true;
		if (has_write_data(warning.flags) && warning.data == entry->data)
			return true;
	}
	return false;
}

void shm_path_init(struct shm_path *path, struct transfers *transfers,
		   const struct shm_owner *owner, bool (*check)(struct peer *peer))
{
	path->peer_ops = (struct peer_shm_ops){ .wants_peer = shm_wants_peer,
						.attach = shm_attach_peer,
						.detach = shm_detach_peer,
						.check = check };
	path->countdown = UINT32_MAX;
	path->owner = owner;
	path->transfers = transfers;
	path->implicit_peer.peers = transfers->peers;
	path->implicit_peer.source = FI_ADDR_NOTAVAIL;
	list_init(&path->shm_peers);
	list_init(&path->abandoned);
	list_init(&path->sinks);
	path->polls_to_sweep = 1;
	pool_init(&path->arrivals, owner->arrival_size, MAX_SPARE_ARRIVALS);
	transfers->peers->shm_ops = &path->peer_ops;
	transfers->peers->shm_path = path;
}

/* Only the NIC can tell a stock neighbour that was killed from one that is not polling. */
static void shm_look_for_peer(struct peer *peer)
{
	const enum shm_presence presence = shm_peer_presence(peer->shm);

	if (presence == SHM_HAS_ENDED)
		liveness_note_unreachable(peer, STATUS_NO_SUCH_QP);
	else if (presence == SHM_MAY_BE_OPEN && peer->shm->is_refusing && !peer->tx_packets)
		peer_defer(peer, WORK_PROBE);
}

bool shm_carries(struct peer *peer, uint64_t flags)
{
	struct shm_peer *shm_peer = peer->shm;
	const uint64_t now = shm_peer ? time_now() : 0;
	char name[SHM_NAME_SIZE];

	/* The NIC reports an operation to a peer that is gone as it would for any other. */
	if (!shm_peer || peer_is_gone(peer))
		return false;
	if (unlikely(!shm_peer->has_chosen)) {
		shm_peer->reach =
			shm_reach_of(&shm_path_of(peer)->shm, shm_name_of(&peer->address, name));
		shm_peer->has_chosen = true;
		shm_peer->was_seen |= shm_peer->reach != SHM_ABSENT;
	}
	if (shm_peer->reach < (flags & (FI_RMA | FI_ATOMIC) ? SHM_FOR_ALL : SHM_FOR_MESSAGES))
		return false;
	if (unlikely(now >= shm_peer->next_look)) {
		shm_peer->next_look = now + LOOK_INTERVAL;
		shm_look_for_peer(peer);
	}
	return !peer_is_gone(peer);
}

void shm_path_charge(struct shm_path *path, struct peer *peer, size_t bytes)
{
	pushback_charge(peer, HELD_UNEXPECTED, bytes);
	if (path->refused || !pushback_refuses(peer))
		return;
	path->refused = peer;
	peer_get(peer);
}

static uint32_t shm_unused_countdown(struct shm_path *path)
{
	const uint64_t now = time_now();

	path->period = now - path->polled_at > path->period * SLOW_POLL ? 1 : UNUSED_POLL_RATIO;
	path->polled_at = now;
	return path->period;
}

void shm_path_poll_now(struct shm_path *path)
{
	struct endpoint *endpoint = path->transfers->endpoint;

	if (!path->shm.fid) {
		path->countdown = UINT32_MAX;
		return;
	}
	shm_progress(&path->shm);
	list_for_each(sink, &path->sinks, struct shm_sink, link)
		madvise(sink->start, sink->length, MADV_DONTNEED);
	if (unlikely(path->has_new_warning))
		shm_name_warners(path);
	path->countdown = path->in_use ? 1 : shm_unused_countdown(path);
	if (path->in_use && unlikely(endpoint_is_dormant(endpoint)))
		endpoint_wake(endpoint);
}

uint64_t shm_path_deadline(struct shm_path *path, uint64_t now)
{
	if (!path->shm.fid)
		return NEVER;
	path->countdown = 1;
	if (path->saw_activity)
		path->quiet_since = now;
	path->saw_activity = false;
	if (!path->in_use)
		return now + UNUSED_POLL_INTERVAL;
	return now + smaller(MIN_POLL_INTERVAL + (now - path->quiet_since) / 8, MAX_POLL_INTERVAL);
}

size_t shm_describe_buffer(const struct vector *vector, struct iovec *buffers, void **descriptors)
{
	buffers[0] = (struct iovec){ 0 };
	descriptors[0] = NULL;
	for (uint32_t i = 0; i < vector->count; i++) {
		const struct segment *segment = &vector->segments[i];

		/* shm takes the first iovec's kind of memory for that of all. */
		if (segment->on_device &&
		    (vector->count > 1 || segment_was_closed(segment) || !segment->region->shm))
			return 0;
		buffers[i] =
			(struct iovec){ .iov_base = segment->start, .iov_len = segment->length };
		descriptors[i] = segment->on_device ? fi_mr_desc(segment->region->shm) : NULL;
	}
	return larger(vector->count, 1);
}
