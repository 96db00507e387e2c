// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/departure.h"

#include "rdm/peer/liveness.h"
#include "rdm/shm/internals.h"

/* A look takes a few system calls, so neighbours get theirs in turn. */
#define SWEEP_INTERVAL (250 * MILLISECOND)
#define LOOKS_PER_SWEEP 8
#define POLLS_PER_CLOCK 64

static void look_for_departures(struct shm_path *path)
{
	const struct list *last = path->shm_peers.previous;

	for (int i = 0; i < LOOKS_PER_SWEEP && !list_is_empty(&path->shm_peers); i++) {
		struct shm_peer *shm_peer = list_first(&path->shm_peers, struct shm_peer, link);

		list_unlink(&shm_peer->link);
		list_append(&path->shm_peers, &shm_peer->link);
		if (shm_peer->departure == DEPARTURE_NONE &&
		    shm_peer_presence(shm_peer) == SHM_HAS_ENDED) {
			shm_peer->departure = DEPARTURE_SEEN;
			path->departed++;
			path->needs_barrier = true;
			if (shm_peer->peer && !peer_is_gone(shm_peer->peer))
				liveness_note_unreachable(shm_peer->peer, STATUS_NO_SUCH_QP);
		}
		if (&shm_peer->link == last)
			break;
	}
}

static void post_barrier(struct shm_path *path)
{
	if (!path->self)
		path->self = shm_peer_add(path, &path->transfers->endpoint->address, NULL);
	if (path->self && shm_post_barrier(&path->shm, path->self->shm_address) == -FI_EAGAIN)
		return;
	path->needs_barrier = false;
	path->awaits_barrier = path->shm.is_barrier_posted;
	list_for_each(shm_peer, &path->shm_peers, struct shm_peer, link)
		if (path->awaits_barrier && shm_peer->departure == DEPARTURE_SEEN)
			shm_peer->departure = DEPARTURE_BARRED;
}

static bool shm_peer_is_in_use(const struct shm_peer *shm_peer)
{
	return shm_peer->has_arrivals || shm_peer->in_flight ||
	       (shm_peer->peer && !list_is_empty(&shm_peer->peer->transfers));
}

static void remove_departed(struct shm_path *path)
{
	list_for_each(shm_peer, &path->shm_peers, struct shm_peer, link)
		shm_peer->has_arrivals = false;
	list_for_each(arrival, &path->shm.arrivals, struct shm_arrival, in_endpoint)
		if (arrival->sender)
			((struct shm_peer *)arrival->sender)->has_arrivals = true;
	list_for_each(shm_peer, &path->shm_peers, struct shm_peer, link) {
		/* The endpoint itself seems to have gone if its file has been deleted. */
		if (shm_peer->departure != DEPARTURE_BARRED || shm_peer == path->self ||
		    shm_peer_is_in_use(shm_peer))
			continue;
		shm_remove(&path->shm, shm_peer->shm_address, path->self);
		if (shm_peer->peer) {
			shm_peer->peer->shm = NULL;
			peer_update_fast_path(shm_peer->peer);
		}
		path->departed--;
		list_unlink(&shm_peer->link);
		free(shm_peer);
	}
}

void shm_sweep_departed(struct shm_path *path)
{
	const uint64_t now = time_now();
	const bool has_passed = path->awaits_barrier && !path->shm.is_barrier_posted;
	/*
	 * shm 2.0 unmaps nothing, and 1.22 gives the slot to the next neighbour with its old state.
	 */
	const bool is_due = now >= path->next_sweep && shm_is_known_since(2, 1);

	if (now >= path->next_sweep)
		path->next_sweep = now + SWEEP_INTERVAL;
	if (is_due)
		look_for_departures(path);
	if (has_passed)
		path->awaits_barrier = false;
	if (path->departed && !path->awaits_barrier && (is_due || has_passed))
		remove_departed(path);
	if (path->needs_barrier && !path->awaits_barrier)
		post_barrier(path);
	path->polls_to_sweep = path->needs_barrier || path->awaits_barrier ? 1 : POLLS_PER_CLOCK;
}
