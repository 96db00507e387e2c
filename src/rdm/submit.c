// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/submit.h"

#include "rdm/peer/order.h"
#include "rdm/shm/send.h"
#include "rdm/xfer/run.h"

static int check_segment_is_usable(const struct options *options, const struct segment *segment)
{
	const struct region *region = segment->region;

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

static int transfer_take_call(struct transfer *transfer, const struct call *call)
{
	const struct endpoint *endpoint = transfer_endpoint(transfer);
	int error = vector_of_call(endpoint, call, &transfer->buffer);

	transfer->context = call->context;
	transfer->flags = call->flags;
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
	bool by_shm, needs_msg_id, is_out_of_ids;
	struct peer *peer;
	int error;

	if (!rdm->base.enabled)
		return log_error(FI_EOPBADSTATE, "the endpoint is not enabled");
	if (call->flags & UNSUPPORTED_FLAGS)
		return log_error(FI_EBADFLAGS,
				 "FI_FENCE, FI_TRIGGER and FI_COMMIT_COMPLETE are not supported");
	error = peers_get_by_index(&rdm->peers, call->peer, &peer);
	if (error)
		return error;
	by_shm = peer->shm && shm_carries(peer, call->flags);
	needs_msg_id = !by_shm && !(call->flags & FI_RMA);
	is_out_of_ids = needs_msg_id && !order_has_room(peer);
	if (is_out_of_ids && peer->gaps)
		peer_defer(peer, WORK_GAPS);
	if (rdm_tx_is_full(rdm) || (is_out_of_ids && !peer->failure) ||
	    !transfers_reserve(&rdm->transfers))
		return -FI_EAGAIN;
	*transfer = transfer_create(&rdm->transfers, peer, ROLE_INITIATOR);
	(*transfer)->has_msg_id = needs_msg_id && !is_out_of_ids;
	/* All ids belong to messages that failed, and may stay so. This one fails as they did. */
	if (is_out_of_ids)
		transfer_abort(*transfer, peer->failure);
	error = transfer_take_call(*transfer, call);
	/* An RMA has no order to keep, and the NIC does better than a copy through the host. */
	if (call->flags & FI_RMA && (*transfer)->buffer.on_device &&
	    !rdm->base.domain->shm->has_gpus)
		by_shm = false;
	(*transfer)->select = by_shm ? shm_select_protocol : select;
	if (error)
		transfer_free(*transfer);
	return error;
}

void submit_launch(struct transfer *transfer)
{
	struct io *io = transfer_io(transfer);
	const bool more = transfer->flags & FI_MORE;

	if (transfer->has_msg_id)
		transfer->msg_id = order_take_id(transfer->peer);
	transfer->transfers->undelivered_operations++;
	if (transfer->is_aborted)
		transfer_run(transfer);
	else
		transfer_start(transfer);
	if (!more)
		io_flush(io);
}
