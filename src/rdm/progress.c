// SPDX-License-Identifier: BSD-2-Clause
/* One pass over all that an endpoint can do: the device's events, copies, timers and duties. */
#include "rdm/arrive.h"
#include "rdm/inbox.h"
#include "rdm/local.h"
#include "rdm/proto/protocols.h"

/* A peer that is waited for, and is silent for a whole interval, is sent a probe. */
#define WATCH_INTERVAL SECOND

/* How soon to come back to something that ran out of memory, which raises no event. */
#define RETRY_DELAY MILLISECOND

static void report_remote_write(struct rdm *rdm, const cqe_t *cqe)
{
	const struct parsed anonymous = { 0 };
	struct peer *peer;

	if (peer_of_packet(rdm, cqe_source(cqe), &anonymous, &peer))
		peer = NULL;
	if (rdm->base.receive.cq)
		cq_write(rdm->base.receive.cq,
			 &(struct fi_cq_tagged_entry){ .flags = FI_RMA | FI_REMOTE_WRITE |
								FI_REMOTE_CQ_DATA,
						       .len = cqe->byte_len,
						       .data = cqe->imm_data },
			 peer ? peer->source : FI_ADDR_NOTAVAIL);
	counter_note(rdm->base.counters[COUNT_REMOTE_WRITE], true);
}

static __attribute__((noinline)) void handle_arrival_slowly(struct rdm *rdm, const cqe_t *cqe)
{
	struct slot *slot = cqe_owner(cqe);

	rdm->inbox.streak += slot != NULL;
	if (cqe_status(cqe)) {
		log_sparsely("a packet was lost on arrival: %s", status_text(cqe_status(cqe)));
	} else if (cqe_is_remote_write(cqe)) {
		if (!slot)
			qp_note_unsolicited(&rdm->base.qp);
		report_remote_write(rdm, cqe);
	} else if (slot &&
		   !arrive(rdm, as_pointer(slot->sge.addr), cqe->byte_len, cqe_source(cqe))) {
		inbox_stall(&rdm->inbox, slot, cqe->byte_len, cqe_source(cqe));
		rdm->has_chores = true;
		return;
	}
	if (slot)
		inbox_recycle(&rdm->inbox, slot);
}

static ALWAYS_INLINE void handle_cqe(struct rdm *rdm, const cqe_t *cqe)
{
	struct slot *slot = cqe_owner(cqe);

	if (!cqe_is_arrival(cqe)) {
		rdm->send_room++;
		if (likely(!cqe_status(cqe)))
			outbox_packet_succeeded(rdm, cqe_owner(cqe));
		else
			outbox_packet_failed(cqe_owner(cqe), cqe_status(cqe));
		return;
	}
	if (likely(!cqe_status(cqe) && !cqe_is_remote_write(cqe)) &&
	    arrive_quickly(rdm, as_pointer(slot->sge.addr), cqe->byte_len, cqe_source(cqe))) {
		rdm->inbox.streak++;
		inbox_recycle(&rdm->inbox, slot);
	} else {
		handle_arrival_slowly(rdm, cqe);
	}
}

static bool is_reached_by_shm_alone(const struct peer *peer)
{
	return peer->neighbour && peer->neighbour->reach != SHM_ABSENT && !peer->asked &&
	       !peer->greeted;
}

/* It may be waiting for that, and only a probe would show that it can be reached again. */
static bool is_owed_a_word(const struct peer *peer)
{
	return (peer->parked.first || peer->gaps) && !peer->gone;
}

static void watch_peers(struct rdm *rdm, uint64_t now)
{
	rdm->next_watch = now + WATCH_INTERVAL;
	list_for_each(peer, &rdm->watched, struct peer, in_watched) {
		if (list_is_empty(&peer->transfers) && !is_owed_a_word(peer))
			list_remove(&peer->in_watched);
		else if (is_reached_by_shm_alone(peer) && local_peer_has_left(peer))
			transfers_abort(peer, STATUS_NO_SUCH_QP);
		else if (!is_reached_by_shm_alone(peer) && !peer->heard && !peer->packets)
			peer_add_duty(peer, DUTY_PROBE);
		peer->heard = false;
	}
}

static void do_duties(struct peer *peer)
{
	static bool (*const duties[])(struct peer *
				      peer) = { handshake_try_greeting, handshake_try_probe,
						gaps_fill, arrivals_catch_up, transfers_unblock };

	for (size_t i = 0; i < ARRAY_SIZE(duties); i++)
		if (peer->duties & 1U << i && duties[i](peer))
			peer->duties &= ~(1U << i);
	if (!peer->duties)
		list_remove(&peer->in_owed);
}

static __attribute__((noinline)) void do_chores(struct rdm *rdm)
{
	struct copy *copy;

	while (rdm->copier.pending && (copy = copier_poll(&rdm->copier)))
		data_copy_done(copy);
	if (rdm->inbox.stalled)
		inbox_retry_stalled(rdm);
	if (!list_is_empty(&rdm->backing_off) || !list_is_empty(&rdm->watched)) {
		const uint64_t now = time_now();

		outbox_resume(rdm, now);
		if (now >= rdm->next_watch)
			watch_peers(rdm, now);
	}
	list_for_each(peer, &rdm->owed, struct peer, in_owed)
		do_duties(peer);
	/* The peer that came first had the pick of the packets, so next time it comes last. */
	if (!list_is_empty(&rdm->owed)) {
		struct list *first = rdm->owed.next;

		list_unlink(first);
		list_append(&rdm->owed, first);
	}
	peers_sweep(rdm);
	/* Any transfer puts its peer on watch, so that covers their copies too. */
	rdm->has_chores = !list_is_empty(&rdm->watched) || !list_is_empty(&rdm->owed) ||
			  !list_is_empty(&rdm->backing_off) ||
			  !list_is_empty(&rdm->peers.retired) || rdm->inbox.stalled;
}

static ALWAYS_INLINE int take_cqes(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	cqe_t cqes[CQES_AT_ONCE];
	const cqe_t *cqe = cqes;
	const int count = qp_poll(&endpoint->qp, cqes, CQES_AT_ONCE);

	if (unlikely(!peers_are_current(rdm)))
		peers_catch_up(rdm);
	for (int left = count; left > 0; left--)
		handle_cqe(rdm, cqe++);
	return count;
}

static ALWAYS_INLINE bool progress(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	const int count = take_cqes(endpoint);

	if (unlikely(count >= endpoint->qp.overrun_threshold))
		endpoint_drain(endpoint, count, take_cqes);
	local_poll(rdm);
	if (unlikely(rdm->has_chores))
		do_chores(rdm);
	if (rdm->outbox.first)
		outbox_flush(rdm);
	inbox_refill(rdm, count < CQES_AT_ONCE);
	return count == CQES_AT_ONCE || count < 0;
}

bool rdm_progress(struct endpoint *endpoint)
{
	return progress(endpoint);
}

ssize_t rdm_read(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	return cq_read_through(cq, buffer, room, sources, progress);
}

uint64_t rdm_deadline(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	const uint64_t now = time_now();
	uint64_t deadline = smaller(outbox_resume(rdm, now), local_deadline(rdm, now));

	if (rdm->copier.pending || (rdm->outbox.first && rdm->send_room))
		return now;
	if (!list_is_empty(&rdm->watched))
		deadline = smaller(deadline, rdm->next_watch);
	if (!list_is_empty(&rdm->owed) || rdm->inbox.stalled || rdm->inbox.unposted)
		deadline = smaller(deadline, now + RETRY_DELAY);
	return deadline;
}

ssize_t rdm_try_again(struct rdm *rdm)
{
	rdm_progress(&rdm->base);
	return -FI_EAGAIN;
}
