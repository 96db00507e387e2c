// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/staging.h"

#include "base/params.h"
#include "rdm/peer/table.h"

/* Below this, copying a buffer costs less than finding or making a registration for it. */
#define WORTH_REGISTERING (64 * KIB)

static struct rdm *rdm_for(const struct transfer *transfer)
{
	return transfer->peer->rdm;
}

static bool can_reach(const struct rdm *rdm, const struct segment *segment, unsigned int access)
{
	return segment_is_registered(segment, access) &&
	       (!segment->on_device || rdm->base.options.p2p != FI_HMEM_P2P_DISABLED);
}

int data_status_of_copy(int result)
{
	return result == -FI_ECANCELED ? STATUS_REGION_CLOSED :
	       result < 0	       ? STATUS_COPY_FAILED :
					 STATUS_OK;
}

/* Returns 0, COPY_PENDING if @packet is given and now waits for its copy, or a negative error. */
static int copy(struct transfer *transfer, uint64_t offset, void *host, size_t size,
		enum direction direction, struct packet *packet)
{
	struct rdm *rdm = rdm_for(transfer);
	const int result = copier_copy(&rdm->copier, &transfer->buffer, offset, host, size,
				       direction, packet ? &packet->copy : NULL);

	if (packet && result == COPY_PENDING) {
		packet->transfer = transfer;
		transfer->busy++;
		endpoint_wake(&rdm->base);
	}
	/* A sender has nothing right to send. A receiver lets the peer finish. */
	if (result < 0 && direction == FROM_BUFFER)
		transfer_abort(transfer, data_status_of_copy(result));
	else if (result < 0)
		transfer_note_error(transfer, data_status_of_copy(result));
	return result;
}

/* The smallest packet that holds @size bytes, or else one that holds an MTU. */
static struct packet *packet_for(struct rdm *rdm, size_t size)
{
	struct packet *packet = size > rdm->mtu ? packet_get(rdm, PACKET_BULK, false) : NULL;

	return packet ? packet :
			packet_get(rdm, size > SMALL_SIZE ? PACKET_LARGE : PACKET_SMALL, false);
}

static void set_staged(struct packet *packet, uint64_t offset, uint64_t size)
{
	packet->action = ACTION_NONE;
	packet->staged = true;
	packet->offset = offset;
	packet->length = size;
}

static void drop(struct transfer *transfer, struct packet **packet)
{
	if (*packet)
		packet_put(rdm_for(transfer), *packet);
	*packet = NULL;
}

/* Starts copying the next stretch of a GPU buffer to the host. */
static struct packet *fetch_stage(struct transfer *transfer, uint64_t offset)
{
	size_t within = offset;
	const struct segment *segment = vector_locate(&transfer->buffer, &within);
	const size_t size =
		smaller(smaller(segment->length - within, transfer->length - offset), BULK_SIZE);
	struct packet *stage = NULL;

	if (segment->on_device && size > rdm_for(transfer)->mtu)
		stage = packet_get(rdm_for(transfer), PACKET_BULK, false);
	if (stage) {
		set_staged(stage, offset, size);
		copy(transfer, offset, stage->bytes, size, FROM_BUFFER, stage);
	}
	return stage;
}

/*
 * Keeps two stages going, so that one is copied while the other is sent. Returns the current one.
 */
static const struct packet *stage_at(struct transfer *transfer, uint64_t offset)
{
	struct packet **stages = transfer->stages;

	if (stages[0] && offset >= stages[0]->offset + stages[0]->length) {
		drop(transfer, &stages[0]);
		stages[0] = stages[1];
		stages[1] = NULL;
	}
	if (!stages[0])
		stages[0] = fetch_stage(transfer, offset);
	if (stages[0] && !stages[1] && stages[0]->offset + stages[0]->length < transfer->length)
		stages[1] = fetch_stage(transfer, stages[0]->offset + stages[0]->length);
	return stages[0];
}

static struct packet *gather_in_place(struct rdm *rdm, size_t header, const struct segment *segment,
				      size_t within, size_t size)
{
	struct packet *packet = packet_get(rdm, PACKET_SMALL, false);

	if (packet) {
		packet_set_send(packet, header);
		packet->sge_count = header > 0;
		packet->sges[packet->sge_count++] =
			sge_at(segment->start + within, size, segment->region->nic.lkey);
	}
	return packet;
}

static struct packet *gather_by_copy(struct transfer *transfer, size_t header, uint64_t offset,
				     size_t *size, const struct packet *stage)
{
	struct packet *packet;

	if (transfer->aborted || (stage && !list_is_empty(&stage->copy.link)))
		return NULL;
	if (stage)
		*size = smaller(*size, stage->offset + stage->length - offset);
	packet = packet_for(rdm_for(transfer), header + *size);
	if (!packet)
		return NULL;
	packet_set_send(packet, header + *size);
	if (stage)
		memcpy(packet->bytes + header, stage->bytes + (offset - stage->offset), *size);
	else if (copy(transfer, offset, packet->bytes + header, *size, FROM_BUFFER, NULL))
		drop(transfer, &packet);
	return packet;
}

struct packet *data_gather(struct transfer *transfer, size_t header, uint64_t offset, size_t *size,
			   bool streaming)
{
	struct rdm *rdm = rdm_for(transfer);
	const struct segment *segment;
	size_t within = offset;

	if (!transfer_may_send(transfer))
		return NULL;
	*size = smaller(*size, rdm->mtu - header);
	if (!*size)
		return gather_by_copy(transfer, header, offset, size, NULL);
	segment = vector_locate(&transfer->buffer, &within);
	if (can_reach(rdm, segment, 0) && endpoint_nic(&rdm->base)->send_sges > 1 &&
	    (segment->on_device || *size > params.max_memcpy_size) &&
	    (streaming || *size <= segment->length - within)) {
		*size = smaller(*size, segment->length - within);
		return gather_in_place(rdm, header, segment, within, *size);
	}
	if (streaming && transfer->buffer.on_device)
		*size = smaller(*size, segment->length - within);
	return gather_by_copy(transfer, header, offset, size,
			      streaming && segment->on_device ? stage_at(transfer, offset) : NULL);
}

/*
 * The NIC can copy into a GPU that it reaches, by reading from this endpoint's own bounce buffer.
 */
static bool land_by_local_read(struct transfer *transfer, struct packet *packet)
{
	struct rdm *rdm = rdm_for(transfer);
	size_t within = packet->offset;
	const struct segment *segment = vector_locate(&transfer->buffer, &within);

	if (!segment->on_device || packet->length > segment->length - within ||
	    !can_reach(rdm, segment, ACCESS_LOCAL_WRITE) || !rdm->base.options.rdma ||
	    !(packet->slab->registration.access & ACCESS_REMOTE_READ) ||
	    packet->length > endpoint_nic(&rdm->base)->rdma_size || !peer_self(rdm))
		return false;
	packet->action = ACTION_READ;
	packet->staged = false;
	packet->remote_address = (uintptr_t)packet->bytes;
	packet->remote_key = packet->slab->registration.rkey;
	packet->sge_count = 1;
	packet->sges[0] =
		sge_at(segment->start + within, packet->length, segment->region->nic.lkey);
	packet->transfer = transfer;
	transfer->busy++;
	outbox_add(peer_self(rdm), packet, FOR_TRANSFER);
	return true;
}

void data_land_packet(struct transfer *transfer, struct packet *packet)
{
	packet->action = ACTION_READ;
	if (transfer->status || (!land_by_local_read(transfer, packet) &&
				 copy(transfer, packet->offset, packet->bytes, packet->length,
				      INTO_BUFFER, packet) != COPY_PENDING))
		drop(transfer, &packet);
}

bool data_is_cheap_to_copy(const struct vector *buffer, size_t size)
{
	for (uint32_t i = 0; i < buffer->count; i++) {
		const struct segment *segment = &buffer->segments[i];

		if (segment->on_device && !segment_was_closed(segment) &&
		    (!segment->region->gdr_mapping || size > params.inter_max_gdrcopy_message_size))
			return false;
	}
	return true;
}

void data_scatter(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size)
{
	struct packet *packet = transfer->window;

	size = offset < transfer->buffer.length ? smaller(size, transfer->buffer.length - offset) :
						  0;
	if (!size || transfer->status)
		return;
	if (packet && range_within(offset, size, packet->offset, packet->length)) {
		memcpy(packet->bytes + (offset - packet->offset), bytes, size);
		return;
	}
	packet = transfer->buffer.on_device && !data_is_cheap_to_copy(&transfer->buffer, size) ?
			 packet_for(rdm_for(transfer), size) :
			 NULL;
	if (!packet) {
		copy(transfer, offset, (void *)bytes, size, INTO_BUFFER, NULL);
		return;
	}
	memcpy(packet->bytes, bytes, size);
	set_staged(packet, offset, size);
	data_land_packet(transfer, packet);
}

void data_expect(struct transfer *transfer, uint64_t offset, uint64_t size)
{
	struct rdm *rdm = rdm_for(transfer);

	size = offset < transfer->buffer.length ? smaller(size, transfer->buffer.length - offset) :
						  0;
	if (transfer->window || size <= rdm->mtu || size > BULK_SIZE ||
	    data_is_cheap_to_copy(&transfer->buffer, rdm->mtu))
		return;
	transfer->window = packet_get(rdm, PACKET_BULK, false);
	if (transfer->window)
		set_staged(transfer->window, offset, size);
}

void data_flush(struct transfer *transfer)
{
	if (transfer->window)
		data_land_packet(transfer, transfer->window);
	transfer->window = NULL;
}

static bool expose(struct transfer *transfer, unsigned int access, size_t smallest)
{
	struct rdm *rdm = rdm_for(transfer);
	bool all = true;

	for (uint32_t i = 0; i < transfer->buffer.count; i++) {
		struct segment *segment = &transfer->buffer.segments[i];
		struct region *lease = NULL;

		if (!can_reach(rdm, segment, access) && !segment->on_device &&
		    !segment->from_cache && !segment_was_closed(segment) &&
		    segment->length >= smallest && transfer->role != ROLE_TARGET)
			lease = mr_cache_get(&rdm->base.domain->cache, segment->start,
					     segment->length);
		if (lease)
			*segment =
				(struct segment){ segment->start,	    segment->length, lease,
						  region_generation(lease), false,	     true };
		all &= can_reach(rdm, segment, access);
	}
	return all;
}

bool data_expose(struct transfer *transfer, unsigned int access)
{
	return expose(transfer, access, 0);
}

void data_expose_if_worthwhile(struct transfer *transfer, unsigned int access)
{
	expose(transfer, access, WORTH_REGISTERING);
}

bool data_is_exposed(const struct transfer *transfer, unsigned int access)
{
	for (uint32_t i = 0; i < transfer->buffer.count; i++)
		if (!can_reach(rdm_for(transfer), &transfer->buffer.segments[i], access))
			return false;
	return true;
}

/* Finds where byte @offset is at the peer. Returns how much of its range is left from there. */
static uint64_t aim(const struct transfer *transfer, uint64_t offset, uint64_t *address,
		    uint32_t *key)
{
	const struct fi_rma_iov *range = transfer->remote;

	if (!transfer->limit) {
		*address = range->addr;
		*key = (uint32_t)range->key;
		return 0;
	}
	for (; offset >= range->len; range++)
		offset -= range->len;
	*address = range->addr + offset;
	*key = (uint32_t)range->key;
	return range->len - offset;
}

/* Gets a packet for the next @size bytes or fewer, in place if the NIC reaches them. */
static struct packet *next_rdma(struct transfer *transfer, enum action action, size_t size)
{
	struct rdm *rdm = rdm_for(transfer);
	size_t within = transfer->issued;
	const struct segment *segment = size ? vector_locate(&transfer->buffer, &within) : NULL;
	const bool in_place =
		segment && can_reach(rdm, segment, action == ACTION_READ ? ACCESS_LOCAL_WRITE : 0);
	struct packet *packet;

	size = smaller(size, segment ? segment->length - within : 0);
	packet = packet_for(rdm, in_place ? 0 : size);
	if (!packet)
		return NULL;
	set_staged(packet, transfer->issued, in_place ? size : smaller(size, packet->capacity));
	packet->staged = !in_place && size;
	packet->action = (uint8_t)action;
	packet->sge_count = 1;
	packet->sges[0] = in_place ?
				  sge_at(segment->start + within, size, segment->region->nic.lkey) :
				  sge_at(packet->bytes, packet->length, packet->lkey);
	return packet;
}

bool data_move_by_rdma(struct transfer *transfer, enum action action)
{
	const uint64_t largest =
		smaller(endpoint_nic(&rdm_for(transfer)->base)->rdma_size,
			action == ACTION_READ ? params.inter_read_segment_size : UINT32_MAX);

	/* An RDMA of no bytes is still made once, for the sake of its CQ data. */
	while (!transfer->aborted && (transfer->issued < transfer->limit ||
				      (!transfer->length && !transfer->requested))) {
		uint64_t address;
		uint32_t key;
		const uint64_t in_range = aim(transfer, transfer->issued, &address, &key);
		struct packet *packet =
			transfer_may_send(transfer) ?
				next_rdma(transfer, action,
					  smaller(smaller(in_range, largest),
						  transfer->limit - transfer->issued)) :
				NULL;
		int result = 0;

		if (!packet)
			return false;
		packet->remote_address = address;
		packet->remote_key = key;
		packet->has_immediate =
			action == ACTION_WRITE && transfer->flags & FI_REMOTE_CQ_DATA;
		packet->immediate = (uint32_t)transfer->data;
		transfer->issued += packet->length;
		transfer->requested = true;
		if (packet->staged && action == ACTION_WRITE)
			result = copy(transfer, packet->offset, packet->bytes, packet->length,
				      FROM_BUFFER, packet);
		if (result < 0)
			drop(transfer, &packet);
		else if (!result)
			transfer_post(transfer, packet);
	}
	return true;
}

/* What the packet was to do next says which way its copy went. */
void data_copy_done(struct copy *done)
{
	struct packet *packet = container_of(done, struct packet, copy);
	struct transfer *transfer = packet->transfer;

	transfer->busy--;
	if (done->status && packet->action == ACTION_READ)
		transfer_note_error(transfer, STATUS_COPY_FAILED);
	else if (done->status)
		transfer_abort(transfer, STATUS_COPY_FAILED);
	if (packet->action == ACTION_WRITE && !transfer->aborted)
		transfer_post(transfer, packet);
	else if (packet->action != ACTION_NONE)
		drop(transfer, &packet);
	transfer_run(transfer);
}

void data_release(struct transfer *transfer)
{
	drop(transfer, &transfer->stages[0]);
	drop(transfer, &transfer->stages[1]);
	drop(transfer, &transfer->window);
	for (uint32_t i = 0; i < transfer->buffer.count; i++)
		if (transfer->buffer.segments[i].from_cache)
			mr_cache_put(&rdm_for(transfer)->base.domain->cache,
				     transfer->buffer.segments[i].region);
}
