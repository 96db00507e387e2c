// SPDX-License-Identifier: BSD-2-Clause
/*
 * Long-CTS: the receiver clears the sender to send a window at a time.
 *
 *	request, with the first data  ->
 *	                              <-  CTS
 *	data, data, ...               ->
 *	                              <-  CTS, and so on
 *
 * A stock sender replaces its credit with that of each CTS, so the next may leave only when the
 * last window has arrived whole.
 */
#include "base/params.h"
#include "rdm/proto/protocols.h"

/*
 * Even with the budget spent a transfer gets this many, so a sender that has stalled stops no
 * other.
 */
#define FEWEST_PACKETS 4

bool stream_send(struct transfer *transfer)
{
	while (transfer->issued < transfer->limit) {
		size_t size = transfer->limit - transfer->issued;
		struct packet *packet = data_gather(transfer, sizeof(struct wire_cts_data),
						    transfer->issued, &size, true);

		if (!packet)
			return false;
		*(struct wire_cts_data *)packet->bytes = (struct wire_cts_data){
			HEADER_OF(TYPE_CTS_DATA), .your_id = transfer->peer_id, .length = size,
			.offset = transfer->issued, .connection = connection_of(transfer)
		};
		transfer->issued += size;
		transfer_post(transfer, packet);
	}
	if (transfer->issued == transfer->length)
		transfer->needs &= ~NEEDS_CREDIT;
	return true;
}

bool long_cts_on_credit(struct peer *peer, const struct parsed *packet)
{
	const struct wire_cts *cts = (const void *)packet->bytes;
	struct transfer *transfer = transfer_find(peer, cts->your_id, NEEDS_CREDIT);

	if (!transfer || !transfer->requested) {
		reply_unknown(peer, cts->my_id);
		return true;
	}
	transfer->peer_id = cts->my_id;
	transfer->knows_peer_id = true;
	transfer->limit =
		transfer->issued + smaller(cts->credit, transfer->length - transfer->issued);
	transfer->needs |= NEEDS_TURN;
	transfer_run(transfer);
	return true;
}

/* Opens the next window, unless one is open that has yet to be announced. Returns its size. */
uint64_t stream_grant(struct transfer *transfer)
{
	struct rdm *rdm = transfer->peer->rdm;
	const uint32_t budget = rdm->inbox.slabs.count / 2,
		       payload = rdm->mtu - sizeof(struct wire_cts_data);
	uint64_t size;

	if (transfer->granted)
		return transfer->expected - transfer->arrived;
	size = smaller(params.tx_min_credits,
		       larger(budget - smaller(rdm->inbox.granted, budget), FEWEST_PACKETS));
	size = smaller(size * payload, transfer->length - transfer->arrived);
	transfer->granted = (uint32_t)(size / payload + 1);
	rdm->inbox.granted += transfer->granted;
	transfer->expected = transfer->arrived + size;
	transfer->needs |= NEEDS_STREAM;
	data_expect(transfer, transfer->arrived, size);
	return size;
}

bool stream_send_credit(struct transfer *transfer)
{
	struct wire_cts cts = { HEADER_OF(TYPE_CTS), .connection = connection_of(transfer),
				.your_id = transfer->peer_id, .my_id = transfer->id,
				.credit = stream_grant(transfer) };

	if (transfer->role == ROLE_INITIATOR)
		cts.flags |= FLAG_CTS_FOR_READ;
	return outbox_send_control(transfer->peer, &cts, sizeof(cts));
}

void stream_take(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size)
{
	if (!range_within(offset, size, 0, transfer->expected) ||
	    size > transfer->expected - transfer->arrived)
		return;
	data_scatter(transfer, offset, bytes, size);
	transfer->arrived += size;
	if (transfer->arrived < transfer->expected)
		return;
	data_flush(transfer);
	transfer->peer->rdm->inbox.granted -= transfer->granted;
	transfer->granted = 0;
	transfer->needs &= ~(NEEDS_STREAM | NEEDS_TURN);
	if (transfer->arrived < transfer->length)
		transfer->needs |= NEEDS_TURN;
}

bool long_cts_on_data(struct peer *peer, const struct parsed *packet)
{
	const struct wire_cts_data *header = (const void *)packet->bytes;
	struct transfer *transfer = transfer_find(peer, header->your_id, NEEDS_STREAM);

	if (transfer && header->length <= packet->payload_size) {
		stream_take(transfer, header->offset, packet->payload, header->length);
		transfer_run(transfer);
	}
	return true;
}

static void start(struct transfer *transfer)
{
	transfer->needs |= NEEDS_CREDIT | (wants_receipt(transfer) ? NEEDS_RECEIPT : 0);
}

static bool send_request(struct transfer *transfer)
{
	static const enum packet_type types[2][2] = { { TYPE_LONG_CTS, TYPE_ACKED_LONG_CTS },
						      { TYPE_LONG_CTS_WRITE,
							TYPE_ACKED_LONG_CTS_WRITE } };
	const bool is_write = transfer->flags & FI_RMA;
	const bool carries_on = transfer->restarted && !is_write;
	struct parsed request;

	request_of(transfer, types[is_write][wants_receipt(transfer)], &request);
	if (carries_on)
		request.flags |= FLAG_AFTER_NACK;
	/* The receiver always answers, so at least a byte must be left for it to ask for. */
	return request_send(transfer, &request, carries_on ? 0 : transfer->length - 1, false);
}

static bool advance(struct transfer *transfer)
{
	if (transfer->role != ROLE_INITIATOR)
		return stream_send_credit(transfer);
	return transfer->requested ? stream_send(transfer) : send_request(transfer);
}

static void accept(struct transfer *transfer, const struct parsed *request)
{
	transfer->expected = transfer->arrived +
			     smaller(request->payload_size, transfer->length - transfer->arrived);
	stream_take(transfer, transfer->arrived, request->payload,
		    transfer->expected - transfer->arrived);
}

void long_cts_restart(struct transfer *transfer, const struct parsed *request)
{
	transfer->protocol = &long_cts_protocol;
	transfer->peer_id = request->id;
	transfer->reply = request->acked ? REPLY_RECEIPT : REPLY_NONE;
	transfer->needs = 0;
	transfer->arrived = transfer->runt;
	accept(transfer, request);
}

const struct protocol long_cts_protocol = { "long-CTS", start, accept, NULL, advance };
