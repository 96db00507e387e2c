// SPDX-License-Identifier: BSD-2-Clause
/* The RMA calls. An RMA that is a single work request needs no transfer. */
#include "rdm/api/rdm.h"
#include "rdm/eager.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/select.h"
#include "rdm/submit.h"
#include "rdm/xfer/run.h"

/* Returns the call's peer if the call is one RDMA that may be posted now, and otherwise NULL. */
static ALWAYS_INLINE struct peer *rma_peer(struct rdm *rdm, const struct call *call)
{
	const uint64_t needed = call->flags & (FI_READ | FI_WRITE | FI_REMOTE_CQ_DATA);
	const enum limit limit = call->flags & FI_INJECT ? LIMIT_INJECT_RMA : LIMIT_RMA;
	const size_t length = call->count == 1 ? call->buffers->iov_len : 0;
	struct peer *peer;

	if (!length || call->remote_count != 1 || length > call->remote->len ||
	    key_is_unreachable(call->remote->key) || call->flags & SLOW_RMA_FLAGS ||
	    length > rdm->base.options.limits[limit] ||
	    length > (call->flags & FI_READ ? rdm->max_read_size : rdm->max_write_size))
		return NULL;
	peer = peers_peek(&rdm->peers, rdm->base.av, call->peer);
	if (unlikely(!peer || needed & ~peer->rdma_flags || peer->bars_plain_rdma ||
		     peer_is_full(peer, &rdm->base) || peer->rnr == RNR_WAITING))
		return NULL;
	return peer;
}

/* Whether the NIC can use the call's one buffer where it is. */
static ALWAYS_INLINE bool rma_buffer_is_reachable(const struct rdm *rdm, const struct call *call)
{
	const struct region *region = call_region(call, 0);

	return region && region->nic.mr && !(call->flags & FI_INJECT) &&
	       (!(call->flags & FI_READ) || region->nic.access & ACCESS_LOCAL_WRITE) &&
	       region_holds(region, call->buffers->iov_base, call->buffers->iov_len) &&
	       (!region->accelerator || rdm->base.options.p2p != FI_HMEM_P2P_DISABLED);
}

/* Registered memory goes in place, unless it is a write that is short enough to go inline. */
static ALWAYS_INLINE bool rma_goes_in_place(const struct rdm *rdm, const struct call *call)
{
	return rma_buffer_is_reachable(rdm, call) &&
	       (call->buffers->iov_len > rdm->base.qp.inline_write_size || call->flags & FI_READ ||
		call_region(call, 0)->accelerator);
}

static ALWAYS_INLINE struct sge sge_of_call(const struct call *call)
{
	return sge_at(call->buffers->iov_base, call->buffers->iov_len,
		      call_region(call, 0)->nic.lkey);
}

/* Makes @packet the call's read or write of the local buffer @sge, and accepts the operation. */
static ALWAYS_INLINE void rma_fill_packet(struct rdm *rdm, struct peer *peer, struct packet *packet,
					  const struct call *call, struct sge sge)
{
	packet->op = call->flags & FI_READ ? OP_READ : OP_WRITE;
	packet->sge_count = 1;
	packet->sges[0] = sge;
	packet->remote_address = call->remote->addr;
	packet->rkey = (uint32_t)call->remote->key;
	packet->has_immediate = call->flags & FI_REMOTE_CQ_DATA && call->flags & FI_WRITE;
	packet->immediate = (uint32_t)call->data;
	eager_accept(rdm, peer, packet, call,
		     FI_RMA | (call->flags & (FI_READ | FI_WRITE | FI_COMPLETION)));
}

static ALWAYS_INLINE bool rma_post_fast(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	struct peer *peer = rdm->transfers.logs_protocols ? NULL : rma_peer(rdm, call);
	struct packet *packet = peer && txq_is_clear(&rdm->io.txq) && rma_goes_in_place(rdm, call) ?
					packet_get_spare(&rdm->io) :
					NULL;

	if (unlikely(!packet))
		return false;
	rma_fill_packet(rdm, peer, packet, call, sge_of_call(call));
	eager_post_now(
		rdm, peer, packet,
		&(struct send_wr){ .opcode = call->flags & FI_READ ? OPCODE_READ : OPCODE_WRITE,
				   .has_immediate = packet->has_immediate,
				   .immediate = packet->immediate,
				   .remote_address = packet->remote_address,
				   .rkey = packet->rkey,
				   .sges = packet->sges,
				   .sge_count = 1 },
		call);
	return true;
}

/* Unlike rma_post_fast(), this may grow the pool, and copies a small write of any host memory. */
static bool rma_post_single(struct rdm *rdm, const struct call *call)
{
	struct peer *peer = rma_peer(rdm, call);
	const struct region *region = peer ? call_region(call, 0) : NULL;
	const bool on_device = region && region->accelerator;
	const bool in_place = peer && rma_goes_in_place(rdm, call);
	const size_t length = peer ? call->buffers->iov_len : 0;
	struct packet *packet;

	if (!in_place && (!peer || call->flags & FI_READ || length > SMALL_SIZE || on_device))
		return false;
	packet = peer_has_room(peer, 1) ? peer_get_packet(peer, PACKET_SMALL, FOR_DATA) : NULL;
	if (!packet)
		return false;
	if (!in_place)
		copy_short(packet->bytes, call->buffers->iov_base, length);
	rma_fill_packet(rdm, peer, packet, call,
			in_place ? sge_of_call(call) : sge_at(packet->bytes, length, packet->lkey));
	peer_post(packet, call->flags & FI_MORE);
	if (unlikely(rdm->transfers.logs_protocols))
		select_log_choice(length, on_device ? MEMORY_P2P_GPU : MEMORY_HOST, &rdma_protocol);
	return true;
}

/* Takes as much of the remote ranges as the local buffers are long. */
static int rma_take_ranges(struct transfer *transfer, const struct call *call)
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

static __attribute__((noinline)) ssize_t rma_post_general(struct rdm *rdm, struct call *call)
{
	struct transfer *transfer;
	int error;

	if (rma_post_single(rdm, call))
		return 0;
	call->flags |= FI_RMA;
	error = submit_prepare(rdm, call, select_protocol, &transfer);
	if (error)
		return rdm_call_result(rdm, error);
	error = rma_take_ranges(transfer, call);
	if (error)
		transfer_free(transfer);
	else
		error = submit_launch(transfer);
	return rdm_call_result(rdm, error);
}

static ALWAYS_INLINE ssize_t rma_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t error = 0;

	endpoint_lock_to_post(endpoint);
	if (!rma_post_fast(endpoint, call))
		error = rma_post_general(rdm_of(endpoint), CALL_IN_MEMORY(call));
	lock_drop(&endpoint->lock);
	return error;
}

DEFINE_RMA_OPS(rdm_rma_ops, rma_post)
