// SPDX-License-Identifier: BSD-2-Clause
/* Turning a call of the application's into a transfer. */
#include "rdm/dispatch.h"
#include "rdm/shm/path.h"
#include "rdm/proto/protocols.h"

static int check_reach(const struct rdm *rdm, const struct segment *segment)
{
	const struct options *options = &rdm->base.options;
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

int vector_of_call(const struct rdm *rdm, const struct call *call, struct vector *vector)
{
	int status = 0;

	if (call->count > VECTOR_LIMIT)
		return log_error(FI_EINVAL, "an operation has %d buffers at most", VECTOR_LIMIT);
	vector_init(vector);
	for (size_t i = 0; i < call->count; i++)
		if (!vector_add(vector, call->buffers[i].iov_base, call->buffers[i].iov_len,
				call_region(call, i)))
			return log_error(FI_EINVAL,
					 "a GPU buffer lies outside the region of its descriptor");
	for (uint32_t i = 0; vector->on_device && i < vector->count && !status; i++)
		status = check_reach(rdm, &vector->segments[i]);
	return status;
}

static int check_length(const struct rdm *rdm, uint64_t flags, size_t length)
{
	const enum limit kind = flags & FI_ATOMIC ? LIMIT_ATOMIC :
				flags & FI_RMA	  ? LIMIT_RMA :
				flags & FI_TAGGED ? LIMIT_TAGGED :
						    LIMIT_MSG;
	const size_t limit =
		rdm->base.options.limits[flags & FI_INJECT ? kind + LIMIT_INJECT_MSG : kind];

	if (length <= limit)
		return 0;
	return log_error(FI_EMSGSIZE, "%zu bytes are beyond this endpoint's limit of %zu%s", length,
			 limit, flags & FI_INJECT ? " for FI_INJECT" : "");
}

/* With FI_INJECT the buffer is the caller's again on return, whatever memory it is. */
static int take_private_copy(struct transfer *transfer)
{
	struct rdm *rdm = transfer->peer->rdm;
	struct held *copy = held_get(rdm, transfer->length);
	int status;

	if (!copy)
		return -FI_EAGAIN;
	transfer->private_copy = copy;
	status = copier_copy(&rdm->copier, &transfer->buffer, 0, copy->bytes, copy->size,
			     FROM_BUFFER, NULL);
	vector_init(&transfer->buffer);
	vector_add(&transfer->buffer, copy->bytes, copy->size, NULL);
	return status;
}

static int describe(struct transfer *transfer, const struct call *call)
{
	int status = vector_of_call(transfer->peer->rdm, call, &transfer->buffer);

	transfer->context = call->context;
	transfer->flags = call->flags;
	transfer->tag = call->tag;
	transfer->data = call->data;
	transfer->length = transfer->buffer.length;
	if (!status)
		status = check_length(transfer->peer->rdm, call->flags, transfer->length);
	if (!status && call->flags & FI_INJECT && !(call->flags & FI_ATOMIC))
		status = take_private_copy(transfer);
	return status;
}

int transfer_prepare(struct rdm *rdm, const struct call *call, bool ordered,
		     struct transfer **transfer)
{
	struct peer *peer;
	bool by_shm, out_of_ids;
	int status;

	if (!rdm->base.enabled)
		return log_error(FI_EOPBADSTATE, "the endpoint is not enabled");
	if (call->flags & UNSUPPORTED_FLAGS)
		return log_error(FI_EBADFLAGS,
				 "FI_FENCE, FI_TRIGGER and FI_COMMIT_COMPLETE are not supported");
	status = peer_at(rdm, call->peer, &peer);
	if (status)
		return status;
	by_shm = local_carries(peer, call->flags);
	ordered &= !by_shm;
	out_of_ids = ordered && !order_has_room(peer);
	if (out_of_ids && peer->gaps)
		peer_add_duty(peer, DUTY_GAPS);
	if (rdm->operations >= rdm->base.transmit.size || (out_of_ids && !peer->failure) ||
	    !transfer_reserve(rdm))
		return (int)rdm_try_again(rdm);
	*transfer = transfer_take(peer, ROLE_INITIATOR);
	(*transfer)->ordered = ordered && !out_of_ids;
	/*
	 * The window is full of messages that failed, and may stay so. This one fails as they did.
	 */
	if (out_of_ids)
		transfer_abort(*transfer, peer->failure);
	status = describe(*transfer, call);
	/* RMA has no order to keep, and the NIC does better than a copy through the host. */
	(*transfer)->by_shm = by_shm && !(call->flags & FI_RMA && (*transfer)->buffer.on_device &&
					  !rdm->base.domain->shm->has_gpus);
	if (status)
		transfer_free(*transfer);
	return status;
}

void transfer_start(struct transfer *transfer)
{
	transfer->protocol = transfer->by_shm ? &shm_protocol : transfer->choose(transfer);
	if (transfer->protocol) {
		transfer->needs = NEEDS_TURN;
		transfer->protocol->start(transfer);
	} else {
		transfer->needs = NEEDS_HANDSHAKE;
		handshake_ask(transfer->peer);
	}
	transfer_run(transfer);
}

void transfer_launch(struct transfer *transfer,
		     const struct protocol *(*choose)(struct transfer *transfer))
{
	struct rdm *rdm = transfer->peer->rdm;
	const bool more = transfer->flags & FI_MORE;

	if (transfer->ordered)
		transfer->message = order_take(transfer->peer);
	rdm->operations++;
	transfer->choose = choose;
	if (transfer->aborted)
		transfer_run(transfer);
	else
		transfer_start(transfer);
	if (!more)
		outbox_flush(rdm);
}
