/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a transfer's bytes get between its buffer and the NIC. Protocols say which bytes, and this
 * picks the way by the kind of memory: in place, by memcpy(), or through a bounce buffer.
 */
#ifndef RDM_DATA_H
#define RDM_DATA_H

#include "rdm/xfer/transfer.h"

/*
 * Gets a packet with @header bytes left for the caller, and then up to *@size bytes from @offset of
 * the buffer; *@size becomes how many. With @streaming, the bytes that follow will be wanted soon.
 * Returns NULL if that cannot be done yet, or if the transfer has been aborted.
 */
struct packet *data_gather(struct transfer *transfer, size_t header, uint64_t offset, size_t *size,
			   bool streaming);

/* Puts what has arrived at @offset of the buffer. What lies beyond the buffer's end is dropped. */
void data_scatter(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size);

/*
 * Says that this range is about to arrive in pieces, and then that it has, so they can be copied as
 * one.
 */
void data_expect(struct transfer *transfer, uint64_t offset, uint64_t size);
void data_flush(struct transfer *transfer);

/* Takes over a packet that has been staged, and moves its data to the buffer. */
void data_land_packet(struct transfer *transfer, struct packet *packet);

/* Whether the NIC can reach every byte, once host memory has been registered where it was not. */
bool data_expose(struct transfer *transfer, unsigned int access);

/* The same for each large piece alone. The others will be bounced. */
void data_expose_if_worthwhile(struct transfer *transfer, unsigned int access);

/* Whether all of it is within the NIC's reach already. */
bool data_is_exposed(const struct transfer *transfer, unsigned int access);

/* Posts RDMA between the buffer and the remote ranges, up to the limit. False if it must wait. */
bool data_move_by_rdma(struct transfer *transfer, enum action action);

void data_copy_done(struct copy *copy);
void data_release(struct transfer *transfer);

/* Whether the CPU had best copy @size bytes into the buffer itself, at once. */
bool data_is_cheap_to_copy(const struct vector *buffer, size_t size);

/* For what copier_copy() returned. */
int data_status_of_copy(int result);

#endif
