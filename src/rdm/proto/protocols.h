/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The subprotocols of protocol v4. Each file has both ends of one, and keeps its own state in the
 * transfer.
 *
 * A handler below gets a packet that names its transfer and answers one of the transfer's needs.
 * The packet's header is known to be whole, but what the header says may be untrue. The caller runs
 * the transfer afterwards.
 */
#ifndef RDM_PROTO_PROTOCOLS_H
#define RDM_PROTO_PROTOCOLS_H

#include "rdm/xfer/transfer.h"

extern const struct protocol eager_protocol, medium_protocol, long_cts_protocol, long_read_protocol,
	runt_read_protocol, emulated_read_protocol, rdma_protocol, atomic_protocol,
	zero_copy_protocol, refused_write_protocol;

/* A long-read that was answered with a READ_NACK becomes a long-CTS, at each end. */
void long_cts_take_over_sender(struct transfer *transfer);
void long_cts_take_over_receiver(struct transfer *transfer, const struct parsed_packet *request,
				 uint64_t arrived);

void long_read_on_eor(struct transfer *transfer, const struct parsed_packet *packet);
void long_read_on_nack(struct transfer *transfer, const struct parsed_packet *packet);
void emulated_read_on_readrsp(struct transfer *transfer, const struct parsed_packet *packet);
void atomic_on_atomrsp(struct transfer *transfer, const struct parsed_packet *packet);

/* Carries out an atomic. Returns false, having done nothing, if there is no memory. */
bool atomic_on_rta(struct transfers *transfers, struct peer *peer,
		   const struct parsed_packet *request);

#endif
