// SPDX-License-Identifier: BSD-2-Clause
/*
 * The long-read subprotocol: the receiver of a message, or the target of an emulated write, fetches
 * the data by RDMA read.
 *
 *	LONGREAD RTM or RTW, with the sender's ranges  ->
 *	                                               <-  RDMA read, ...
 *	                                               <-  EOR (end of read)
 *
 * A runting read sends its first bytes, the runt, as fragments, to hide the round trip. A receiver
 * that may not use RDMA answers with a READ_NACK, and the transfer goes on by long-CTS. A buffer
 * that the NIC cannot reach is still filled by reads, through a bounce buffer, because old senders
 * know no READ_NACK. Between efakit peers the reads include a guard (xfer/guard.h).
 */
#include "base/params.h"
#include "rdm/proto/fragments.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/request.h"
#include "rdm/xfer/guard.h"
#include "rdm/xfer/rdma.h"
#include "rdm/xfer/reply.h"

struct long_read {
	uint64_t runt; /* bytes */

	/* These are for the end that reads. */
	struct reassembly reassembly;
	bool sends_nack;
};

static struct long_read *long_read_state(struct transfer *transfer)
{
	return PROTOCOL_STATE(transfer, struct long_read);
}

static void long_read_start(struct transfer *transfer)
{
	if (long_read_state(transfer)->runt < transfer->length)
		transfer->needs |= NEEDS_EOR;
}

/* The runts of all messages to one peer share a budget of FI_EFA_RUNT_SIZE. */
static void runt_read_start(struct transfer *transfer)
{
	struct peer *peer = transfer->peer;
	const uint64_t runt =
		smaller(transfer->length, round_down(params.runt_size - peer->runt_bytes, 64));

	ASSERT(peer->runt_bytes < params.runt_size);
	long_read_state(transfer)->runt = runt;
	peer->runt_bytes += runt;
	long_read_start(transfer);
}

static void runt_read_release(struct transfer *transfer)
{
	ASSERT(transfer->peer->runt_bytes >= long_read_state(transfer)->runt);
	transfer->peer->runt_bytes -= long_read_state(transfer)->runt;
}

static bool long_read_send_requests(struct transfer *transfer)
{
	const uint64_t runt = long_read_state(transfer)->runt;
	const enum packet_type message_type = runt ? PKT_RUNTREAD_MSGRTM : PKT_LONGREAD_MSGRTM;
	struct parsed_packet request;

	request_init(transfer, transfer->flags & FI_RMA ? PKT_LONGREAD_RTW : message_type,
		     &request);
	request.runt = runt;
	guard_describe(transfer, &request);
	for (uint32_t i = 0; i < transfer->buffer.count; i++) {
		const struct segment *segment = &transfer->buffer.segments[i];

		if (segment_was_closed(segment)) {
			transfer_abort(transfer, STATUS_REGION_CLOSED);
			return true;
		}
		request.sources[request.source_count++] =
			(struct fi_rma_iov){ .addr = (uintptr_t)segment->start,
					     .len = segment->length,
					     .key = segment->region->nic.rkey };
	}
	return runt ? fragments_send(transfer, &request, runt) :
		      request_send(transfer, &request, 0, false);
}

void long_read_on_eor(struct transfer *transfer, const struct parsed_packet *packet)
{
	transfer->needs &= ~NEEDS_EOR;
}

void long_read_on_nack(struct transfer *transfer, const struct parsed_packet *packet)
{
	if (transfer->is_aborted)
		transfer->needs &= ~NEEDS_EOR;
	else if (!(transfer->needs & NEEDS_TO_SEND))
		long_cts_take_over_sender(transfer);
}

/* The end of what is read. A message that is longer than its receive is truncated. */
static uint64_t long_read_end(const struct transfer *transfer)
{
	return smaller(transfer->length, transfer->buffer.length);
}

static void long_read_resume(struct transfer *transfer, const struct parsed_packet *request)
{
	struct long_read *state = long_read_state(transfer);

	if (request->family == FAMILY_LONG_CTS && transfer->needs & NEEDS_LONGCTS_RTM) {
		long_cts_take_over_receiver(transfer, request, state->runt);
	} else if (request->family == FAMILY_LONG_READ && transfer->needs & NEEDS_FRAGMENTS) {
		fragments_take(transfer, &state->reassembly, request);
		/* The READ_NACK waits for the whole runt, as the sender carries on from its end. */
		if (state->sends_nack && !(transfer->needs & NEEDS_FRAGMENTS))
			transfer->needs |= NEEDS_TO_SEND;
	}
}

static void long_read_accept(struct transfer *transfer, const struct parsed_packet *request)
{
	struct long_read *state = long_read_state(transfer);
	const bool has_more = request->runt < long_read_end(transfer);

	state->runt = transfer->issued = request->runt;
	state->sends_nack = has_more && !transfer_endpoint(transfer)->options.rdma;
	memcpy(transfer->remote, request->sources,
	       request->source_count * sizeof(struct fi_rma_iov));
	if (!state->sends_nack && (request->runt < request->length || !request->runt))
		transfer->reply = REPLY_EOR;
	if (!state->sends_nack && has_more) {
		rdma_register_large(transfer, ACCESS_LOCAL_WRITE);
		guard_expect(transfer, request);
		transfer->needs |= NEEDS_TO_SEND;
	}
	fragments_expect(transfer, &state->reassembly, request->runt);
	long_read_resume(transfer, request);
}

static bool long_read_send_nack(struct transfer *transfer)
{
	if (!reply_send_type(transfer, PKT_READ_NACK))
		return false;
	/* A write starts over as a new request, so this end is done and has nothing to report. */
	if (transfer->role == ROLE_TARGET)
		transfer->flags &= ~FI_REMOTE_CQ_DATA;
	else
		transfer->needs |= NEEDS_LONGCTS_RTM;
	return true;
}

static bool long_read_advance(struct transfer *transfer)
{
	if (transfer->role == ROLE_INITIATOR)
		return long_read_send_requests(transfer);
	if (long_read_state(transfer)->sends_nack)
		return long_read_send_nack(transfer);
	return guard_read_first(transfer) && rdma_move(transfer, OP_READ, long_read_end(transfer));
}

const struct protocol long_read_protocol = {
	.name = "long-read",
	.shown_as = INSPECT_LONG_READ,
	.start = long_read_start,
	.accept = long_read_accept,
	.resume = long_read_resume,
	.advance = long_read_advance,
};

/* Only a sender has this protocol. Its receiver runs the one above. */
const struct protocol runt_read_protocol = {
	.name = "long-read",
	.shown_as = INSPECT_LONG_READ,
	.start = runt_read_start,
	.advance = long_read_advance,
	.release = runt_read_release,
};
