// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/send.h"

#include "rdm/peer/liveness.h"
#include "rdm/peer/pushback.h"
#include "rdm/peer/table.h"
#include "rdm/proto/arithmetic.h"
#include "rdm/xfer/report.h"
#include "rdm/xfer/run.h"
#include "rdm/xfer/show.h"

#define MAX_ATOMIC_SIZE 2048  /* that shm takes for every kind of atomic */
#define MAX_GDRCOPY_SIZE 3072 /* that shm copies out of a GPU when it is posted */
#define FORWARDED_FLAGS (FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA)

struct shm_send {
	uint8_t *bounce;     /* all of the data in host memory, or NULL if shm uses the buffer */
	bool has_posted_all; /* only a fence may be left to post */
	bool is_abandoned;
};

static struct shm_send *shm_send_state(struct transfer *transfer)
{
	return PROTOCOL_STATE(transfer, struct shm_send);
}

static ssize_t shm_inject(const struct shm_endpoint *endpoint, const struct call *call,
			  fi_addr_t to)
{
	SPARE_CAPTURES(endpoint->runtime);
	struct fid_ep *shm = endpoint->fid;
	const void *start = call->buffers->iov_base;
	const size_t length = call->buffers->iov_len;

	if (call->flags & FI_TAGGED)
		return call->flags & FI_REMOTE_CQ_DATA ?
			       fi_tinjectdata(shm, start, length, call->data, to, call->tag) :
			       fi_tinject(shm, start, length, to, call->tag);
	return call->flags & FI_REMOTE_CQ_DATA ? fi_injectdata(shm, start, length, call->data, to) :
						 fi_inject(shm, start, length, to);
}

bool shm_try_inject(struct shm_path *path, const struct call *call)
{
	struct endpoint *endpoint = path->transfers->endpoint;
	const size_t *limits = endpoint->options.limits;
	const bool tagged = call->flags & FI_TAGGED;
	struct peer *peer;

	if (!path->shm.fid || call->count != 1 ||
	    (call_region(call, 0) && call_region(call, 0)->accelerator) ||
	    call->buffers->iov_len >
		    smaller(limits[LIMIT_INJECT_MSG + tagged], limits[LIMIT_MSG + tagged]) ||
	    peers_get_by_index(path->transfers->peers, call->peer, &peer) ||
	    !shm_carries(peer, call->flags) || !list_is_empty(&peer->blocked_transfers) ||
	    pushback_blocks_sends(peer) || peer->fenced_operations ||
	    shm_inject(&path->shm, call, peer->shm->shm_address))
		return false;
	path->saw_activity = true;
	peer->shm->is_refusing = false;
	inspect_count_traffic(&endpoint->inspect, INSPECT_SHM, INSPECT_SENT,
			      call->buffers->iov_len);
	report_success(endpoint, call->context,
		       FI_SEND | (call->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION)),
		       call->buffers->iov_len);
	return true;
}

/* Whether shm would have the receiver copy from the GPU what it takes to be a buffered message. */
static bool shm_exposes_small_send(const struct transfer *transfer)
{
	if (!transfer->buffer.on_device || transfer->flags & FI_READ ||
	    transfer->length > SHM_MAX_BUFFERED)
		return false;
	return transfer->length > MAX_GDRCOPY_SIZE ||
	       !transfer->buffer.segments->region->gdr_mapping ||
	       !transfer_endpoint(transfer)->domain->shm->takes_gdr_mappings;
}

static void shm_send_start(struct transfer *transfer)
{
	struct shm_send *state = shm_send_state(transfer);
	const bool fetches = transfer->flags & FI_READ;
	struct iovec buffers[VECTOR_LIMIT];
	void *descriptors[VECTOR_LIMIT];

	/* An atomic goes in parts, so its result is gathered in a bounce buffer. */
	if (transfer->flags & FI_ATOMIC ?
		    !fetches :
		    shm_describe_buffer(&transfer->buffer, buffers, descriptors) &&
			    !shm_exposes_small_send(transfer))
		return;
	state->bounce = malloc(larger(transfer->length, 1));
	if (!state->bounce ||
	    (!fetches && copier_copy(&transfer->transfers->copier, &transfer->buffer, 0,
				     state->bounce, transfer->length, FROM_BUFFER, NULL)))
		transfer_abort(transfer, STATUS_COPY_FAILED);
}

static void shm_send_release(struct transfer *transfer)
{
	free(shm_send_state(transfer)->bounce);
}

/* Posts a message or an RMA, as one operation of shm. */
static ssize_t shm_post_whole(struct transfer *transfer, struct fid_ep *shm, fi_addr_t to)
{
	const uint64_t flags = FI_COMPLETION | (transfer->flags & FORWARDED_FLAGS);
	uint8_t *bounce = shm_send_state(transfer)->bounce;
	struct iovec buffers[VECTOR_LIMIT] = { { .iov_base = bounce,
						 .iov_len = transfer->length } };
	void *descriptors[VECTOR_LIMIT] = { NULL };
	const size_t count =
		bounce ? 1 : shm_describe_buffer(&transfer->buffer, buffers, descriptors);

#define COMMON_FIELDS                                                            \
	.msg_iov = buffers, .desc = descriptors, .iov_count = count, .addr = to, \
	.context = transfer, .data = transfer->data

	if (!count)
		return -FI_ECANCELED;
	if (transfer->flags & FI_RMA) {
		const struct fi_msg_rma rma = { COMMON_FIELDS, .rma_iov = transfer->remote,
						.rma_iov_count = transfer->remote_count };

		return transfer->flags & FI_READ ? fi_readmsg(shm, &rma, FI_COMPLETION) :
						   fi_writemsg(shm, &rma, flags);
	}
	if (transfer->flags & FI_TAGGED)
		return fi_tsendmsg(
			shm, &(struct fi_msg_tagged){ COMMON_FIELDS, .tag = transfer->tag }, flags);
	return fi_sendmsg(shm, &(struct fi_msg){ COMMON_FIELDS }, flags);
}

/*
 * Before 2.5, shm frees the buffer of a delivery-complete atomic twice, and later operations then
 * share that buffer. So there the atomic asks for nothing, and a fetch of nothing follows it. An
 * empty write would not do: shm completes that at once.
 */
static bool shm_needs_fence(const struct transfer *transfer)
{
	const uint64_t flags = FI_ATOMIC | FI_WRITE | FI_DELIVERY_COMPLETE;

	return (transfer->flags & flags) == flags && !library_is_at_least(2, 5);
}

static ssize_t shm_post_fence(struct transfer *transfer, struct fid_ep *shm, fi_addr_t to)
{
	struct fi_ioc nothing = { .addr = transfer->private_copy->bytes };
	const struct fi_msg_atomic fetch = { .msg_iov = &nothing,
					     .desc = &(void *){ NULL },
					     .iov_count = 1,
					     .addr = to,
					     .rma_iov = &(struct fi_rma_ioc){ 0 },
					     .datatype = FI_UINT8,
					     .op = FI_BOR,
					     .context = transfer };

	return fi_fetch_atomicmsg(shm, &fetch, &nothing, fetch.desc, 1, FI_COMPLETION);
}

/* Posts the next part of an atomic. *@size is how many bytes are left, and becomes the part's. */
static ssize_t shm_post_atomic(struct transfer *transfer, struct fid_ep *shm, fi_addr_t to,
			       uint64_t *size)
{
	const size_t element = arithmetic_size(ATOMIC_FETCH, transfer->datatype, FI_ATOMIC_READ);
	uint8_t *operands = transfer->private_copy->bytes + transfer->issued;
	uint8_t *bounce = shm_send_state(transfer)->bounce;
	uint64_t flags = FI_COMPLETION | (transfer->flags & FORWARDED_FLAGS);
	const struct fi_rma_iov *range = transfer->remote;
	uint64_t within = transfer->issued;

	for (; within >= range->len && *size; range++)
		within -= range->len;
	*size = smaller(range->len - within, MAX_ATOMIC_SIZE);
	if (transfer->issued + *size < transfer->length)
		flags &= ~FI_REMOTE_CQ_DATA;
	if (shm_needs_fence(transfer))
		flags &= ~FI_DELIVERY_COMPLETE;

	const size_t count = *size / element;
	const struct fi_ioc operand = { .addr = operands, .count = count };
	const struct fi_ioc compare = { .addr = operands + transfer->length, .count = count };
	struct fi_ioc result = { .addr = bounce ? bounce + transfer->issued : NULL,
				 .count = count };
	const struct fi_rma_ioc target = { .addr = range->addr + within,
					   .count = count,
					   .key = range->key };
	const struct fi_msg_atomic message = { .msg_iov = &operand,
					       .desc = &(void *){ NULL },
					       .iov_count = 1,
					       .addr = to,
					       .rma_iov = &target,
					       .rma_iov_count = 1,
					       .datatype = transfer->datatype,
					       .op = transfer->atomic_op,
					       .context = transfer,
					       .data = transfer->data };

	if (transfer->atomic_op >= FI_CSWAP)
		return fi_compare_atomicmsg(shm, &message, &compare, message.desc, 1, &result,
					    message.desc, 1, flags);
	return bounce ? fi_fetch_atomicmsg(shm, &message, &result, message.desc, 1, flags) :
			fi_atomicmsg(shm, &message, flags);
}

/* Moves what a read or a fetch has brought from the bounce buffer, once all of it is there. */
static void shm_land_result(struct transfer *transfer)
{
	uint8_t *bounce = shm_send_state(transfer)->bounce;

	if (bounce && transfer->flags & FI_READ && !transfer->status && !transfer->in_flight &&
	    transfer->issued == transfer->length &&
	    copier_copy(&transfer->transfers->copier, &transfer->buffer, 0, bounce,
			transfer->length, INTO_BUFFER, NULL))
		transfer_note_error(transfer, STATUS_COPY_FAILED);
}

static void shm_count_in_flight(struct transfer *transfer, int change)
{
	transfer->in_flight += change;
	transfer->peer->shm->in_flight += change;
	shm_path_of(transfer->peer)->in_flight += change;
}

void shm_on_send_done(void *context, int error)
{
	struct transfer *transfer = context;
	struct shm_path *path = shm_path_of(transfer->peer);

	ASSERT(transfer->in_flight);
	shm_count_in_flight(transfer, -1);
	path->saw_activity = true;
	if (shm_send_state(transfer)->is_abandoned) {
		if (!transfer->in_flight)
			transfer_free(transfer);
		return;
	}
	if (error)
		transfer_abort(transfer, STATUS_SHM_FAILED);
	/*
	 * shm may finish an operation inside the call that posts it, whose caller then carries on.
	 */
	if (path->shm.posting_context == transfer)
		return;
	shm_land_result(transfer);
	transfer_run(transfer);
}

/* Posts the transfer's next operation. Returns 0 or shm's negative error. */
static ssize_t shm_post_next(struct transfer *transfer, uint64_t *size)
{
	struct shm_endpoint *shm = &shm_path_of(transfer->peer)->shm;
	const fi_addr_t to = transfer->peer->shm->shm_address;
	SPARE_CAPTURES(shm->runtime);
	ssize_t error;

	shm_count_in_flight(transfer, 1);
	shm->posting_context = transfer;
	if (!(transfer->flags & FI_ATOMIC))
		error = shm_post_whole(transfer, shm->fid, to);
	else if (!shm_send_state(transfer)->has_posted_all)
		error = shm_post_atomic(transfer, shm->fid, to, size);
	else
		error = shm_post_fence(transfer, shm->fid, to);
	shm->posting_context = NULL;
	if (error)
		shm_count_in_flight(transfer, -1);
	return error;
}

static bool shm_send_advance(struct transfer *transfer)
{
	struct shm_send *state = shm_send_state(transfer);

	do {
		uint64_t size = transfer->length - transfer->issued;
		const ssize_t error = shm_post_next(transfer, &size);

		if (error && error != -FI_EAGAIN)
			transfer_abort(transfer, error == -FI_ECANCELED ? STATUS_REGION_CLOSED :
									  STATUS_SHM_FAILED);
		if (error)
			return false;
		transfer->is_started = true;
		if (state->has_posted_all)
			break;
		transfer->issued += size;
		state->has_posted_all = transfer->issued == transfer->length;
	} while ((!state->has_posted_all || shm_needs_fence(transfer)) && !transfer->is_aborted);
	transfer_note_delivered(transfer);
	shm_land_result(transfer);
	return true;
}

static const struct protocol shm_protocol = {
	.name = "shm",
	.shown_as = INSPECT_SHM,
	.start = shm_send_start,
	.advance = shm_send_advance,
	.release = shm_send_release,
	.bypasses_nic = true,
};

/*
 * shm has one queue for all peers. As on the NIC, its last eighth is for those with little in it.
 */
static bool shm_has_room_for(const struct peer *peer)
{
	const struct shm_path *path = shm_path_of(peer);
	const size_t depth = peer_endpoint(peer)->domain->shm->info->tx_attr->size;
	const size_t room = depth - smaller(path->in_flight, depth);

	return room > depth / 8 || path->shm.peers == 1 || peer->shm->in_flight <= room / 4;
}

/*
 * An operation that waited here would need the sender's next call to leave, where stock's would
 * not.
 */
int shm_submit(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	peer->shm->is_refusing = true;
	if (!list_is_empty(&peer->blocked_transfers) || !shm_has_room_for(peer))
		return -FI_EAGAIN;
	transfer->protocol = &shm_protocol;
	shm_send_start(transfer);
	if (!transfer->is_aborted && !shm_send_advance(transfer) && !transfer->is_aborted) {
		if (!transfer->is_started)
			return -FI_EAGAIN;
		transfer->needs = NEEDS_TO_SEND;
	}
	peer->shm->is_refusing = false;
	peer_note_activity(peer);
	transfer_run(transfer);
	return 0;
}

/* shm still has the transfer as a context, and might yet name it, so it is kept until the close. */
void shm_abandon_sends(struct peer *peer)
{
	list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
		if (!transfer_bypasses_nic(transfer) || !transfer->in_flight)
			continue;
		transfer_abort(transfer, STATUS_NO_SUCH_QP);
		transfer_report_to_initiator(transfer);
		shm_send_state(transfer)->is_abandoned = true;
		transfer_hide(transfer);
		list_remove(&transfer->in_blocked);
		list_unlink(&transfer->in_peer);
		list_append(&shm_path_of(peer)->abandoned, &transfer->in_peer);
	}
}
