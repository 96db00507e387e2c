// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/rnr.h"

#include "base/params.h"

void peer_post(struct packet *packet, bool more)
{
	struct io *io = peer_io(packet->peer);

	if (peer_can_post_now(packet->peer, &io->txq))
		txq_write_wqe(&io->txq, &io->endpoint->qp, packet);
	else
		peer_queue(packet);
	if (more)
		endpoint_leave_unrung(io->endpoint);
	else
		io_flush(io);
}

void rnr_back_off(struct packet *packet)
{
	struct peer *peer = packet->peer;
	const uint64_t first_delay = larger(params.timeout_interval, 1) * MICROSECOND;

	packet_queue_append(&peer->backlog, packet);
	if (peer->rnr == RNR_WAITING)
		return;
	peer->rnr_delay = smaller(peer->rnr == RNR_RETRYING ? 2 * peer->rnr_delay : first_delay,
				  params.max_timeout * MICROSECOND);
	/* The jitter keeps senders that were turned away together from coming back together. */
	peer->rnr_retry_at =
		time_now() + peer->rnr_delay / 2 + random_number() % (peer->rnr_delay / 2 + 1);
	peer->rnr = RNR_WAITING;
	peer->needs_recovery = true;
	list_append(&peer->peers->backing_off, &peer->in_backing_off);
	io_defer(peer_io(peer));
}

uint64_t rnr_retry_due(struct peers *peers, uint64_t now)
{
	uint64_t next = NEVER;

	list_for_each(peer, &peers->backing_off, struct peer, in_backing_off) {
		ASSERT(peer->rnr == RNR_WAITING && peer->backlog.first);
		if (peer->rnr_retry_at > now) {
			next = smaller(next, peer->rnr_retry_at);
			continue;
		}
		peer->rnr = RNR_RETRYING;
		list_remove(&peer->in_backing_off);
		packet_queue_drain(packet, &peer->backlog)
			peer_queue(packet);
	}
	return next;
}

void rnr_clear(struct peer *peer)
{
	peer->rnr = RNR_CLEAR;
	list_remove(&peer->in_backing_off);
}
