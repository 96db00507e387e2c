// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/request.h"

#include "base/params.h"
#include "rdm/peer/control.h"
#include "rdm/xfer/ids.h"
#include "rdm/xfer/staging.h"

static uint16_t request_flags_of(uint64_t flags)
{
	const uint16_t kind = flags & FI_SEND ? FLAG_MESSAGE :
			      flags & FI_RMA  ? FLAG_RMA :
						FLAG_ATOMIC;

	return kind | (flags & FI_TAGGED ? FLAG_TAGGED : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? FLAG_CQ_DATA : 0);
}

void request_init(struct transfer *transfer, enum packet_type type, struct parsed_packet *request)
{
	control_init_request(transfer->peer, type + !!(transfer->flags & FI_TAGGED), request);
	request->flags |= request_flags_of(transfer->flags);
	request->msg_id = transfer->msg_id;
	request->id = transfer->needs & NEEDS_ANSWER ? transfer_take_id(transfer) : 0;
	request->credit = (uint32_t)params.tx_min_credits;
	request->datatype = transfer->datatype;
	request->operation = transfer->atomic_op;
	request->length = transfer->length;
	request->tag = transfer->tag;
	request->data = transfer->data;
	request->target_count = transfer->remote_count;
	memcpy(request->targets, transfer->remote,
	       transfer->remote_count * sizeof(struct fi_rma_iov));
}

bool request_send(struct transfer *transfer, struct parsed_packet *request, size_t max_size,
		  bool streaming)
{
	size_t size = max_size;
	struct packet *packet = staging_gather(transfer, wire_header_size(request),
					       transfer->issued, &size, streaming);

	if (!packet)
		return false;
	request->offset = transfer->issued;
	wire_write_header(request, packet->bytes);
	transfer->issued += size;
	transfer->is_started = true;
	transfer_queue_packet(transfer, packet);
	return true;
}
