// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/staging.h"

#include "base/params.h"
#include "rdm/peer/table.h"

/* A sender whose copy failed has nothing right to send. A receiver lets its peer finish. */
static void staging_note_failure(struct transfer *transfer, enum direction direction,
				 enum status status)
{
	if (direction == FROM_BUFFER)
		transfer_abort(transfer, status);
	else
		transfer_note_error(transfer, status);
}

/* Returns once the copy is done, and says whether it succeeded. */
static bool staging_copy_now(struct transfer *transfer, uint64_t offset, void *host, size_t size,
			     enum direction direction)
{
	const int result = copier_copy(&transfer->transfers->copier, &transfer->buffer, offset,
				       host, size, direction, NULL);

	if (result)
		staging_note_failure(transfer, direction, status_of_copy(result));
	return !result;
}

enum copy_state staging_copy(struct transfer *transfer, struct packet *packet,
			     enum direction direction)
{
	const int result =
		copier_copy(&transfer->transfers->copier, &transfer->buffer, packet->offset,
			    packet->bytes, packet->length, direction, &packet->copy);

	ASSERT(packet->length <= packet->capacity);
	if (result < 0) {
		staging_note_failure(transfer, direction, status_of_copy(result));
		return COPY_HAS_FAILED;
	}
	if (result != COPY_PENDING)
		return COPY_IS_DONE;
	packet->context = transfer;
	transfer->in_flight++;
	endpoint_wake(transfer_endpoint(transfer));
	return COPY_IS_IN_FLIGHT;
}

/*
 * The packet's op says what the copy was for. OP_READ took arrived data to the GPU, OP_WRITE filled
 * an RDMA write, and OP_NONE filled an outgoing bounce buffer, which the transfer still holds.
 */
struct transfer *staging_on_copy_done(struct copy *copy)
{
	struct packet *packet = container_of(copy, struct packet, copy);
	struct transfer *transfer = packet->context;

	ASSERT(transfer->in_flight);
	transfer->in_flight--;
	if (copy->status)
		staging_note_failure(transfer, packet->op == OP_READ ? INTO_BUFFER : FROM_BUFFER,
				     STATUS_COPY_FAILED);
	if (packet->op == OP_WRITE && !transfer->is_aborted)
		transfer_queue_packet(transfer, packet);
	else if (packet->op != OP_NONE)
		packet_put(transfer_io(transfer), packet);
	return transfer;
}

struct packet *staging_get_packet(const struct transfer *transfer, size_t size)
{
	struct io *io = transfer_io(transfer);
	struct packet *packet = size > io->mtu ? packet_get(io, PACKET_BULK) : NULL;

	return packet ? packet : transfer_get_packet(transfer, size);
}

static void staging_drop(struct transfer *transfer, struct packet **packet)
{
	if (*packet)
		packet_put(transfer_io(transfer), *packet);
	*packet = NULL;
}

void staging_release(struct transfer *transfer)
{
	staging_drop(transfer, &transfer->staging.outgoing[0]);
	staging_drop(transfer, &transfer->staging.outgoing[1]);
	staging_drop(transfer, &transfer->staging.incoming);
}

/* Starts copying the stretch of a GPU buffer that begins at @offset into a bounce buffer. */
static struct packet *staging_prefetch(struct transfer *transfer, uint64_t offset)
{
	size_t within = offset;
	const struct segment *segment = vector_locate(&transfer->buffer, &within);
	const size_t size =
		smaller(smaller(segment->length - within, transfer->length - offset), BULK_SIZE);
	struct packet *bounce = NULL;

	if (segment->on_device && size > transfer_io(transfer)->mtu)
		bounce = packet_get(transfer_io(transfer), PACKET_BULK);
	if (bounce) {
		packet_set_bounce(bounce, offset, size);
		staging_copy(transfer, bounce, FROM_BUFFER);
	}
	return bounce;
}

/* Returns the bounce buffer that has byte @offset, or NULL, and starts filling the next one. */
static const struct packet *staging_outgoing_at(struct transfer *transfer, uint64_t offset)
{
	struct packet **outgoing = transfer->staging.outgoing;

	if (outgoing[0] && offset >= outgoing[0]->offset + outgoing[0]->length) {
		staging_drop(transfer, &outgoing[0]);
		outgoing[0] = outgoing[1];
		outgoing[1] = NULL;
	}
	if (!outgoing[0])
		outgoing[0] = staging_prefetch(transfer, offset);
	if (outgoing[0] && !outgoing[1] &&
	    outgoing[0]->offset + outgoing[0]->length < transfer->length)
		outgoing[1] = staging_prefetch(transfer, outgoing[0]->offset + outgoing[0]->length);
	return outgoing[0];
}

static struct packet *gather_in_place(const struct transfer *transfer, size_t header,
				      const struct segment *segment, size_t within, size_t size)
{
	struct packet *packet = transfer_get_packet(transfer, header);

	if (packet) {
		packet_set_send(packet, header);
		packet->sge_count = header > 0;
		packet->sges[packet->sge_count++] =
			sge_at(segment->start + within, size, segment->region->nic.lkey);
	}
	return packet;
}

/* Copies from @bounce if that is given, and otherwise from the buffer itself. */
static struct packet *gather_by_copy(struct transfer *transfer, size_t header, uint64_t offset,
				     size_t *size, const struct packet *bounce)
{
	struct packet *packet;

	if (transfer->is_aborted || (bounce && !list_is_empty(&bounce->copy.link)))
		return NULL;
	if (bounce)
		*size = smaller(*size, bounce->offset + bounce->length - offset);
	packet = transfer_get_packet(transfer, header + *size);
	if (!packet)
		return NULL;
	packet_set_send(packet, header + *size);
	if (bounce)
		memcpy(packet->bytes + header, bounce->bytes + (offset - bounce->offset), *size);
	else if (!staging_copy_now(transfer, offset, packet->bytes + header, *size, FROM_BUFFER))
		staging_drop(transfer, &packet);
	return packet;
}

struct packet *staging_gather(struct transfer *transfer, size_t header, uint64_t offset,
			      size_t *size, bool streaming)
{
	const struct endpoint *endpoint = transfer_endpoint(transfer);
	struct io *io = transfer_io(transfer);
	const struct segment *segment;
	size_t within = offset;

	if (!transfer_may_send(transfer))
		return NULL;
	*size = smaller(*size, io->mtu - header);
	if (!*size)
		return gather_by_copy(transfer, header, offset, size, NULL);
	ASSERT(offset + *size <= transfer->buffer.length);
	segment = vector_locate(&transfer->buffer, &within);
	if (segment_is_reachable(endpoint, segment, 0) && endpoint_nic(endpoint)->send_sges > 1 &&
	    (segment->on_device || *size > params.max_memcpy_size) &&
	    (streaming || *size <= segment->length - within)) {
		*size = smaller(*size, segment->length - within);
		return gather_in_place(transfer, header, segment, within, *size);
	}
	if (streaming && transfer->buffer.on_device)
		*size = smaller(*size, segment->length - within);
	return gather_by_copy(
		transfer, header, offset, size,
		streaming && segment->on_device ? staging_outgoing_at(transfer, offset) : NULL);
}

/* The NIC can copy into a GPU that it reaches, by an RDMA read from our own bounce buffer. */
static bool land_by_local_read(struct transfer *transfer, struct packet *packet)
{
	const struct endpoint *endpoint = transfer_endpoint(transfer);
	size_t within = packet->offset;
	const struct segment *segment = vector_locate(&transfer->buffer, &within);
	struct peer *self;

	if (!segment->on_device || packet->length > segment->length - within ||
	    !segment_is_reachable(endpoint, segment, ACCESS_LOCAL_WRITE) ||
	    !endpoint->options.rdma || !(packet->slab->registration.access & ACCESS_REMOTE_READ) ||
	    packet->length > endpoint_nic(endpoint)->rdma_size)
		return false;
	self = peers_get_self(transfer->transfers->peers);
	if (!self)
		return false;
	packet->is_bounced = false;
	packet->remote_address = (uintptr_t)packet->bytes;
	packet->rkey = packet->slab->registration.rkey;
	packet->sge_count = 1;
	packet->sges[0] =
		sge_at(segment->start + within, packet->length, segment->region->nic.lkey);
	transfer_queue_packet_to(transfer, self, packet);
	return true;
}

void staging_land(struct transfer *transfer, struct packet *packet)
{
	ASSERT(packet->is_bounced);
	packet->op = OP_READ;
	if (transfer->status || (!land_by_local_read(transfer, packet) &&
				 staging_copy(transfer, packet, INTO_BUFFER) != COPY_IS_IN_FLIGHT))
		packet_put(transfer_io(transfer), packet);
}

bool buffer_is_cheap_to_fill(const struct vector *buffer, size_t size)
{
	for (uint32_t i = 0; i < buffer->count; i++) {
		const struct segment *segment = &buffer->segments[i];

		if (segment->on_device && !segment_was_closed(segment) &&
		    (!segment->region->gdr_mapping || size > params.inter_max_gdrcopy_message_size))
			return false;
	}
	return true;
}

/* How many of @size bytes at @offset lie within the transfer's buffer. */
static size_t staging_clip(const struct transfer *transfer, uint64_t offset, uint64_t size)
{
	return offset < transfer->buffer.length ? smaller(size, transfer->buffer.length - offset) :
						  0;
}

void staging_scatter(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size)
{
	struct packet *bounce = transfer->staging.incoming;

	size = staging_clip(transfer, offset, size);
	if (!size || transfer->status)
		return;
	if (bounce && range_within(offset, size, bounce->offset, bounce->length)) {
		memcpy(bounce->bytes + (offset - bounce->offset), bytes, size);
		return;
	}
	bounce = transfer->buffer.on_device && !buffer_is_cheap_to_fill(&transfer->buffer, size) ?
			 staging_get_packet(transfer, size) :
			 NULL;
	if (!bounce) {
		staging_copy_now(transfer, offset, (void *)bytes, size, INTO_BUFFER);
		return;
	}
	memcpy(bounce->bytes, bytes, size);
	packet_set_bounce(bounce, offset, size);
	staging_land(transfer, bounce);
}

void staging_begin_range(struct transfer *transfer, uint64_t offset, uint64_t size)
{
	struct staging *staging = &transfer->staging;
	struct io *io = transfer_io(transfer);

	size = staging_clip(transfer, offset, size);
	if (staging->incoming || size <= io->mtu || size > BULK_SIZE ||
	    buffer_is_cheap_to_fill(&transfer->buffer, io->mtu))
		return;
	staging->incoming = packet_get(io, PACKET_BULK);
	if (staging->incoming)
		packet_set_bounce(staging->incoming, offset, size);
}

void staging_end_range(struct transfer *transfer)
{
	if (transfer->staging.incoming)
		staging_land(transfer, transfer->staging.incoming);
	transfer->staging.incoming = NULL;
}
