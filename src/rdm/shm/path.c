// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/path.h"

#include "mem/accelerator.h"
#include "rdm/proto/protocols.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_SPARE 256
/*
 * With no neighbour in the address vector, only a stranger could be there: shm is asked that
 * rarely.
 */
#define POLLS_PER_GLANCE 64
#define GLANCE_INTERVAL (100 * MILLISECOND)
#define SHORTEST_NAP (20 * MICROSECOND)
#define LONGEST_NAP (2 * MILLISECOND)

/* As the stock provider does, so that each finds the other. */
static const char *name_of(const struct address *address, char name[SHM_NAME_SIZE])
{
	char gid[INET6_ADDRSTRLEN] = "";

	inet_ntop(AF_INET6, address->gid, gid, sizeof(gid));
	snprintf(name, SHM_NAME_SIZE, "%s_%04x_%08x_%04x", gid, address->qp, address->qkey,
		 getuid());
	return name;
}

static void start_shm(struct rdm *rdm)
{
	const struct endpoint *endpoint = &rdm->base;
	struct shm_domain *domain = endpoint->domain->shm;
	struct local *local = &rdm->local;
	char name[SHM_NAME_SIZE];
	int status;

	local->is_put_off = false;
	status = shm_endpoint_open(&local->shm, domain, &local_owner,
				   name_of(&endpoint->address, name),
				   endpoint->caps & FI_HMEM && !domain->has_gpus);
	if (status) {
		log_warning(
			"traffic within the node will use the NIC, as shm has no endpoint to give: %s",
			fi_strerror(-status));
		return;
	}
	list_init(&local->neighbours);
	pool_init(&local->arrivals, local_arrival_size, MOST_SPARE);
	local->stranger.rdm = rdm;
	local->stranger.source = FI_ADDR_NOTAVAIL;
	local->countdown = 1;
}

void local_open(struct rdm *rdm)
{
	const struct endpoint *endpoint = &rdm->base;
	const struct shm_domain *domain = endpoint->domain->shm;

	/* shm would call CUDA whatever the application has permitted. */
	if (!domain->domain || !endpoint->options.shared_memory ||
	    (domain->has_gpus && !endpoint->options.cuda_permitted))
		return;
	/*
	 * It pins its memory through CUDA's runtime, which makes a context if the thread has none.
	 */
	rdm->local.is_put_off = domain->has_gpus && !accelerator_present()->is_used_by_thread();
	if (!rdm->local.is_put_off)
		start_shm(rdm);
}

void local_close(struct rdm *rdm)
{
	struct local *local = &rdm->local;

	if (!local->shm.fid)
		return;
	shm_endpoint_close(&local->shm, nic_is_inherited(endpoint_nic(&rdm->base)));
	list_for_each(neighbour, &local->neighbours, struct neighbour, link) {
		if (neighbour->peer)
			neighbour->peer->neighbour = NULL;
		free(neighbour);
	}
	pool_empty(&local->arrivals);
}

static void pair(struct neighbour *neighbour, struct peer *peer)
{
	if (neighbour->peer)
		neighbour->peer->neighbour = NULL;
	neighbour->peer = peer;
	neighbour->has_chosen = false;
	peer->neighbour = neighbour;
	peer->plain = false;
}

bool local_matters(struct rdm *rdm, const struct address *address)
{
	struct local *local = &rdm->local;
	char name[SHM_NAME_SIZE];

	if (shm_is_in_process(&local->shm, name_of(address, name)))
		return false;
	if (local->is_put_off &&
	    memcmp(address, &rdm->base.address, offsetof(struct address, reserved)) != 0)
		start_shm(rdm);
	/* One whose shm has GPUs may not have opened it yet. */
	if (shm_exists(name) || (local->shm.fid && rdm->base.domain->shm->has_gpus))
		return true;
	/* It may have left a message behind. */
	local_poll_slowly(rdm);
	return local->stranger.users;
}

void local_meet(struct peer *peer)
{
	struct local *local = &peer->rdm->local;
	struct neighbour *added;
	char name[SHM_NAME_SIZE];

	/* A stock neighbour before 2.0 waits for ever for our shm, unless it hears from our NIC. */
	if (!local->shm.fid) {
		handshake_ask(peer);
		return;
	}

	list_for_each(known, &local->neighbours, struct neighbour, link) {
		if (!memcmp(&known->address, &peer->address, offsetof(struct address, reserved))) {
			pair(known, peer);
			return;
		}
	}
	added = calloc(1, sizeof(*added));
	if (!added)
		return;
	added->address = peer->address;
	pair(added, peer);
	added->in_shm = shm_insert(&local->shm, name_of(&peer->address, name), added);
	if (added->in_shm == FI_ADDR_NOTAVAIL) {
		peer->neighbour = NULL;
		free(added);
		return;
	}
	list_append(&local->neighbours, &added->link);

	local->in_use = true;
	local->countdown = 1;
}

bool local_carries_slowly(struct peer *peer, uint64_t flags)
{
	struct neighbour *neighbour = peer->neighbour;
	char name[SHM_NAME_SIZE];

	if (!neighbour->has_chosen) {
		neighbour->reach =
			shm_reach_of(&peer->rdm->local.shm, name_of(&peer->address, name));
		neighbour->has_chosen = true;
	}
	return neighbour->reach >= (flags & (FI_RMA | FI_ATOMIC) ? SHM_FOR_ALL : SHM_FOR_MESSAGES);
}

bool local_peer_has_left(const struct peer *peer)
{
	char name[SHM_NAME_SIZE];

	return !shm_exists(name_of(&peer->address, name));
}

void local_poll_slowly(struct rdm *rdm)
{
	struct local *local = &rdm->local;

	if (local->shm.fid)
		shm_progress(&local->shm);
	local->countdown = !local->shm.fid ? UINT32_MAX : local->in_use ? 1 : POLLS_PER_GLANCE;
	if (local->in_use && unlikely(endpoint_is_dormant(&rdm->base)))
		endpoint_wake(&rdm->base);
}

uint64_t local_deadline(struct rdm *rdm, uint64_t now)
{
	struct local *local = &rdm->local;

	if (!local->shm.fid)
		return NEVER;
	local->countdown = 1;
	if (local->stirred)
		local->quiet_since = now;
	local->stirred = false;
	return now + (local->in_use ?
			      smaller(SHORTEST_NAP + (now - local->quiet_since) / 8, LONGEST_NAP) :
			      GLANCE_INTERVAL);
}

size_t local_describe(const struct vector *vector, struct iovec *buffers, void **descriptors)
{
	buffers[0] = (struct iovec){ NULL, 0 };
	descriptors[0] = NULL;
	for (uint32_t i = 0; i < vector->count; i++) {
		const struct segment *segment = &vector->segments[i];

		/* shm takes the first piece's kind of memory for that of all. */
		if (segment->on_device &&
		    (vector->count > 1 || segment_was_closed(segment) || !segment->region->shm))
			return 0;
		buffers[i] = (struct iovec){ segment->start, segment->length };
		descriptors[i] = segment->on_device ? fi_mr_desc(segment->region->shm) : NULL;
	}
	return larger(vector->count, 1);
}
