// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/deferred.h"

#include "rdm/dispatch.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/liveness.h"
#include "rdm/peer/pushback.h"
#include "rdm/peer/reorder.h"
#include "rdm/peer/resync.h"
#include "rdm/submit.h"
#include "rdm/xfer/guard.h"
#include "rdm/xfer/run.h"
#include "rdm/xfer/show.h"

/* How soon to come back to work that ran out of memory, which raises no event. */
#define RETRY_DELAY MILLISECOND

/* One poll does the pending work of no more peers than this. */
#define PENDING_BATCH 64

static void peer_do_pending_work(struct peer *peer)
{
	/* Each function returns whether it has finished. */
	static const struct {
		enum peer_work work;
		bool (*try)(struct peer *peer);
	} steps[] = {
		{ .work = WORK_HANDSHAKE, .try = handshake_try_send },
		{ .work = WORK_PROBE, .try = handshake_try_probe },
		{ .work = WORK_DRAIN, .try = liveness_try_drain },
		{ .work = WORK_RESYNC, .try = resync_try_ask },
		{ .work = WORK_GAPS, .try = resync_try_fill_gaps },
		{ .work = WORK_REORDER, .try = reorder_drain },
		{ .work = WORK_TURNS, .try = transfers_take_turns },
		{ .work = WORK_TRANSFERS, .try = transfers_unblock },
		{ .work = WORK_PAUSE, .try = pushback_try_tell },
		{ .work = WORK_FENCED, .try = submit_release_fenced },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (peer->pending_work & steps[i].work && steps[i].try(peer))
			peer->pending_work &= ~steps[i].work;
	if (!peer->pending_work)
		list_remove(&peer->in_pending);
}

static void peers_do_pending_work(struct peers *peers)
{
	int served = 0;

	list_for_each(peer, &peers->pending, struct peer, in_pending) {
		if (served == PENDING_BATCH) {
			list_rotate_to(&peers->pending, &peer->in_pending);
			return;
		}
		served++;
		peer_do_pending_work(peer);
	}
	/* The first peer had the pick of the packets, so next time it comes last. */
	if (!list_is_empty(&peers->pending)) {
		struct list *first = peers->pending.next;

		list_unlink(first);
		list_append(&peers->pending, first);
	}
}

static void do_deferred_work(struct rdm *rdm)
{
	struct peers *peers = &rdm->peers;

	transfers_poll(&rdm->transfers);
	if (unlikely(peers->pushback.is_active)) {
		peers->pushback.awaits_data = rdm->transfers.cts_credits;
		pushback_check(peers, time_now(), receives_are_posted(&rdm->receives));
	}
	if (rdm->io.rxq.stalled)
		dispatch_stalled(rdm);
	if (!list_is_empty(&peers->backing_off) || !list_is_empty(&peers->watched)) {
		const uint64_t now = time_now();

		rnr_retry_due(peers, now);
		if (now >= peers->next_liveness_check)
			transfers_show_starts(&rdm->transfers);
		liveness_check(peers, now);
	}
	peers_do_pending_work(peers);
	peers_reap(peers);
	/* A transfer keeps its peer watched, so that list stands for GPU copies and leases too. */
	rdm->io.has_deferred_work =
		!list_is_empty(&peers->watched) || !list_is_empty(&peers->pending) ||
		!list_is_empty(&peers->backing_off) || !list_is_empty(&peers->retiring) ||
		rdm->io.rxq.stalled || peers->pushback.is_active;
	ASSERT(rdm->io.has_deferred_work || !rdm->transfers.copier.pending);
}

void deferred_progress(struct rdm *rdm, bool is_drained)
{
	rdm->io.is_drained = is_drained;
	if (rdm->io.has_deferred_work)
		do_deferred_work(rdm);
	io_flush(&rdm->io);
}

uint64_t rdm_deadline(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	const uint64_t now = time_now();
	uint64_t deadline =
		smaller(rnr_retry_due(&rdm->peers, now), shm_path_deadline(&rdm->shm_path, now));

	endpoint->inspect.shown->has_slept = true;
	if (rdm->transfers.copier.pending || (rdm->io.txq.waiting.first && rdm->io.txq.free_count))
		return now;
	deadline = smaller(deadline, guards_deadline(&rdm->transfers));
	if (!list_is_empty(&rdm->peers.watched))
		deadline = smaller(deadline, rdm->peers.next_liveness_check);
	if (!list_is_empty(&rdm->peers.pending) || rdm->io.rxq.stalled)
		deadline = smaller(deadline, now + RETRY_DELAY);
	if (rdm->peers.pushback.is_active)
		deadline = smaller(deadline, now + PUSHBACK_CHECK_INTERVAL);
	return deadline;
}

bool rdm_is_idle(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);

	if (deferred_is_pending(rdm) || rdm->shm_path.in_use ||
	    !peers_are_in_sync(&rdm->peers, endpoint->av))
		return false;
	/* A dormant endpoint is seldom polled, so its next poll includes shm. */
	rdm->shm_path.countdown = 1;
	return true;
}
