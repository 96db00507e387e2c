/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Data that is sent at once in several RTMs: a medium message, or the runt of a runting read. Each
 * fragment has the whole header, as any of them may arrive first.
 */
#ifndef RDM_PROTO_FRAGMENTS_H
#define RDM_PROTO_FRAGMENTS_H

#include "rdm/xfer/transfer.h"

struct reassembly {
	uint64_t expected, arrived; /* bytes */
};

/* Sends the transfer's bytes up to @end. Returns false if it must be called again later. */
bool fragments_send(struct transfer *transfer, struct parsed_packet *request, uint64_t end);

/* The transfer has NEEDS_FRAGMENTS from here until fragments_take() has had @size bytes. */
void fragments_expect(struct transfer *transfer, struct reassembly *reassembly, uint64_t size);
void fragments_take(struct transfer *transfer, struct reassembly *reassembly,
		    const struct parsed_packet *request);

#endif
