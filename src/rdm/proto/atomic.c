// SPDX-License-Identifier: BSD-2-Clause
/*
 * Atomics: one RTA, in order with messages, which the target's CPU carries out. A fetch or a
 * compare is answered with an ATOMRSP. The transfer's private copy holds the operands at the
 * initiator, and the old values at the target.
 */
#include "base/process.h"
#include "rdm/peer/control.h"
#include "rdm/proto/arithmetic.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/request.h"
#include "rdm/xfer/run.h"
#include "rdm/xfer/staging.h"

static void atomic_start(struct transfer *transfer)
{
	if (transfer->flags & FI_READ)
		transfer->needs |= NEEDS_ATOMRSP;
	else if (transfer_wants_receipt(transfer))
		transfer->needs |= NEEDS_RECEIPT;
}

/* Queues a packet that ends with the private copy. The caller fills in its first @header bytes. */
static struct packet *atomic_queue_copy(struct transfer *transfer, size_t header)
{
	const struct packet_copy *copy = transfer->private_copy;
	struct packet *packet = transfer_may_send(transfer) ?
					transfer_get_packet(transfer, header + copy->size) :
					NULL;

	if (!packet)
		return NULL;
	packet_set_send(packet, header + copy->size);
	memcpy(packet->bytes + header, copy->bytes, copy->size);
	transfer->is_started = true;
	transfer_queue_packet(transfer, packet);
	return packet;
}

static enum packet_type atomic_request_type(const struct transfer *transfer)
{
	if (transfer->atomic_op >= FI_CSWAP)
		return PKT_COMPARE_RTA;
	if (transfer->flags & FI_READ)
		return PKT_FETCH_RTA;
	return transfer_wants_receipt(transfer) ? PKT_DC_WRITE_RTA : PKT_WRITE_RTA;
}

static bool atomic_send_rta(struct transfer *transfer)
{
	struct parsed_packet request;
	struct packet *packet;

	request_init(transfer, atomic_request_type(transfer), &request);
	packet = atomic_queue_copy(transfer, wire_header_size(&request));
	if (packet)
		wire_write_header(&request, packet->bytes);
	return packet;
}

static bool atomic_send_atomrsp(struct transfer *transfer)
{
	struct packet *packet = atomic_queue_copy(transfer, sizeof(struct wire_atomrsp));

	if (packet)
		*(struct wire_atomrsp *)packet->bytes = (struct wire_atomrsp){
			CONTROL_HEADER(PKT_ATOMRSP, transfer->peer),
			.your_id = transfer->peer_id,
			.length = transfer->length,
		};
	return packet;
}

static bool atomic_advance(struct transfer *transfer)
{
	return transfer->role == ROLE_INITIATOR ? atomic_send_rta(transfer) :
						  atomic_send_atomrsp(transfer);
}

void atomic_on_atomrsp(struct transfer *transfer, const struct parsed_packet *packet)
{
	const struct wire_atomrsp *response = (const void *)packet->bytes;

	if (!transfer->is_started)
		return;
	if (response->length != transfer->length || response->length > packet->payload_size)
		transfer_note_error(transfer, STATUS_BAD_RESPONSE);
	staging_scatter(transfer, 0, packet->payload, transfer->length);
	transfer->needs &= ~NEEDS_ATOMRSP;
}

static enum atomic_form atomic_form_of(const struct parsed_packet *request)
{
	if (request->type == PKT_COMPARE_RTA)
		return ATOMIC_COMPARE;
	return request->type == PKT_FETCH_RTA ? ATOMIC_FETCH : ATOMIC_PLAIN;
}

static bool atomic_is_valid(const struct transfer *transfer, const struct parsed_packet *request)
{
	const enum atomic_form form = atomic_form_of(request);
	const size_t size = arithmetic_size(form, request->datatype, request->operation);
	const size_t operands =
		request->operation == FI_ATOMIC_READ ? 0 : 1 + (form == ATOMIC_COMPARE);

	for (uint32_t i = 0; size && i < transfer->buffer.count; i++)
		if (transfer->buffer.segments[i].length % size)
			return false;
	return size &&
	       transfer->length <= transfer_io(transfer)->mtu - sizeof(struct wire_atomrsp) &&
	       operands * transfer->length <= request->payload_size;
}

/* Applies the request to @size bytes at @target, which stand at offset @at of the operation. */
static void atomic_apply(struct transfer *transfer, const struct parsed_packet *request, size_t at,
			 uint8_t *target, size_t size)
{
	const uint8_t *operand = request->payload + (request->operation == FI_ATOMIC_READ ? 0 : at);

	arithmetic_apply(request->datatype, request->operation, target, operand,
			 request->type == PKT_COMPARE_RTA ? operand + transfer->length : NULL,
			 transfer->private_copy->bytes + at, size);
}

DEFINE_PROCESS_LOCK(device_lock);

/* GPU memory is copied out to @scratch and back, and no other endpoint may come in between. */
static int atomic_apply_on_device(struct transfer *transfer, const struct parsed_packet *request,
				  size_t at, uint8_t *scratch, size_t size)
{
	struct copier *copier = &transfer->transfers->copier;
	int error;

	pthread_mutex_lock(&device_lock);
	error = copier_copy(copier, &transfer->buffer, at, scratch, size, FROM_BUFFER, NULL);
	if (!error)
		atomic_apply(transfer, request, at, scratch, size);
	if (!error && request->operation != FI_ATOMIC_READ)
		error = copier_copy(copier, &transfer->buffer, at, scratch, size, INTO_BUFFER,
				    NULL);
	pthread_mutex_unlock(&device_lock);
	return error;
}

static void atomic_carry_out(struct transfer *transfer, const struct parsed_packet *request,
			     uint8_t *scratch)
{
	const bool fetches = atomic_form_of(request) != ATOMIC_PLAIN;
	const bool writes = request->operation != FI_ATOMIC_READ;
	const struct vector *buffer = &transfer->buffer;

	transfer->flags |= FI_ATOMIC | (writes ? FI_REMOTE_WRITE : FI_REMOTE_READ);
	if (!transfer_resolve_targets(transfer, request,
				      (fetches ? FI_REMOTE_READ : 0) |
					      (writes ? FI_REMOTE_WRITE : 0)))
		return;
	transfer->length = buffer->length;
	if (!atomic_is_valid(transfer, request)) {
		transfer_abort(transfer, STATUS_UNSUPPORTED);
		return;
	}
	transfer->private_copy->size = (uint32_t)transfer->length;
	for (size_t i = 0, at = 0; i < buffer->count; at += buffer->segments[i++].length) {
		const struct segment *segment = &buffer->segments[i];

		if (!segment->on_device) {
			atomic_apply(transfer, request, at, segment->start, segment->length);
		} else if (atomic_apply_on_device(transfer, request, at, scratch,
						  segment->length)) {
			transfer_abort(transfer, STATUS_COPY_FAILED);
			return;
		}
	}
	if (fetches)
		transfer->needs = NEEDS_TO_SEND;
}

bool atomic_on_rta(struct transfers *transfers, struct peer *peer,
		   const struct parsed_packet *request)
{
	struct io *io = transfers->io;
	struct packet_copy *scratch =
		transfers_reserve(transfers) ? packet_copy_get(&io->copies, io->mtu) : NULL;
	struct packet_copy *old_values = scratch ? packet_copy_get(&io->copies, io->mtu) : NULL;

	if (old_values) {
		struct transfer *transfer = transfer_accept(transfers, peer, ROLE_TARGET, request);

		transfer->protocol = &atomic_protocol;
		transfer->private_copy = old_values;
		atomic_carry_out(transfer, request, scratch->bytes);
		transfer_run(transfer);
	}
	if (scratch)
		packet_copy_put(&io->copies, scratch);
	return old_values;
}

const struct protocol atomic_protocol = {
	.name = "atomic",
	.shown_as = INSPECT_ATOMIC,
	.start = atomic_start,
	.advance = atomic_advance,
};
