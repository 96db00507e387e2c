// SPDX-License-Identifier: BSD-2-Clause
/* The RMA calls. One that is a single work request needs no transfer. */
#include "rdm/proto/protocols.h"
#include "rdm/proto/select.h"

/* Takes as much of the remote ranges as the local buffers are long. */
static int take_ranges(struct transfer *transfer, const struct call *call)
{
	uint64_t left = transfer->length;

	if (!call->remote_count || call->remote_count > VECTOR_LIMIT)
		return log_error(FI_EINVAL, "an RMA has from 1 to %d remote ranges", VECTOR_LIMIT);
	for (size_t i = 0; i < call->remote_count; i++) {
		struct fi_rma_iov range = call->remote[i];

		range.len = smaller(range.len, left);
		left -= range.len;
		if (range.len || (!transfer->length && !i))
			transfer->remote[transfer->remote_count++] = range;
	}
	return left ? log_error(FI_EINVAL, "an RMA's remote ranges are shorter than its buffers") :
		      0;
}

/* Returns the peer if the NICs can do the call as one request, and nothing stands in its way. */
static ALWAYS_INLINE struct peer *rdma_peer(struct rdm *rdm, const struct call *call)
{
	const uint64_t needed = call->flags & (FI_READ | FI_WRITE | FI_REMOTE_CQ_DATA);
	const size_t length = call->count == 1 ? call->buffers->iov_len : 0;
	struct peer *peer;

	if (!length || call->remote_count != 1 || length > call->remote->len ||
	    key_is_unreachable(call->remote->key) || call->flags & UNSUPPORTED_FLAGS ||
	    length > rdm->base.options
			     .limits[call->flags & FI_INJECT ? LIMIT_INJECT_RMA : LIMIT_RMA] ||
	    length > (call->flags & FI_READ ? rdm->largest_read : rdm->largest_write) ||
	    call->peer >= rdm->peers.index_room)
		return NULL;
	peer = rdm->peers.by_index[call->peer];
	if (unlikely(!peer || needed & ~peer->rdma_flags || peer->neighbour ||
		     !peers_are_current(rdm) || rdm->operations >= rdm->base.transmit.size ||
		     peer->packets >= PACKETS_PER_PEER || !list_is_empty(&peer->blocked) ||
		     !outbox_is_clear(rdm, peer)))
		return NULL;
	return peer;
}

/* Whether the NIC can use the call's one buffer where it is. */
static ALWAYS_INLINE bool is_in_reach(const struct rdm *rdm, const struct call *call)
{
	const struct region *region = call_region(call, 0);

	return region && region->nic.mr && !(call->flags & FI_INJECT) &&
	       (!(call->flags & FI_READ) || region->nic.access & ACCESS_LOCAL_WRITE) &&
	       region_holds(region, call->buffers->iov_base, call->buffers->iov_len) &&
	       (!region->accelerator || rdm->base.options.p2p != FI_HMEM_P2P_DISABLED);
}

/* Makes @packet the call's read or write of the local buffer @sge. It may have to be sent again. */
static ALWAYS_INLINE void make_rdma(struct rdm *rdm, struct peer *peer, struct packet *packet,
				    const struct call *call, struct sge sge)
{
	packet->action = call->flags & FI_READ ? ACTION_READ : ACTION_WRITE;
	packet->sge_count = 1;
	packet->sges[0] = sge;
	packet->remote_address = call->remote->addr;
	packet->remote_key = (uint32_t)call->remote->key;
	packet->has_immediate = call->flags & FI_REMOTE_CQ_DATA && call->flags & FI_WRITE;
	packet->immediate = (uint32_t)call->data;
	packet->context = call->context;
	packet->flags = FI_RMA | (call->flags & (FI_READ | FI_WRITE | FI_COMPLETION));
	packet->length = sge.length;
	rdm->operations++;
	outbox_adopt(rdm, peer, packet, FOR_RMA);
}

/* Registered memory goes in place, unless it is a write that is short enough to go inline. */
static ALWAYS_INLINE bool goes_in_place(const struct rdm *rdm, const struct call *call)
{
	return is_in_reach(rdm, call) &&
	       (call->buffers->iov_len > rdm->base.qp.inline_write_size || call->flags & FI_READ ||
		call_region(call, 0)->accelerator);
}

static ALWAYS_INLINE struct sge sge_of_call(const struct call *call)
{
	return sge_at(call->buffers->iov_base, call->buffers->iov_len,
		      call_region(call, 0)->nic.lkey);
}

static ALWAYS_INLINE bool rma_post_fast(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	struct peer *peer = rdm->logs_choices ? NULL : rdma_peer(rdm, call);
	struct packet *packet = peer && goes_in_place(rdm, call) ? packet_get_spare(rdm) : NULL;

	if (unlikely(!packet))
		return false;
	make_rdma(rdm, peer, packet, call, sge_of_call(call));
	outbox_post_now(
		rdm, peer, packet,
		&(struct send_wr){ .opcode = call->flags & FI_READ ? OPCODE_READ : OPCODE_WRITE,
				   .has_immediate = packet->has_immediate,
				   .immediate = packet->immediate,
				   .remote_address = packet->remote_address,
				   .rkey = packet->remote_key,
				   .sges = packet->sges,
				   .sge_count = 1 },
		call);
	return true;
}

/* As above; and a small write of host memory, which may be an inject or unregistered, is copied. */
static bool rma_quickly(struct rdm *rdm, const struct call *call)
{
	struct peer *peer = rdma_peer(rdm, call);
	const struct region *region = peer ? call_region(call, 0) : NULL;
	const bool on_device = region && region->accelerator,
		   in_place = peer && goes_in_place(rdm, call);
	const size_t length = peer ? call->buffers->iov_len : 0;
	struct packet *packet;

	if (!in_place && (!peer || call->flags & FI_READ || length > SMALL_SIZE || on_device))
		return false;
	packet = packet_get(rdm, PACKET_SMALL, false);
	if (!packet)
		return false;
	if (!in_place)
		copy_short(packet->bytes, call->buffers->iov_base, length);
	make_rdma(rdm, peer, packet, call,
		  in_place ? sge_of_call(call) : sge_at(packet->bytes, length, packet->lkey));
	outbox_post(packet, call->flags & FI_MORE);
	if (unlikely(rdm->logs_choices))
		select_log_choice(length, on_device ? "P2P GPU" : "host", &rdma_protocol);
	return true;
}

static __attribute__((noinline)) ssize_t rma_anything(struct rdm *rdm, struct call *call)
{
	struct transfer *transfer;
	int status;

	if (rma_quickly(rdm, call))
		return 0;
	call->flags |= FI_RMA;
	status = transfer_prepare(rdm, call, false, &transfer);
	if (status)
		return status;
	status = take_ranges(transfer, call);
	if (status)
		transfer_free(transfer);
	else
		transfer_launch(transfer, select_protocol);
	return status;
}

static ALWAYS_INLINE ssize_t rma_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t status = 0;

	endpoint_lock_to_post(endpoint);
	if (!rma_post_fast(endpoint, call))
		status = rma_anything(rdm_of(endpoint), CALL_IN_MEMORY(call));
	lock_drop(&endpoint->lock);
	return status;
}

DEFINE_RMA_OPS(rdm_rma_ops, rma_post)
