// SPDX-License-Identifier: BSD-2-Clause
#include "device/landing.h"

#include "base/clock.h"
#include "cluster/cluster.h"
#include "device/engine.h"
#include "device/rdma.h"
#include "device/receive.h"
#include "device/work.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE (8 * MICROSECOND)	 /* how long a sender waits for a polling receiver */
#define TIMER_INTERVAL (2 * MILLISECOND) /* for a sender that makes no further call */
#define CHECKS_PER_READING 16		 /* checks between readings of the clock */
#define WOKEN_INTERVAL (100 * MICROSECOND)

/*
 * A receiver that cannot be written to is woken to land its packets. If it does not wake within
 * STOPPED_AFTER, it counts as stopped. It cannot read its buffers before its packets have landed,
 * so the sends complete.
 */
#define STOPPED_AFTER (250 * MILLISECOND)

/* Beyond this many lines, payloads leave the rest of the inbox to headers. */
#define PAYLOAD_LINES (INBOX_LINES / 2)

struct sim_landing {
	struct sim_link *link;
	uint32_t serial; /* the link's serial when the packet went through it */
	uint32_t position;
	struct sim_qp *qp;
	struct efa_cqe cqe;
	struct sim_inflight *inflight;
	struct sim_landing *next;
};

struct sim_peer *_Atomic awaited_peers;

static struct sim_landing *spare_landings;
static bool timer_is_set, timer_is_wanted;

static struct sim_published published_at(const struct sim_link *link)
{
	return (struct sim_published){ link->file->descriptors, link->descriptors, link->nic,
				       link->pd };
}

static uint16_t next_receive_of(const struct sim_link *link)
{
	return atomic_load_explicit(&link->peer->inbox->next_receive[link->qp_index],
				    memory_order_relaxed);
}

bool receive_is_ready(const struct sim_link *link)
{
	const struct sim_published published = published_at(link);

	return receive_is_published(&published, next_receive_of(link));
}

static bool write_payload(const struct sim_link *link, const struct sim_scatter *scatter,
			  const uint8_t *payload)
{
	if (link->peer->is_self) {
		receive_scatter(scatter, payload);
		return true;
	}
	for (uint32_t i = 0; i < scatter->count; payload += scatter->reaches[i++].length)
		if (!rdma_write_directly(link, &scatter->reaches[i], payload))
			return false;
	return true;
}

static bool write_parts(const struct sim_link *link, const struct sim_scatter *scatter,
			const struct sim_packet *packet)
{
	static uint8_t whole[EFA_UD_HEADER + SIM_MAX_MTU];
	uint8_t *end = whole;

	if (packet->part_count == 1)
		return write_payload(link, scatter, packet->parts->iov_base);
	for (int i = 0; i < packet->part_count; i++)
		end = mempcpy(end, packet->parts[i].iov_base, packet->parts[i].iov_len);
	return write_payload(link, scatter, whole);
}

static bool receiver_is_polling(const struct sim_link *link)
{
	return atomic_load_explicit(&link->peer->inbox->polling, memory_order_relaxed) &&
	       !atomic_load_explicit(&link->file->alarm, memory_order_relaxed);
}

/*
 * Appends @packet to the inbox. Returns false if that is busy, or would have over @most lines in
 * use.
 */
static inline bool packet_try_append(const struct sim_link *link, struct sim_packet *packet,
				     bool carries, uint32_t most)
{
	struct sim_inbox *inbox = link->peer->inbox;
	struct sim_arrival *header = &packet->header;
	bool has_room;

	if (!inbox_take_turn(inbox))
		return false;
	has_room = inbox_has_room(inbox, carries ? inbox_lines_for(header->length) : 1, most);
	if (has_room) {
		header->flags |= carries ? ARRIVAL_HAS_PAYLOAD : 0;
		packet->is_waiting = carries;
		packet->position = inbox_append(inbox, header, packet->parts,
						carries ? packet->part_count : 0);
	}
	sim_release(&inbox->turn);
	return has_room;
}

/*
 * The copy into another process is slow, so the sender makes it without holding the inbox's turn.
 */
static bool append_with_payload(const struct sim_link *link, struct sim_packet *packet,
				const struct sim_scatter *scatter)
{
	const bool is_self = link->peer->is_self;

	if (!is_self && !packet->lands_now && receiver_is_polling(link) &&
	    packet_try_append(link, packet, true, PAYLOAD_LINES))
		return true;
	return packet_try_append(
		link, packet,
		!((is_self || rdma_is_direct(link->peer)) && write_parts(link, scatter, packet)),
		INBOX_LINES);
}

/* Takes a receive for @packet and puts the packet in the inbox. The caller holds the QP's turn. */
static enum efa_status packet_append(struct sim_link *link, struct sim_packet *packet)
{
	const struct sim_published published = published_at(link);
	struct sim_arrival *header = &packet->header;
	struct sim_scatter scatter;

	/*
	 * The owner closes the slot, and then takes the turn to wait for senders that passed this
	 * check.
	 */
	if (unlikely(link->serial != slot_key(link->slot) || !atomic_load(&link->slot->open)))
		return EFA_REMOTE_BAD_QP;
	scatter.count = 0;
	header->qp_index = link->qp_index;
	if (header->flags & ARRIVAL_TAKES_RECEIVE) {
		header->receive = next_receive_of(link);
		if (!receive_is_published(&published, header->receive))
			return EFA_REMOTE_RNR;
		header->status = (uint8_t)receive_plan(
			&published, header->receive,
			header->flags & ARRIVAL_IS_WRITE ? 0 : header->length, &scatter);
		header->next_receive = scatter.next_receive;
		likely_receive =
			&published.descriptors[scatter.next_receive & (published.count - 1)];
	}
	if (!header->status && scatter.count ? !append_with_payload(link, packet, &scatter) :
					       !packet_try_append(link, packet, false, INBOX_LINES))
		return SIM_BUSY;
	sim_bump(&link->file->state.arrivals);
	/*
	 * As SRD.txt says, the sender of a packet that meets a malformed receive gets an error too.
	 */
	return !header->status			? EFA_OK :
	       header->status == EFA_BAD_LENGTH ? EFA_REMOTE_BAD_LENGTH :
						  EFA_REMOTE_BAD_STATUS;
}

/* Returns whether the receiver must drain now: to raise an event, land the payload or make room. */
static bool needs_waking(const struct sim_link *link, const struct sim_packet *packet)
{
	struct sim_inbox *inbox = link->peer->inbox;

	/* This fence pairs with the one in cq_set_alarms(). */
	if (link->slot->qp.has_channel)
		atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load_explicit(&link->file->alarm, memory_order_relaxed))
		return true;
	if (packet->is_waiting)
		return packet->lands_now || !receiver_is_polling(link);
	return packet->position % (INBOX_LINES / 8) == 0 &&
	       packet->position - atomic_load(&inbox->head) >= PAYLOAD_LINES;
}

enum efa_status packet_deliver(struct sim_link *link, struct sim_packet *packet)
{
	struct sim_peer *peer = link->peer;
	enum efa_status status;

	if (unlikely(peer->landings && (packet->lands_now || !receiver_is_polling(link))))
		landings_flush(peer);
	if (!qp_take_turn(link->file, peer->inbox))
		return SIM_BUSY;
	status = packet_append(link, packet);
	sim_release(&link->file->turn);
	if (peer->is_self)
		receive_drain();
	if (status == EFA_REMOTE_RNR || status == EFA_REMOTE_BAD_QP)
		return status;
	if (peer->is_self ? inbox_has_packet() && !sim_clock_is_virtual() :
			    status == SIM_BUSY || needs_waking(link, packet))
		efasim_process_ring(peer->process, SIM_BELL_LOOK);
	return status;
}

static void landing_complete_oldest(struct sim_peer *peer)
{
	struct sim_landing *landing = peer->landings;

	peer->landings = landing->next;
	peer->awaited_since = peer->checks = 0;
	peer->was_woken = false;
	send_complete(landing->qp, &landing->cqe, landing->inflight);
	landing->next = spare_landings;
	spare_landings = landing;
	if (peer->landings)
		return;
	peer->landings_end = &peer->landings;
	if (awaited_peers == peer) {
		atomic_store_explicit(&awaited_peers, peer->next_awaited, memory_order_relaxed);
		return;
	}
	for (struct sim_peer *other = awaited_peers; other; other = other->next_awaited)
		if (other->next_awaited == peer)
			other->next_awaited = peer->next_awaited;
}

static void complete_landed(struct sim_peer *peer)
{
	const uint32_t head = atomic_load_explicit(&peer->inbox->head, memory_order_acquire);

	while (peer->landings && (int32_t)(head - peer->landings->position) > 0)
		landing_complete_oldest(peer);
}

/*
 * Lands the oldest payload that waits for @peer; the caller holds the inbox's @landing. If the link
 * has changed since the send, its process died and there is nothing to land.
 */
static bool land_oldest_payload(const struct sim_peer *peer)
{
	const struct sim_landing *landing = peer->landings;
	struct sim_arrival *arrival = inbox_at(peer->inbox, landing->position);
	struct sim_published published;
	struct sim_scatter scatter;

	if (landing->link->serial != landing->serial || sim_process_died(peer->process))
		return true;
	published = published_at(landing->link);
	if (receive_plan(&published, arrival->receive, arrival->length, &scatter))
		arrival->status = EFA_BAD_LKEY;
	else if (!write_payload(landing->link, &scatter, (const uint8_t *)(arrival + 1)))
		return false;
	arrival->flags &= ~ARRIVAL_HAS_PAYLOAD;
	return true;
}

static void landings_check_when_due(struct sim_event *event, uint64_t now);

static struct sim_event timer = { .run = landings_check_when_due };

static void wake_receiver(struct sim_peer *peer)
{
	const uint32_t head = atomic_load(&peer->inbox->head);
	const uint64_t now = efasim_now();

	if (!peer->was_woken) {
		efasim_process_ring(peer->process, SIM_BELL_LOOK);
		efasim_event_schedule(&timer, now + WOKEN_INTERVAL);
		peer->was_woken = true;
		peer->awaited_since = now;
	}
	peer->is_stopped = (peer->is_stopped && peer->stopped_at == head) ||
			   now - peer->awaited_since >= STOPPED_AFTER;
	peer->stopped_at = head;
	while (peer->landings && (peer->is_stopped || sim_process_died(peer->process)))
		landing_complete_oldest(peer);
}

void landings_flush(struct sim_peer *peer)
{
	complete_landed(peer);
	if (!peer->landings)
		return;
	atomic_store_explicit(&peer->inbox->polling, false, memory_order_relaxed);
	if (rdma_is_direct(peer) &&
	    sim_claim(&peer->inbox->landing, sim_self()->id) != SIM_CLAIM_BUSY) {
		complete_landed(peer);
		while (peer->landings && land_oldest_payload(peer))
			landing_complete_oldest(peer);
		sim_release(&peer->inbox->landing);
	}
	if (peer->landings)
		wake_receiver(peer);
}

static bool has_waited_long(struct sim_peer *peer)
{
	uint64_t now;

	if (++peer->checks % CHECKS_PER_READING && !sim_clock_is_virtual())
		return false;
	now = efasim_now();
	if (!peer->awaited_since)
		peer->awaited_since = now;
	return now - peer->awaited_since >= PATIENCE;
}

void landings_check(bool all)
{
	for (struct sim_peer *peer = awaited_peers, *next; peer; peer = next) {
		next = peer->next_awaited;
		complete_landed(peer);
		if (peer->landings && (all || has_waited_long(peer)))
			landings_flush(peer);
	}
}

static bool awaits_any(const struct sim_qp *qp)
{
	for (const struct sim_peer *peer = awaited_peers; peer; peer = peer->next_awaited)
		for (const struct sim_landing *landing = peer->landings; landing;
		     landing = landing->next)
			if (landing->qp == qp)
				return true;
	return false;
}

/*
 * The receiver may be waiting in the same way for this process, whose doorbell thread cannot get
 * the lock. So the loop also drains this process's inbox.
 */
void landings_finish(const struct sim_qp *qp)
{
	for (landings_check(true); awaits_any(qp); landings_check(true)) {
		receive_drain();
		efasim_yield();
	}
}

/* The timer goes on while there is traffic, so that a send seldom has to wake its thread. */
static void landings_check_when_due(struct sim_event *event, uint64_t now)
{
	bool again = true;

	if (engine_try_lock()) {
		landings_check(true);
		again = timer_is_set = timer_is_wanted || awaited_peers;
		timer_is_wanted = false;
		engine_unlock();
	}
	if (again)
		efasim_event_schedule(event, now + TIMER_INTERVAL);
}

void landing_await(struct sim_link *link, uint32_t position, struct sim_qp *qp,
		   const struct efa_cqe *cqe, struct sim_inflight *inflight)
{
	struct sim_landing *landing = spare_landings ? spare_landings : malloc(sizeof(*landing));
	struct sim_peer *peer = link->peer;

	if (unlikely(!landing)) {
		efasim_process_ring(peer->process, SIM_BELL_LOOK);
		send_complete(qp, cqe, inflight);
		return;
	}
	if (spare_landings)
		spare_landings = landing->next;
	*landing = (struct sim_landing){ link, link->serial, position, qp, *cqe, inflight, NULL };
	if (!peer->landings) {
		peer->next_awaited = awaited_peers;
		atomic_store_explicit(&awaited_peers, peer, memory_order_relaxed);
	}
	*peer->landings_end = landing;
	peer->landings_end = &landing->next;
	timer_is_wanted = true;
	if (unlikely(!timer_is_set)) {
		timer_is_set = true;
		efasim_event_schedule(&timer, efasim_now() + TIMER_INTERVAL);
	}
}

static void landing_after_fork_in_child(void)
{
	awaited_peers = NULL;
	timer_is_set = false;
}

__attribute__((constructor)) static void landing_on_load(void)
{
	pthread_atfork(NULL, NULL, landing_after_fork_in_child);
}
