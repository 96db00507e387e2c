// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/rdma.h"

#include "base/params.h"
#include "rdm/xfer/staging.h"

/* Below this size, copying a segment costs less than finding or making a registration for it. */
#define WORTH_REGISTERING (64 * KIB)

/*
 * Where no registration can be cached, a segment that the NIC only reads moves to a bounce buffer.
 * One that it writes is left to be filled through packets.
 */
static struct region *segment_get_region(const struct endpoint *endpoint, struct segment *segment,
					 unsigned int access)
{
	struct mr_cache *cache = &endpoint->domain->cache;
	struct region *copy;

	if (!mr_cache_prefers_copy(segment->length))
		return mr_cache_get(cache, segment->start, segment->length, &endpoint->inspect);
	if (access & ACCESS_LOCAL_WRITE)
		return NULL;
	copy = mr_cache_get_copy(cache, segment->start, segment->length);
	if (!copy)
		return mr_cache_get(cache, segment->start, segment->length, &endpoint->inspect);
	segment->start = copy->start;
	return copy;
}

static bool rdma_register_from(struct transfer *transfer, unsigned int access, size_t min_length)
{
	const struct endpoint *endpoint = transfer_endpoint(transfer);
	bool reaches_all = true;

	for (uint32_t i = 0; i < transfer->buffer.count; i++) {
		struct segment *segment = &transfer->buffer.segments[i];
		struct region *region = NULL;

		if (!segment_is_reachable(endpoint, segment, access) && !segment->on_device &&
		    !segment->from_cache && !segment_was_closed(segment) &&
		    segment->length >= min_length && transfer->role != ROLE_TARGET)
			region = segment_get_region(endpoint, segment, access);
		if (region) {
			segment->region = region;
			segment->generation = region_generation(region);
			segment->from_cache = true;
		}
		reaches_all &= segment_is_reachable(endpoint, segment, access);
	}
	return reaches_all;
}

bool rdma_register(struct transfer *transfer, unsigned int access)
{
	return rdma_register_from(transfer, access, 0);
}

void rdma_register_large(struct transfer *transfer, unsigned int access)
{
	rdma_register_from(transfer, access, WORTH_REGISTERING);
}

bool rdma_reaches_buffer(const struct transfer *transfer, unsigned int access)
{
	for (uint32_t i = 0; i < transfer->buffer.count; i++)
		if (!segment_is_reachable(transfer_endpoint(transfer),
					  &transfer->buffer.segments[i], access))
			return false;
	return true;
}

void rdma_release(struct transfer *transfer)
{
	for (uint32_t i = 0; i < transfer->buffer.count; i++)
		if (transfer->buffer.segments[i].from_cache)
			mr_cache_put(&transfer_endpoint(transfer)->domain->cache,
				     transfer->buffer.segments[i].region);
}

/* Returns the rest of the remote range that holds the transfer's next byte before @end. */
static struct fi_rma_iov rdma_next_range(const struct transfer *transfer, uint64_t end)
{
	const struct fi_rma_iov *range = transfer->remote;
	uint64_t offset = transfer->issued;

	for (; end && offset >= range->len; range++)
		offset -= range->len;
	return (struct fi_rma_iov){ .addr = range->addr + offset,
				    .len = smaller(range->len - offset, end - transfer->issued),
				    .key = range->key };
}

bool transfer_needs_order(const struct transfer *transfer)
{
	return transfer_endpoint(transfer)->options.ordered_writes && transfer->length &&
	       (transfer->flags & (FI_RMA | FI_WRITE)) == (FI_RMA | FI_WRITE);
}

/*
 * Requests may land in any order, so an ordered write is cut only between two blocks of its target.
 * Returns how many of the first @size bytes of @range go in one request, which may be 0.
 */
static size_t rdma_cut(const struct transfer *transfer, const struct fi_rma_iov *range, size_t size)
{
	if (size == range->len || !transfer_needs_order(transfer))
		return size;
	return size - smaller(size, (range->addr + size) % ORDERED_BLOCK);
}

/* Gets a packet for at most @most bytes of @range, in place if the NIC reaches them. */
static struct packet *rdma_next_packet(struct transfer *transfer, enum packet_op op,
				       const struct fi_rma_iov *range, size_t most)
{
	size_t within = transfer->issued, size = smaller(range->len, most);
	const struct segment *segment = size ? vector_locate(&transfer->buffer, &within) : NULL;
	bool in_place = segment && segment_is_reachable(transfer_endpoint(transfer), segment,
							op == OP_READ ? ACCESS_LOCAL_WRITE : 0);
	struct packet *packet;

	size = rdma_cut(transfer, range, smaller(size, segment ? segment->length - within : 0));
	/* A block that spans two local buffers is gathered in a bounce buffer. */
	if (segment && !size) {
		size = smaller(range->len, ORDERED_BLOCK - range->addr % ORDERED_BLOCK);
		in_place = false;
	}
	packet = staging_get_packet(transfer, in_place ? 0 : size);
	if (!packet)
		return NULL;
	packet->op = (uint8_t)op;
	packet->is_bounced = !in_place && size;
	packet->offset = transfer->issued;
	packet->length =
		in_place ? size : rdma_cut(transfer, range, smaller(size, packet->capacity));
	packet->sge_count = 1;
	packet->sges[0] = in_place ?
				  sge_at(segment->start + within, size, segment->region->nic.lkey) :
				  sge_at(packet->bytes, packet->length, packet->lkey);
	return packet;
}

bool rdma_move(struct transfer *transfer, enum packet_op op, uint64_t end)
{
	const uint64_t max_size =
		smaller(endpoint_nic(transfer_endpoint(transfer))->rdma_size,
			op == OP_READ ? params.inter_read_segment_size : UINT32_MAX);

	/* An RDMA of no bytes is still made once, for the sake of its CQ data. */
	while (!transfer->is_aborted &&
	       (transfer->issued < end || (!transfer->length && !transfer->is_started))) {
		const struct fi_rma_iov range = rdma_next_range(transfer, end);
		struct packet *packet = transfer_may_send(transfer) ?
						rdma_next_packet(transfer, op, &range, max_size) :
						NULL;
		enum copy_state copy = COPY_IS_DONE;

		if (!packet)
			return false;
		packet->remote_address = range.addr;
		packet->rkey = (uint32_t)range.key;
		packet->has_immediate = op == OP_WRITE && transfer->flags & FI_REMOTE_CQ_DATA;
		packet->immediate = (uint32_t)transfer->data;
		transfer->issued += packet->length;
		transfer->is_started = true;
		if (packet->is_bounced && op == OP_WRITE)
			copy = staging_copy(transfer, packet, FROM_BUFFER);
		if (copy == COPY_IS_DONE)
			transfer_queue_packet(transfer, packet);
		else if (copy == COPY_HAS_FAILED)
			packet_put(transfer_io(transfer), packet);
	}
	return true;
}
