// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/fragments.h"

#include "rdm/proto/request.h"
#include "rdm/xfer/staging.h"

bool fragments_send(struct transfer *transfer, struct parsed_packet *request, uint64_t end)
{
	while (transfer->issued < end)
		if (!request_send(transfer, request, end - transfer->issued, true))
			return false;
	return true;
}

void fragments_expect(struct transfer *transfer, struct reassembly *reassembly, uint64_t size)
{
	reassembly->expected = size;
	transfer->needs |= NEEDS_FRAGMENTS;
	staging_begin_range(transfer, 0, size);
}

void fragments_take(struct transfer *transfer, struct reassembly *reassembly,
		    const struct parsed_packet *request)
{
	ASSERT(transfer->needs & NEEDS_FRAGMENTS);
	if (!range_within(request->offset, request->payload_size, 0, reassembly->expected))
		return;
	staging_scatter(transfer, request->offset, request->payload, request->payload_size);
	reassembly->arrived += request->payload_size;
	if (reassembly->arrived < reassembly->expected)
		return;
	staging_end_range(transfer);
	transfer->needs &= ~NEEDS_FRAGMENTS;
}
