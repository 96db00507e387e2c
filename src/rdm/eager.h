/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the rest of the endpoint needs of eager.c: its calls, its poll, and one-packet operations.
 */
#ifndef RDM_EAGER_H
#define RDM_EAGER_H

#include "fabric/transfer_ops.h"
#include "rdm/endpoint.h"

extern struct fi_ops_msg rdm_message_ops;
extern struct fi_ops_tagged rdm_tagged_ops;

/* The progress() and read() of struct endpoint_kind. */
bool rdm_progress(struct endpoint *endpoint);
ssize_t rdm_read(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources);

/*
 * Returns @error. An error ends a batch of FI_MORE. A caller that gets -FI_EAGAIN is about to ask
 * again, so progress is made.
 */
static inline ssize_t rdm_call_result(struct rdm *rdm, int error)
{
	if (unlikely(error) && rdm->base.enabled)
		io_flush(&rdm->io);
	if (error == -FI_EAGAIN)
		rdm_progress(&rdm->base);
	return error;
}

/* The owner of a packet that is a whole message or a whole RDMA, and so has no transfer. */
extern const struct packet_owner eager_owner;

/* Accepts @call as the operation of @packet. @flags are those of its completion. */
static ALWAYS_INLINE void eager_accept(struct rdm *rdm, struct peer *peer, struct packet *packet,
				       const struct call *call, uint64_t flags)
{
	packet->context = call->context;
	packet->flags = flags;
	packet->length = call->buffers->iov_len;
	peer->undelivered_operations++;
	inspect_count_traffic(&rdm->base.inspect, flags & FI_RMA ? INSPECT_RDMA : INSPECT_EAGER,
			      INSPECT_SENT, packet->length);
	peer_address_packet(peer, packet, &eager_owner);
}

/*
 * Writes the WQE of an accepted packet for which peer_can_post_now() holds. @wr lacks only its id
 * and its destination. Unlike peer_post(), this makes no call.
 */
static ALWAYS_INLINE void eager_post_now(struct rdm *rdm, struct peer *peer, struct packet *packet,
					 struct send_wr *wr, const struct call *call)
{
	wr->id = txq_take_id(&rdm->io.txq, packet);
	wr->to = &peer->destination;
	wr->on_rings = call->is_exclusive;
	if (qp_post_send(&rdm->base.qp, wr, call->flags & FI_MORE) && !call->is_exclusive)
		endpoint_leave_unrung(&rdm->base);
}

#endif
