/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a transfer's bytes get between its buffer and packets. A protocol says which bytes, and
 * staging picks the way by the kind of memory: in place, by memcpy(), or through a bounce buffer.
 */
#ifndef RDM_XFER_STAGING_H
#define RDM_XFER_STAGING_H

#include "rdm/xfer/transfer.h"

/*
 * Gets a send with room for a header of @header bytes, followed by up to *@size bytes from @offset
 * of the buffer; *@size becomes how many. With @streaming, the bytes after those will be wanted
 * soon. Returns NULL if the packet cannot be made yet, or if the transfer has been aborted.
 */
struct packet *staging_gather(struct transfer *transfer, size_t header, uint64_t offset,
			      size_t *size, bool streaming);

/* Puts arrived bytes at @offset of the buffer. Bytes beyond the buffer's end are dropped. */
void staging_scatter(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size);

/* A range that arrives in several packets between these two calls reaches a GPU in one copy. */
void staging_begin_range(struct transfer *transfer, uint64_t offset, uint64_t size);
void staging_end_range(struct transfer *transfer);

/* Takes over a bounce packet that holds arrived data, and moves the data to the buffer. */
void staging_land(struct transfer *transfer, struct packet *packet);

/* Gets a bounce packet that holds @size bytes or, if none is that large, an MTU. */
struct packet *staging_get_packet(const struct transfer *transfer, size_t size);

enum copy_state {
	COPY_IS_DONE,
	COPY_IS_IN_FLIGHT, /* staging_on_copy_done() will get the packet */
	COPY_HAS_FAILED,   /* the transfer has the error */
};

/* Starts copying between a bounce packet and the range of the buffer that it stands for. */
enum copy_state staging_copy(struct transfer *transfer, struct packet *packet,
			     enum direction direction);

/* Carries on after a copy that was in flight. Returns its transfer, which the caller must run. */
struct transfer *staging_on_copy_done(struct copy *copy);

void staging_release(struct transfer *transfer);

/* Whether the NIC may use all of @segment where it is, with @access beyond reading it. */
static inline bool segment_is_reachable(const struct endpoint *endpoint,
					const struct segment *segment, unsigned int access)
{
	return segment_is_registered(segment, access) &&
	       (!segment->on_device || endpoint->options.p2p != FI_HMEM_P2P_DISABLED);
}

/* Whether the CPU can copy @size bytes into @buffer faster than a bounce buffer would. */
bool buffer_is_cheap_to_fill(const struct vector *buffer, size_t size);

/* The status for a result of copier_copy(). */
static inline enum status status_of_copy(int result)
{
	if (result >= 0)
		return STATUS_OK;
	return result == -FI_ECANCELED ? STATUS_REGION_CLOSED : STATUS_COPY_FAILED;
}

/* Makes @packet stand for @size bytes at @offset of its transfer's buffer. */
static inline void packet_set_bounce(struct packet *packet, uint64_t offset, uint64_t size)
{
	packet->op = OP_NONE;
	packet->is_bounced = true;
	packet->offset = offset;
	packet->length = size;
}

#endif
