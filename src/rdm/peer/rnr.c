// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/rnr.h"

#include "base/params.h"
#include "rdm/peer/ah.h"
#include "rdm/peer/show.h"

/* Each packet that gets through lets this many follow, so a full receiver refuses only a few. */
#define RETRY_GROWTH 4

/* A peer with fewer packets than this in flight is holding up nobody. */
#define FEW_PACKETS 2

/* A peer may fill up to this part of what is left of a reserve, of WQEs or of packets. */
#define RESERVE_SHARE 4

/* Control packets come before data, as they end transfers. Quiet peers come before busy ones. */
COLD struct packet *peer_get_reserved_packet(const struct peer *peer, enum packet_size size,
					     enum packet_use use)
{
	struct packet_pool *pool = &peer_io(peer)->pools[size];
	const uint32_t for_control = size == PACKET_SMALL ? pool->reserve / 4 : 0;
	uint32_t kept = for_control + peer->tx_packets * RESERVE_SHARE;

	if (use == FOR_CONTROL)
		kept = peer->tx_packets < FEW_PACKETS ? 0 : for_control / 2;
	return pool->spare_count > kept ? packet_pool_take(pool) : NULL;
}

static bool peer_is_alone(const struct peer *peer)
{
	const struct list *all = &peer->peers->all;

	return all->next == all->previous && table_count(&peer_endpoint(peer)->av->entries) <= 1;
}

bool peer_may_use_reserve(const struct peer *peer, uint32_t count)
{
	const struct txq *txq = &peer_io(peer)->txq;
	const uint32_t room = txq_room(txq);
	const uint32_t posted = peer->tx_packets - peer->backlog_count;

	/*
	 * An operation that needs most of the queue gains nothing by waiting for a reply to leave.
	 */
	if (!posted || (!peer->undelivered_operations && count > txq->depth / 2))
		return room;
	return peer_is_alone(peer) ? count <= room : posted + count <= room / RESERVE_SHARE;
}

static void rnr_start_delay(struct peer *peer)
{
	peer->rnr_delay = smaller(
		larger(2 * peer->rnr_delay, larger(params.timeout_interval, 1) * MICROSECOND),
		params.max_timeout * MICROSECOND);
	/* The jitter keeps senders that were turned away together from coming back together. */
	peer->rnr_retry_at =
		time_now() + peer->rnr_delay / 2 + random_number() % (peer->rnr_delay / 2 + 1);
	peer->peers->next_rnr_retry = smaller(peer->peers->next_rnr_retry, peer->rnr_retry_at);
	peer->rnr = RNR_WAITING;
	peer->needs_recovery = true;
}

void rnr_back_off(struct packet *packet)
{
	struct peer *peer = packet->peer;

	peer->backlog_count++;
	inspect_note_depth(&peer_endpoint(peer)->inspect, INSPECT_DEEPEST_BACKLOG,
			   peer->backlog_count);
	if (peer->rnr == RNR_WAITING) {
		packet_queue_append(&peer->backlog, packet);
		peer_show(peer);
		return;
	}
	packet_queue_prepend(&peer->backlog, packet);
	rnr_start_delay(peer);
	peer_show(peer);
	list_append(&peer->peers->backing_off, &peer->in_backing_off);
	io_defer(peer_io(peer));
}

void peer_queue(struct packet *packet)
{
	struct peer *peer = packet->peer;

	if (likely(peer->rnr != RNR_WAITING && (peer->ah || peer_take_ah(peer)))) {
		txq_append(&peer_io(peer)->txq, packet);
		return;
	}
	rnr_back_off(packet);
	if (!peer->ah)
		peer_watch(peer);
}

void peer_post(struct packet *packet, bool more)
{
	struct io *io = peer_io(packet->peer);

	if (peer_can_post_now(packet->peer, &io->txq)) {
		txq_write_wqe(&io->txq, &io->endpoint->qp, packet);
	} else {
		peer_queue(packet);
		more = false;
	}
	if (more)
		endpoint_leave_unrung(io->endpoint);
	else
		io_flush(io);
}

/* At least one packet leaves, so that a CQE will always come to release the next. */
static void rnr_release(struct peer *peer, uint32_t count)
{
	ASSERT(peer->rnr == RNR_RETRYING && peer->ah);
	do {
		peer->backlog_count--;
		txq_append(&peer_io(peer)->txq, packet_queue_take(&peer->backlog));
	} while (--count && peer->backlog_count && peer_has_room(peer, 1));
	if (!peer->backlog_count)
		peer->rnr = RNR_CLEAR;
}

uint64_t rnr_retry_due(struct peers *peers, uint64_t now)
{
	uint64_t next = NEVER;

	if (now < peers->next_rnr_retry)
		return list_is_empty(&peers->backing_off) ? NEVER : peers->next_rnr_retry;
	list_for_each(peer, &peers->backing_off, struct peer, in_backing_off) {
		ASSERT(peer->rnr == RNR_WAITING && peer->backlog_count);
		if (peer->rnr_retry_at <= now && !peer_take_ah(peer))
			rnr_start_delay(peer);
		if (peer->rnr_retry_at > now || !peer->ah) {
			next = smaller(next, peer->rnr_retry_at);
			continue;
		}
		peer->rnr = RNR_RETRYING;
		peer->needs_recovery = true;
		list_remove(&peer->in_backing_off);
		rnr_release(peer, 1);
	}
	return peers->next_rnr_retry = next;
}

void rnr_on_activity(struct peer *peer)
{
	if (peer->rnr == RNR_WAITING)
		return;
	peer->rnr_delay = 0;
	if (peer->rnr == RNR_RETRYING)
		rnr_release(peer, RETRY_GROWTH);
}

struct packet *rnr_take_backlog(struct peer *peer)
{
	peer->rnr = RNR_CLEAR;
	peer->backlog_count = 0;
	list_remove(&peer->in_backing_off);
	return packet_queue_take_all(&peer->backlog);
}
