// SPDX-License-Identifier: BSD-2-Clause
/*
 * Long-read: the receiver fetches the data by RDMA read, and says when it is done.
 *
 *	request, with the sender's ranges  ->
 *	                                   <-  RDMA read, ...
 *	                                   <-  end of read
 *
 * A runting read sends its first bytes along, as a medium message would, to hide the round trip.
 * A receiver that cannot read answers with a NACK, and the sender goes on by long-CTS. We read even
 * into a buffer that the NIC cannot reach, by way of a bounce buffer, since old senders know no
 * NACK.
 */
#include "rdm/proto/protocols.h"

static void start(struct transfer *transfer)
{
	if (transfer->runt < transfer->length)
		transfer->needs |= NEEDS_END_OF_READ;
}

static bool send_requests(struct transfer *transfer)
{
	struct parsed request;

	request_of(transfer,
		   transfer->flags & FI_RMA ? TYPE_LONG_READ_WRITE :
		   transfer->runt	    ? TYPE_RUNT_READ :
					      TYPE_LONG_READ,
		   &request);
	for (uint32_t i = 0; i < transfer->buffer.count; i++) {
		const struct segment *segment = &transfer->buffer.segments[i];

		if (segment_was_closed(segment)) {
			transfer_abort(transfer, STATUS_REGION_CLOSED);
			return true;
		}
		request.sources[request.source_count++] =
			(struct fi_rma_iov){ (uintptr_t)segment->start, segment->length,
					     segment->region->nic.rkey };
	}
	return transfer->runt ? segments_send(transfer, &request, transfer->runt) :
				request_send(transfer, &request, 0, false);
}

bool long_read_on_end(struct peer *peer, const struct parsed *packet)
{
	struct transfer *transfer = transfer_find(
		peer, ((const struct wire_reply *)packet->bytes)->your_id, NEEDS_END_OF_READ);

	if (transfer) {
		transfer->needs &= ~NEEDS_END_OF_READ;
		transfer_run(transfer);
	}
	return true;
}

bool long_read_on_nack(struct peer *peer, const struct parsed *packet)
{
	struct transfer *transfer = transfer_find(
		peer, ((const struct wire_reply *)packet->bytes)->your_id, NEEDS_END_OF_READ);

	if (!transfer || transfer->needs & NEEDS_TURN)
		return true;
	transfer->restarted = true;
	transfer->requested = false;
	transfer->needs = NEEDS_TURN;
	transfer->protocol = &long_cts_protocol;
	transfer->protocol->start(transfer);
	transfer_run(transfer);
	return true;
}

/* The runt must be in before the NACK leaves, as the sender carries on from its end. */
static void resume(struct transfer *transfer, const struct parsed *request)
{
	segments_take(transfer, request);
	if (transfer->restarted && !(transfer->needs & NEEDS_SEGMENTS))
		transfer->needs |= NEEDS_TURN;
}

static void accept(struct transfer *transfer, const struct parsed *request)
{
	transfer->runt = transfer->issued = request->runt;
	transfer->limit = smaller(transfer->length, transfer->buffer.length);
	memcpy(transfer->remote, request->sources,
	       request->source_count * sizeof(struct fi_rma_iov));
	transfer->restarted =
		transfer->issued < transfer->limit && !transfer->peer->rdm->base.options.rdma;
	if (!transfer->restarted && (request->runt < request->length || !request->runt))
		transfer->reply = REPLY_END_OF_READ;
	if (!transfer->restarted && transfer->issued < transfer->limit) {
		data_expose_if_worthwhile(transfer, ACCESS_LOCAL_WRITE);
		transfer->needs |= NEEDS_TURN;
	}
	segments_expect(transfer, request->runt);
	resume(transfer, request);
}

static bool send_nack(struct transfer *transfer)
{
	if (!reply_send_kind(transfer, TYPE_READ_NACK))
		return false;
	/*
	 * A write starts over as a new request, so this end of it is done, and has nothing to
	 * report.
	 */
	if (transfer->role == ROLE_TARGET)
		transfer->flags &= ~FI_REMOTE_CQ_DATA;
	else
		transfer->needs |= NEEDS_RESTART;
	return true;
}

static bool advance(struct transfer *transfer)
{
	if (transfer->role == ROLE_INITIATOR)
		return send_requests(transfer);
	return transfer->restarted ? send_nack(transfer) : data_move_by_rdma(transfer, ACTION_READ);
}

const struct protocol long_read_protocol = { "long-read", start, accept, resume, advance };
