/* SPDX-License-Identifier: BSD-2-Clause */
/* Moving a transfer's bytes by RDMA, and registering the host memory that this needs. */
#ifndef RDM_XFER_RDMA_H
#define RDM_XFER_RDMA_H

#include "rdm/xfer/transfer.h"

/* Registers each host segment that the NIC does not reach. Returns whether it now reaches all. */
bool rdma_register(struct transfer *transfer, unsigned int access);

/* Registers only the segments that are large enough to gain by it. The others will be bounced. */
void rdma_register_large(struct transfer *transfer, unsigned int access);

/* Whether the NIC reaches all of the buffer already. */
bool rdma_reaches_buffer(const struct transfer *transfer, unsigned int access);

/* Gives the registrations that were made for the transfer back to the cache. */
void rdma_release(struct transfer *transfer);

/*
 * Queues reads or writes between the buffer and the remote ranges, from where the transfer has got
 * to and up to byte @end. Returns false if it must be called again later.
 */
bool rdma_move(struct transfer *transfer, enum packet_op op, uint64_t end);

/* Whether the transfer is a write whose every aligned 128 bytes must land in order. */
bool transfer_needs_order(const struct transfer *transfer);

#endif
