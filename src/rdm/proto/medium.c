// SPDX-License-Identifier: BSD-2-Clause
/* The medium subprotocol: a message in several fragments, sent without asking the receiver. */
#include "rdm/proto/fragments.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/request.h"

static struct reassembly *medium_state(struct transfer *transfer)
{
	return PROTOCOL_STATE(transfer, struct reassembly);
}

static void medium_start(struct transfer *transfer)
{
	if (transfer_wants_receipt(transfer))
		transfer->needs |= NEEDS_RECEIPT;
}

static bool medium_advance(struct transfer *transfer)
{
	struct parsed_packet request;

	request_init(transfer,
		     transfer_wants_receipt(transfer) ? PKT_DC_MEDIUM_MSGRTM : PKT_MEDIUM_MSGRTM,
		     &request);
	return fragments_send(transfer, &request, transfer->length);
}

static void medium_resume(struct transfer *transfer, const struct parsed_packet *request)
{
	if (request->family == FAMILY_MEDIUM && transfer->needs & NEEDS_FRAGMENTS)
		fragments_take(transfer, medium_state(transfer), request);
}

static void medium_accept(struct transfer *transfer, const struct parsed_packet *request)
{
	fragments_expect(transfer, medium_state(transfer), transfer->length);
	medium_resume(transfer, request);
}

const struct protocol medium_protocol = {
	.name = "medium",
	.shown_as = INSPECT_MEDIUM,
	.start = medium_start,
	.accept = medium_accept,
	.resume = medium_resume,
	.advance = medium_advance,
};
