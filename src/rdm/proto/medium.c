// SPDX-License-Identifier: BSD-2-Clause
/*
 * Medium: a message in several packets, sent at once. Each has the whole header, as any may be
 * first.
 */
#include "rdm/proto/protocols.h"

bool segments_send(struct transfer *transfer, struct parsed *request, uint64_t end)
{
	while (transfer->issued < end)
		if (!request_send(transfer, request, end - transfer->issued, true))
			return false;
	return true;
}

void segments_expect(struct transfer *transfer, uint64_t size)
{
	transfer->expected = size;
	transfer->needs |= NEEDS_SEGMENTS;
	data_expect(transfer, 0, size);
}

void segments_take(struct transfer *transfer, const struct parsed *request)
{
	if (!range_within(request->offset, request->payload_size, 0, transfer->expected))
		return;
	data_scatter(transfer, request->offset, request->payload, request->payload_size);
	transfer->arrived += request->payload_size;
	if (transfer->arrived < transfer->expected)
		return;
	data_flush(transfer);
	transfer->needs &= ~NEEDS_SEGMENTS;
}

static void start(struct transfer *transfer)
{
	if (wants_receipt(transfer))
		transfer->needs |= NEEDS_RECEIPT;
}

static bool advance(struct transfer *transfer)
{
	struct parsed request;

	request_of(transfer, wants_receipt(transfer) ? TYPE_ACKED_MEDIUM : TYPE_MEDIUM, &request);
	return segments_send(transfer, &request, transfer->length);
}

static void accept(struct transfer *transfer, const struct parsed *request)
{
	segments_expect(transfer, transfer->length);
	segments_take(transfer, request);
}

const struct protocol medium_protocol = { "medium", start, accept, segments_take, advance };
