// SPDX-License-Identifier: BSD-2-Clause
/*
 * Within a node, shm does all the work of a transfer. What it has no room for yet waits its turn
 * here. GPU memory that it cannot reach goes by way of a copy in host memory.
 */
#include "rdm/proto/arithmetic.h"
#include "rdm/dispatch.h"
#include "rdm/shm/path.h"
#include "rdm/proto/protocols.h"

#define LONGEST_ATOMIC 2048 /* that shm takes of every kind */
#define PASSED_ON (FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA)

bool shm_send_quickly(struct rdm *rdm, const struct call *call)
{
	const struct iovec *buffer = call->buffers;
	const bool tagged = call->flags & FI_TAGGED;
	struct fid_ep *shm = rdm->local.shm.fid;
	struct peer *peer;
	fi_addr_t to;
	ssize_t status;

	if (!shm || call->count != 1 || call->flags & SLOW_PATH_FLAGS ||
	    (call_region(call, 0) && call_region(call, 0)->accelerator) ||
	    buffer->iov_len > smaller(rdm->base.options.limits[LIMIT_INJECT_MSG + tagged],
				      rdm->base.options.limits[LIMIT_MSG + tagged]) ||
	    peer_at(rdm, call->peer, &peer) || !local_carries(peer, call->flags) ||
	    !list_is_empty(&peer->blocked))
		return false;
	to = peer->neighbour->in_shm;
	if (call->flags & FI_REMOTE_CQ_DATA)
		status = tagged ? fi_tinjectdata(shm, buffer->iov_base, buffer->iov_len, call->data,
						 to, call->tag) :
				  fi_injectdata(shm, buffer->iov_base, buffer->iov_len, call->data,
						to);
	else
		status = tagged ?
				 fi_tinject(shm, buffer->iov_base, buffer->iov_len, to, call->tag) :
				 fi_inject(shm, buffer->iov_base, buffer->iov_len, to);
	if (status)
		return false;
	rdm->local.stirred = true;
	message_report(rdm, call->context,
		       FI_SEND | (call->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION)),
		       buffer->iov_len);
	return true;
}

static void start(struct transfer *transfer)
{
	struct iovec buffers[VECTOR_LIMIT];
	void *descriptors[VECTOR_LIMIT];
	const bool fetches = transfer->flags & FI_READ;

	/* An atomic goes in parts, and each has its own part of the result. */
	if (transfer->flags & FI_ATOMIC ? !fetches :
					  local_describe(&transfer->buffer, buffers, descriptors))
		return;
	transfer->stage = malloc(larger(transfer->length, 1));
	if (!transfer->stage ||
	    (!fetches && copier_copy(&transfer->peer->rdm->copier, &transfer->buffer, 0,
				     transfer->stage, transfer->length, FROM_BUFFER, NULL)))
		transfer_abort(transfer, STATUS_COPY_FAILED);
}

static ssize_t post_whole(struct transfer *transfer, struct fid_ep *shm, fi_addr_t to)
{
	const uint64_t flags = FI_COMPLETION | (transfer->flags & PASSED_ON);
	struct iovec buffers[VECTOR_LIMIT] = { { transfer->stage, transfer->length } };
	void *descriptors[VECTOR_LIMIT] = { NULL };
	const size_t count =
		transfer->stage ? 1 : local_describe(&transfer->buffer, buffers, descriptors);
	const struct fi_msg_rma rma = { buffers,  descriptors,	    count,
					to,	  transfer->remote, transfer->remote_count,
					transfer, transfer->data };

	if (!count)
		return -FI_ECANCELED;
	if (transfer->flags & FI_RMA)
		return transfer->flags & FI_READ ? fi_readmsg(shm, &rma, FI_COMPLETION) :
						   fi_writemsg(shm, &rma, flags);
	if (transfer->flags & FI_TAGGED)
		return fi_tsendmsg(shm,
				   &(struct fi_msg_tagged){ buffers, descriptors, count, to,
							    transfer->tag, 0, transfer,
							    transfer->data },
				   flags);
	return fi_sendmsg(
		shm, &(struct fi_msg){ buffers, descriptors, count, to, transfer, transfer->data },
		flags);
}

/*
 * Before 2.5, shm frees the buffer of a delivery-complete atomic twice, and later operations then
 * share it. So there the atomic asks for nothing, and an empty write after it does.
 */
static bool needs_fence(const struct transfer *transfer)
{
	return (transfer->flags & (FI_ATOMIC | FI_WRITE | FI_DELIVERY_COMPLETE)) ==
		       (FI_ATOMIC | FI_WRITE | FI_DELIVERY_COMPLETE) &&
	       !library_is_at_least(2, 5);
}

static ssize_t post_fence(struct transfer *transfer, struct fid_ep *shm, fi_addr_t to)
{
	const struct fi_rma_iov nothing = { transfer->remote->addr, 0, transfer->remote->key };

	return fi_writemsg(shm,
			   &(struct fi_msg_rma){ &(struct iovec){ NULL, 0 }, &(void *){ NULL }, 1,
						 to, &nothing, 1, transfer, 0 },
			   FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

/* Posts the next *@size bytes or fewer. */
static ssize_t post_atomic(struct transfer *transfer, struct fid_ep *shm, fi_addr_t to,
			   uint64_t *size)
{
	const size_t element = arithmetic_size(ATOMIC_FETCH, transfer->datatype, FI_ATOMIC_READ);
	uint8_t *operands = transfer->private_copy->bytes + transfer->issued;
	const struct fi_rma_iov *range = transfer->remote;
	uint64_t within = transfer->issued, flags = FI_COMPLETION | (transfer->flags & PASSED_ON);

	for (; within >= range->len && *size; range++)
		within -= range->len;
	*size = smaller(range->len - within, LONGEST_ATOMIC);
	if (transfer->issued + *size < transfer->length)
		flags &= ~FI_REMOTE_CQ_DATA;
	if (needs_fence(transfer))
		flags &= ~FI_DELIVERY_COMPLETE;

	const size_t count = *size / element;
	const struct fi_msg_atomic message = { &(struct fi_ioc){ operands, count },
					       &(void *){ NULL },
					       1,
					       to,
					       &(struct fi_rma_ioc){ range->addr + within, count,
								     range->key },
					       1,
					       transfer->datatype,
					       transfer->operation,
					       transfer,
					       transfer->data };
	struct fi_ioc result = { transfer->stage ? transfer->stage + transfer->issued : NULL,
				 count };

	if (transfer->operation >= FI_CSWAP)
		return fi_compare_atomicmsg(shm, &message,
					    &(struct fi_ioc){ operands + transfer->length, count },
					    message.desc, 1, &result, message.desc, 1, flags);
	return transfer->stage ?
		       fi_fetch_atomicmsg(shm, &message, &result, message.desc, 1, flags) :
		       fi_atomicmsg(shm, &message, flags);
}

static void land(struct transfer *transfer)
{
	if (transfer->stage && transfer->flags & FI_READ && !transfer->status && !transfer->busy &&
	    transfer->issued == transfer->length &&
	    copier_copy(&transfer->peer->rdm->copier, &transfer->buffer, 0, transfer->stage,
			transfer->length, INTO_BUFFER, NULL))
		transfer_note_error(transfer, STATUS_COPY_FAILED);
}

void shm_on_done(void *context, int error)
{
	struct transfer *transfer = context;

	transfer->busy--;
	transfer->peer->rdm->local.stirred = true;
	if (error)
		transfer_abort(transfer, STATUS_SHM_FAILED);
	/* Otherwise this is inside advance(), which goes on with it. */
	if (transfer->peer->rdm->local.shm.posting_context == transfer)
		return;
	land(transfer);
	transfer_run(transfer);
}

static bool advance(struct transfer *transfer)
{
	const struct neighbour *neighbour = transfer->peer->neighbour;
	struct shm_endpoint *shm = &transfer->peer->rdm->local.shm;

	do {
		uint64_t size = transfer->length - transfer->issued;
		ssize_t status;

		transfer->busy++;
		shm->posting_context = transfer;
		if (!(transfer->flags & FI_ATOMIC))
			status = post_whole(transfer, shm->fid, neighbour->in_shm);
		else if (!transfer->requested)
			status = post_atomic(transfer, shm->fid, neighbour->in_shm, &size);
		else
			status = post_fence(transfer, shm->fid, neighbour->in_shm);
		shm->posting_context = NULL;
		if (status) {
			transfer->busy--;
			if (status != -FI_EAGAIN)
				transfer_abort(transfer, status == -FI_ECANCELED ?
								 STATUS_REGION_CLOSED :
								 STATUS_SHM_FAILED);
			return false;
		}
		if (transfer->requested)
			break;
		transfer->issued += size;
		transfer->requested = transfer->issued == transfer->length;
	} while ((!transfer->requested || needs_fence(transfer)) && !transfer->aborted);
	transfer_note_delivered(transfer);
	land(transfer);
	return true;
}

const struct protocol shm_protocol = { "shm", start, NULL, NULL, advance };
