// SPDX-License-Identifier: BSD-2-Clause
/* One pass over all that an endpoint can do: the device's CQEs, copies, timers and duties. */
#include "rdm/dispatch.h"
#include "rdm/io/rxq.h"
#include "rdm/shm/path.h"
#include "rdm/proto/protocols.h"

/* A peer that is waited for, and is silent for a whole interval, is sent a probe. */
#define WATCH_INTERVAL SECOND

/* How soon to come back to something that ran out of memory, which raises no event. */
#define RETRY_DELAY MILLISECOND

static __attribute__((noinline)) fi_addr_t find_writer(struct rdm *rdm, const struct cqe *cqe)
{
	static const struct parsed anonymous;
	struct peer *peer;

	if (unlikely(!peers_are_current(rdm)))
		peers_catch_up(rdm);
	return peer_of_packet(rdm, cqe->source, &anonymous, &peer) ? FI_ADDR_NOTAVAIL :
								     peer->source;
}

/* A write with CQ data has landed, or has failed to. */
static ALWAYS_INLINE void handle_remote_write(struct rdm *rdm, const struct cqe *cqe)
{
	const uint64_t flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
	struct cq *cq = rdm->base.receive.cq;

	if (cqe_is_unsolicited(cqe)) {
		qp_note_unsolicited(&rdm->base.qp);
	} else {
		rdm->inbox.streak++;
		inbox_recycle(rdm, &rdm->inbox.slots[cqe->id]);
	}
	if (unlikely(cqe->status)) {
		endpoint_fail_remote_write(&rdm->base, cqe->status);
		return;
	}
	if (likely(cq))
		cq_write(cq,
			 &(struct fi_cq_tagged_entry){ .flags = flags,
						       .len = cqe_write_length(cqe),
						       .data = cqe_immediate(cqe) },
			 cq_wants_source(cq) ? find_writer(rdm, cqe) : FI_ADDR_NOTAVAIL);
	endpoint_count(&rdm->base, flags);
}

static __attribute__((noinline)) void handle_packet_slowly(struct rdm *rdm, const struct cqe *cqe)
{
	struct slot *slot = &rdm->inbox.slots[cqe->id];
	const uint32_t source = cqe->status ? 0 : qp_source_of(&rdm->base.qp, cqe);

	if (unlikely(!peers_are_current(rdm)))
		peers_catch_up(rdm);
	if (cqe->status) {
		log_sparsely("a receive buffer came back without a packet: %s",
			     status_text(status_of_cqe(cqe->status)));
	} else if (!arrive(rdm, slot_bytes(slot), cqe->length, source)) {
		inbox_stall(&rdm->inbox, slot, cqe->length, source);
		rdm->has_chores = true;
		return;
	}
	inbox_recycle(rdm, slot);
}

static ALWAYS_INLINE void handle_packet(struct rdm *rdm, const struct cqe *cqe)
{
	const struct slot *slot = &rdm->inbox.slots[cqe->id];

	rdm->inbox.streak++;
	/* Another thread may have changed the address vector since this pass began. */
	if (likely(!cqe->status && peers_are_current(rdm)) &&
	    arrive_quickly(rdm, slot_bytes(slot), cqe->length, cqe->source))
		inbox_recycle(rdm, slot);
	else
		handle_packet_slowly(rdm, cqe);
}

static ALWAYS_INLINE void handle_cqe(struct qp *qp, const struct cqe *cqe)
{
	struct rdm *rdm = rdm_of(endpoint_of_qp(qp));

	if (!cqe_is_arrival(cqe)) {
		struct packet *packet = outbox_return_id(rdm, cqe->id);

		if (likely(!cqe->status))
			outbox_packet_succeeded(rdm, packet);
		else
			outbox_packet_failed(packet, status_of_cqe(cqe->status));
	} else if (cqe->flags & (CQE_OF_WRITE | CQE_UNSOLICITED)) {
		handle_remote_write(rdm, cqe);
	} else {
		handle_packet(rdm, cqe);
	}
}

static bool is_reached_by_shm_alone(const struct peer *peer)
{
	return peer->neighbour && peer->neighbour->reach != SHM_ABSENT && !peer->asked &&
	       !peer->greeted;
}

static void watch_peers(struct rdm *rdm, uint64_t now)
{
	rdm->next_watch = now + WATCH_INTERVAL;
	list_for_each(peer, &rdm->watched, struct peer, in_watched) {
		if (!peer_needs_watching(peer))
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

/* It is asked in each pass, so it takes one branch and not three. */
static ALWAYS_INLINE bool has_pending_work(const struct rdm *rdm)
{
	return (rdm->has_chores | rdm->base.qp.sq.unrung) | (uintptr_t)rdm->outbox.first;
}

static int take_cqes(struct endpoint *endpoint)
{
	return qp_poll(&endpoint->qp, handle_cqe);
}

static ALWAYS_INLINE bool progress(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	int count;

	if (unlikely(!peers_are_current(rdm)))
		peers_catch_up(rdm);
	count = qp_poll(&endpoint->qp, handle_cqe);
	if (unlikely(count >= endpoint->qp.overrun_threshold))
		endpoint_drain(endpoint, (size_t)count, count == CQE_BATCH, take_cqes);
	local_poll(rdm);
	if (unlikely(has_pending_work(rdm))) {
		if (rdm->has_chores)
			do_chores(rdm);
		outbox_flush(rdm);
	}
	if (rdm->inbox.streak)
		inbox_refill(rdm, count < CQE_BATCH);
	return count == CQE_BATCH || count < 0;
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
	if (!list_is_empty(&rdm->owed) || rdm->inbox.stalled)
		deadline = smaller(deadline, now + RETRY_DELAY);
	return deadline;
}

bool rdm_is_idle(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);

	if (has_pending_work(rdm) || rdm->local.in_use || !peers_are_current(rdm))
		return false;
	/* Passes are rare from now on, so each one asks shm. */
	rdm->local.countdown = 1;
	return true;
}

ssize_t rdm_try_again(struct rdm *rdm)
{
	rdm_progress(&rdm->base);
	return -FI_EAGAIN;
}
