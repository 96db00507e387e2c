// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/poll.h"

#include "rdm/peer/pushback.h"
#include "rdm/shm/copy.h"
#include "rdm/shm/departure.h"

/* shm cannot be handed a message back, so only leaving its queue unread makes a sender wait. */
static bool shm_path_has_room(struct shm_path *path)
{
	if (unlikely(path->refused)) {
		if (pushback_refuses(path->refused))
			return false;
		peer_put(path->refused);
		path->refused = NULL;
	}
	return !path->copies_unexpected || (path->spare_copy && path->arrivals.spare) ||
	       shm_copy_reserve(path);
}

void shm_path_poll_due(struct shm_path *path)
{
	if (!path->in_use) {
		shm_path_poll_now(path);
		return;
	}
	path->countdown = 1;
	if (!shm_path_has_room(path))
		return;
	shm_path_poll_now(path);
	if (unlikely(!--path->polls_to_sweep))
		shm_sweep_departed(path);
}
