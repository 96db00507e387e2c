/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sender's side of a packet: taking a receive for it, and seeing its payload into that buffer.
 *
 * On the device a send has landed by the time that it completes, whatever the receiver is doing.
 * Writing into another process takes a system call, which would be most of a small message's time.
 * So a receiver that is polling gets the payload through its inbox and lands it, and the send's CQE
 * waits for that. If that takes long, the sender lands the payload itself, and goes on doing so
 * until the receiver polls again.
 */
#ifndef SIM_LANDING_H
#define SIM_LANDING_H

#include "device/link.h"
#include "device/qp.h"

struct sim_work;

/* What a send or a write with immediate brings to its receiver. */
struct sim_packet {
	struct sim_arrival header;
	const struct iovec *parts;
	int part_count;
	bool lands_now;	 /* nobody will be polling for the sender's CQE */
	bool is_waiting; /* the payload is in another process's inbox, at @position */
	uint32_t position;
};

/*
 * Delivers @packet, and returns the sender's status or SIM_BUSY. The functions in this header run
 * under the device's lock.
 */
enum efa_status packet_deliver(struct sim_link *link, struct sim_packet *packet);

/* Whether a receive is posted that no packet has taken. Another sender may still be first. */
bool receive_is_ready(const struct sim_link *link);

/* Writes @cqe to @qp's send CQ once the packet at @position of @link's inbox has landed. */
void landing_await(struct sim_link *link, uint32_t position, struct sim_qp *qp,
		   const struct efa_cqe *cqe, struct sim_inflight *inflight);

/* Lands the payloads that wait for @peer, so that a later request does not pass them. */
void landings_flush(struct sim_peer *peer);

extern struct sim_peer *_Atomic awaited_peers;

/* Returns whether any send waits for its payload to land. Needs no lock. */
static inline bool landings_need_check(void)
{
	return atomic_load_explicit(&awaited_peers, memory_order_relaxed);
}

/*
 * Completes the sends that have landed. Lands the payloads that have waited long, or with @all,
 * every one.
 */
void landings_check(bool all);

/* Completes every send of @qp that waits for its payload to land, before the QP stops. */
void landings_finish(const struct sim_qp *qp);

#endif
