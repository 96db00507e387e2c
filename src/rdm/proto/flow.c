// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/flow.h"

#include "base/params.h"
#include "rdm/peer/control.h"
#include "rdm/xfer/ids.h"
#include "rdm/xfer/staging.h"

/* A window has this many packets even with the budget spent, so a stalled sender stops no other. */
#define MIN_WINDOW_PACKETS 4

void flow_on_cts(struct transfer *transfer, const struct parsed_packet *packet)
{
	const struct wire_cts *cts = (const void *)packet->bytes;

	transfer->peer_id = cts->my_id;
	transfer->has_peer_id = true;
	flow_of(transfer)->cleared =
		transfer->issued + smaller(cts->credit, transfer->length - transfer->issued);
	transfer->needs |= NEEDS_TO_SEND;
}

bool flow_send_data(struct transfer *transfer)
{
	const struct cts_flow *flow = flow_of(transfer);

	ASSERT(flow->cleared <= transfer->length);
	while (transfer->issued < flow->cleared) {
		size_t size = flow->cleared - transfer->issued;
		struct packet *packet = staging_gather(transfer, sizeof(struct wire_ctsdata),
						       transfer->issued, &size, true);

		if (!packet)
			return false;
		*(struct wire_ctsdata *)packet->bytes = (struct wire_ctsdata){
			CONTROL_HEADER(PKT_CTSDATA, transfer->peer),
			.your_id = transfer->peer_id,
			.length = size,
			.offset = transfer->issued,
		};
		transfer->issued += size;
		transfer_queue_packet(transfer, packet);
	}
	if (transfer->issued == transfer->length)
		transfer->needs &= ~NEEDS_CTS;
	return true;
}

/* All open windows together may fill half of the receive buffers. */
static uint64_t flow_window_packets(const struct transfers *transfers)
{
	const uint32_t budget = transfers->io->rxq.slabs.count / 2;

	return smaller(
		params.tx_min_credits,
		larger(budget - smaller(transfers->cts_credits, budget), MIN_WINDOW_PACKETS));
}

uint64_t flow_open_window(struct transfer *transfer)
{
	const uint32_t payload = transfer_io(transfer)->mtu - sizeof(struct wire_ctsdata);
	struct cts_flow *flow = flow_of(transfer);
	uint64_t size;

	if (flow->credits)
		return flow->cleared - flow->arrived;
	size = smaller(flow_window_packets(transfer->transfers) * payload,
		       transfer->length - flow->arrived);
	flow->credits = (uint32_t)(size / payload + 1);
	flow->cleared = flow->arrived + size;
	transfer->transfers->cts_credits += flow->credits;
	transfer->needs |= NEEDS_CTSDATA;
	staging_begin_range(transfer, flow->arrived, size);
	return size;
}

bool flow_send_cts(struct transfer *transfer)
{
	struct wire_cts cts = {
		CONTROL_HEADER(PKT_CTS, transfer->peer),
		.your_id = transfer->peer_id,
		.my_id = transfer_take_id(transfer),
		.credit = flow_open_window(transfer),
	};

	if (transfer->role == ROLE_INITIATOR)
		cts.flags |= FLAG_CTS_FOR_READ;
	return control_send(transfer->peer, &cts, sizeof(cts), &transfer->msg_id);
}

void flow_release(struct transfer *transfer)
{
	struct cts_flow *flow = flow_of(transfer);

	ASSERT(transfer->transfers->cts_credits >= flow->credits);
	transfer->transfers->cts_credits -= flow->credits;
	flow->credits = 0;
}

void flow_take(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size)
{
	struct cts_flow *flow = flow_of(transfer);

	ASSERT(flow->arrived <= flow->cleared && flow->cleared <= transfer->length);
	if (!range_within(offset, size, 0, flow->cleared) || size > flow->cleared - flow->arrived)
		return;
	staging_scatter(transfer, offset, bytes, size);
	flow->arrived += size;
	if (flow->arrived < flow->cleared)
		return;
	staging_end_range(transfer);
	flow_release(transfer);
	transfer->needs &= ~(NEEDS_CTSDATA | NEEDS_TO_SEND);
	if (flow->arrived < transfer->length)
		transfer->needs |= NEEDS_TO_SEND;
}

void flow_on_ctsdata(struct transfer *transfer, const struct parsed_packet *packet)
{
	const struct wire_ctsdata *header = (const void *)packet->bytes;

	if (header->length <= packet->payload_size)
		flow_take(transfer, header->offset, packet->payload, header->length);
}
