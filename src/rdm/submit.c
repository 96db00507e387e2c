// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/submit.h"

#include "base/params.h"
#include "rdm/peer/order.h"
#include "rdm/peer/pushback.h"
#include "rdm/shm/send.h"
#include "rdm/xfer/rdma.h"
#include "rdm/xfer/run.h"

static int check_segment_is_usable(const struct options *options, const struct segment *segment)
{
	const struct region *region = segment->region;

	if (segment->on_device && region_is_opaque(region) && options->p2p == FI_HMEM_P2P_DISABLED)
		return log_error(
			FI_EOPNOTSUPP,
			"only the NIC can move this dma-buf, and this endpoint forbids P2P");
	if (!segment->on_device || region->nic.mr)
		return 0;
	if (options->p2p == FI_HMEM_P2P_REQUIRED ||
	    (!options->cuda_permitted && !region->gdr_mapping))
		return log_error(
			FI_EOPNOTSUPP,
			"this endpoint may not bounce, and the NIC cannot reach the buffer: %s",
			region->why_unreachable);
	return 0;
}

int vector_of_call(const struct endpoint *endpoint, const struct call *call, struct vector *vector)
{
	int error = 0;

	if (call->count > VECTOR_LIMIT)
		return log_error(FI_EINVAL, "an operation has %d buffers at most", VECTOR_LIMIT);
	vector_init(vector);
	for (size_t i = 0; i < call->count; i++)
		if (!vector_add(vector, call->buffers[i].iov_base, call->buffers[i].iov_len,
				call_region(call, i)))
			return log_error(FI_EINVAL,
					 "a GPU buffer lies outside the region of its descriptor");
	for (uint32_t i = 0; vector->on_device && i < vector->count && !error; i++)
		error = check_segment_is_usable(&endpoint->options, &vector->segments[i]);
	return error;
}

static int check_length(const struct options *options, uint64_t flags, size_t length)
{
	const enum limit kind = flags & FI_ATOMIC ? LIMIT_ATOMIC :
				flags & FI_RMA	  ? LIMIT_RMA :
				flags & FI_TAGGED ? LIMIT_TAGGED :
						    LIMIT_MSG;
	const size_t limit = options->limits[flags & FI_INJECT ? kind + LIMIT_INJECT_MSG : kind];

	if (length <= limit)
		return 0;
	return log_error(FI_EMSGSIZE, "%zu bytes are beyond this endpoint's limit of %zu%s", length,
			 limit, flags & FI_INJECT ? " for FI_INJECT" : "");
}

/* With FI_INJECT the buffer is the caller's again on return, whatever kind of memory it is. */
static int transfer_copy_inject(struct transfer *transfer)
{
	struct packet_copy *copy =
		packet_copy_get(&transfer_io(transfer)->copies, transfer->length);
	int error;

	if (!copy)
		return -FI_EAGAIN;
	transfer->private_copy = copy;
	error = copier_copy(&transfer->transfers->copier, &transfer->buffer, 0, copy->bytes,
			    copy->size, FROM_BUFFER, NULL);
	vector_init(&transfer->buffer);
	vector_add(&transfer->buffer, copy->bytes, copy->size, NULL);
	return error;
}

/* As in stock, the endpoint's level applies to a write or an atomic whose call names none. */
static uint64_t delivery_flag_of(const struct endpoint *endpoint, uint64_t flags)
{
	if (flags & FI_WRITE && !(flags & (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)))
		flags |= endpoint->transmit.flags;
	return flags & RECEIPT_FLAGS ? FI_DELIVERY_COMPLETE : 0;
}

static int transfer_take_call(struct transfer *transfer, const struct call *call)
{
	const struct endpoint *endpoint = transfer_endpoint(transfer);
	int error = vector_of_call(endpoint, call, &transfer->buffer);

	transfer->context = call->context;
	transfer->flags = call->flags | delivery_flag_of(endpoint, call->flags);
	transfer->tag = call->tag;
	transfer->data = call->data;
	transfer->length = transfer->buffer.length;
	if (!error)
		error = check_length(&endpoint->options, call->flags, transfer->length);
	if (!error && call->flags & FI_INJECT && !(call->flags & FI_ATOMIC))
		error = transfer_copy_inject(transfer);
	return error;
}

int submit_prepare(struct rdm *rdm, const struct call *call, protocol_selector *select,
		   struct transfer **transfer)
{
	bool by_shm;
	struct peer *peer;
	int error;

	if (!rdm->base.enabled)
		return log_error(FI_EOPBADSTATE, "the endpoint is not enabled");
	if (call->flags & FI_TRIGGER)
		return log_error(FI_EBADFLAGS, "FI_TRIGGER is not supported");
	error = peers_get_by_index(&rdm->peers, call->peer, &peer);
	if (error)
		return error;
	if (call->flags & FI_SEND && pushback_blocks_sends(peer))
		return -FI_EAGAIN;
	by_shm = peer->shm && shm_carries(peer, call->flags);
	if (peer_is_full(peer, &rdm->base) || !transfers_reserve(&rdm->transfers))
		return -FI_EAGAIN;
	*transfer = transfer_create(&rdm->transfers, peer, ROLE_INITIATOR);
	error = transfer_take_call(*transfer, call);
	(*transfer)->shm_carries_kind = by_shm;
	(*transfer)->select = select;
	if (error)
		transfer_free(*transfer);
	return error;
}

/* The most packets that the transfer sends before it waits for its peer. */
static uint32_t transfer_first_flight(const struct transfer *transfer)
{
	const size_t unasked =
		transfer->buffer.on_device ?
			larger(params.runt_size, params.inter_max_medium_message_size) :
			params.inter_max_medium_message_size;

	if (transfer->flags & FI_RMA || (transfer->length > unasked && !transfer->buffer.on_device))
		return 1;
	return (uint32_t)(smaller(transfer->length, unasked) /
				  (transfer_io(transfer)->mtu - LONGEST_HEADER) +
			  1);
}

/* Whether the packet of an operation could be had. A larger one gets more as those complete. */
static bool transfer_has_packet(const struct transfer *transfer)
{
	struct packet *packet =
		transfer_get_packet(transfer, smaller(transfer->length + LONGEST_EAGER_HEADER,
						      transfer_io(transfer)->mtu));

	if (packet)
		packet_put(transfer_io(transfer), packet);
	return packet;
}

static int submit_to_nic(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	const bool is_ordered = !(transfer->flags & FI_RMA);
	const bool is_out_of_ids =
		is_ordered && peer->resync.state == RESYNC_IN_STEP && !order_has_room(peer);

	if (is_out_of_ids && peer->gaps)
		peer_defer(peer, WORK_GAPS);
	if (is_out_of_ids ? !peer->failure || !peer->has_lost_message :
			    !peer_admits(peer, transfer_first_flight(transfer)) ||
				    !transfer_has_packet(transfer))
		return -FI_EAGAIN;
	transfer->is_counted = true;
	peer->undelivered_operations++;
	if (is_out_of_ids) {
		/*
		 * All ids belong to messages that failed, and may stay so. This one fails as they
		 * did.
		 */
		transfer_abort(transfer, peer->failure);
		transfer_run(transfer);
	} else if (is_ordered) {
		transfer_start_in_turn(transfer);
	} else {
		transfer_start(transfer);
	}
	return 0;
}

static bool transfer_goes_by_shm(const struct transfer *transfer)
{
	const struct vector *buffer = &transfer->buffer;

	if (!transfer->shm_carries_kind || transfer_needs_order(transfer))
		return false;
	for (uint32_t i = 0; i < transfer->remote_count; i++)
		if (transfer->remote[i].key & KEY_AVOIDS_SHM)
			return false;
	/* An RMA has no order to keep, and the NIC does better than a copy through the host. */
	for (uint32_t i = 0; transfer->flags & FI_RMA && i < buffer->count; i++)
		if (buffer->segments[i].on_device && !buffer->segments[i].region->shm)
			return false;
	return true;
}

/* Starts the transfer, or returns -FI_EAGAIN. */
static int submit_start(struct transfer *transfer)
{
	const struct shm_peer *shm = transfer->peer->shm;

	if (shm && transfer_goes_by_shm(transfer))
		return shm_submit(transfer);
	/* A message that follows an atomic's completion must find it done, even through shm. */
	if (shm && shm->reach >= SHM_FOR_MESSAGES && transfer->flags & FI_ATOMIC)
		transfer->flags |= FI_DELIVERY_COMPLETE;
	return submit_to_nic(transfer);
}

static void transfer_hold_at_fence(struct transfer *transfer)
{
	transfer->needs = NEEDS_FENCE;
	transfer->is_counted = transfer->is_fenced = true;
	transfer->peer->undelivered_operations++;
	transfer->peer->fenced_operations++;
}

bool submit_release_fenced(struct peer *peer)
{
	bool has_earlier = peer->undelivered_operations > peer->fenced_operations;

	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (transfer->is_fenced && transfer->flags & FI_FENCE && has_earlier)
			return false;
		has_earlier |= transfer->role == ROLE_INITIATOR;
		if (!transfer->is_fenced)
			continue;
		transfer_uncount(transfer);
		transfer->needs = 0;
		if (submit_start(transfer)) {
			transfer_set_protocol(transfer, NULL);
			transfer_hold_at_fence(transfer);
			return false;
		}
	}
	peer_update_fast_path(peer);
	return true;
}

static void submit_behind_fence(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	const bool is_first = !peer->fenced_operations;

	transfer_hold_at_fence(transfer);
	if (!is_first || submit_release_fenced(peer))
		return;
	peer_update_fast_path(peer);
	peer_defer(peer, WORK_FENCED);
}

int submit_launch(struct transfer *transfer)
{
	struct io *io = transfer_io(transfer);
	const bool more = transfer->flags & FI_MORE;
	int error = 0;

	if (unlikely(transfer->flags & FI_FENCE || transfer->peer->fenced_operations))
		submit_behind_fence(transfer);
	else
		error = submit_start(transfer);
	if (error)
		transfer_free(transfer);
	if (!more)
		io_flush(io);
	return error;
}
