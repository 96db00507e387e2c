// SPDX-License-Identifier: BSD-2-Clause
/* Atomics: one request, in order with messages, which the target's CPU carries out. */
#include "rdm/proto/arithmetic.h"
#include "rdm/dispatch.h"
#include "rdm/proto/protocols.h"

static void start(struct transfer *transfer)
{
	if (transfer->flags & FI_READ)
		transfer->needs |= NEEDS_RESPONSE;
	else if (wants_receipt(transfer))
		transfer->needs |= NEEDS_RECEIPT;
}

/* Posts a packet that ends with the private copy, and returns it for its header to be filled in. */
static struct packet *post_with_copy(struct transfer *transfer, size_t header)
{
	const struct held *copy = transfer->private_copy;
	struct packet *packet = NULL;

	if (transfer_may_send(transfer))
		packet = packet_get(transfer->peer->rdm,
				    header + copy->size > SMALL_SIZE ? PACKET_LARGE : PACKET_SMALL,
				    false);
	if (packet) {
		memcpy(packet->bytes + header, copy->bytes, copy->size);
		packet_set_send(packet, header + copy->size);
		transfer->requested = true;
		transfer_post(transfer, packet);
	}
	return packet;
}

static bool send_request(struct transfer *transfer)
{
	const enum packet_type type = transfer->operation >= FI_CSWAP ? TYPE_COMPARE_ATOMIC :
				      transfer->flags & FI_READ	      ? TYPE_FETCH_ATOMIC :
				      wants_receipt(transfer)	      ? TYPE_ACKED_ATOMIC :
									TYPE_ATOMIC;
	struct parsed request;
	struct packet *packet;

	request_of(transfer, type, &request);
	packet = post_with_copy(transfer, wire_header_size(&request));
	if (packet)
		wire_write_header(&request, packet->bytes);
	return packet;
}

static bool send_response(struct transfer *transfer)
{
	struct packet *packet = post_with_copy(transfer, sizeof(struct wire_atomic_response));

	if (packet)
		*(struct wire_atomic_response *)packet->bytes = (struct wire_atomic_response){
			HEADER_OF(TYPE_ATOMIC_RESPONSE), .connection = connection_of(transfer),
			.your_id = transfer->peer_id, .length = transfer->length
		};
	return packet;
}

static bool advance(struct transfer *transfer)
{
	return transfer->role == ROLE_INITIATOR ? send_request(transfer) : send_response(transfer);
}

bool atomic_on_response(struct peer *peer, const struct parsed *packet)
{
	const struct wire_atomic_response *response = (const void *)packet->bytes;
	struct transfer *transfer = transfer_find(peer, response->your_id, NEEDS_RESPONSE);

	if (!transfer || transfer->protocol != &atomic_protocol || !transfer->requested)
		return true;
	if (response->length != transfer->length || response->length > packet->payload_size)
		transfer_note_error(transfer, STATUS_BAD_RESPONSE);
	data_scatter(transfer, 0, packet->payload, transfer->length);
	transfer->needs &= ~NEEDS_RESPONSE;
	transfer_run(transfer);
	return true;
}

static enum atomic_form form_of(const struct parsed *request)
{
	return request->type == TYPE_COMPARE_ATOMIC ? ATOMIC_COMPARE :
	       request->type == TYPE_FETCH_ATOMIC   ? ATOMIC_FETCH :
						      ATOMIC_PLAIN;
}

static bool makes_sense(const struct transfer *transfer, const struct parsed *request)
{
	const enum atomic_form form = form_of(request);
	const size_t size = arithmetic_size(form, request->datatype, request->operation);
	const size_t operands = request->operation == FI_ATOMIC_READ ? 0 :
				form == ATOMIC_COMPARE		     ? 2 :
								       1;

	for (uint32_t i = 0; size && i < transfer->buffer.count; i++)
		if (transfer->buffer.segments[i].length % size)
			return false;
	return size &&
	       transfer->length <= transfer->peer->rdm->mtu - sizeof(struct wire_atomic_response) &&
	       operands * transfer->length <= request->payload_size;
}

/* On a GPU it is a copy out and a copy back, so no other endpoint may come between them. */
static int apply(struct transfer *transfer, const struct parsed *request, uint8_t *scratch)
{
	static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
	const uint8_t *compare =
		form_of(request) == ATOMIC_COMPARE ? request->payload + transfer->length : NULL;
	struct copier *copier = &transfer->peer->rdm->copier;
	const struct vector *buffer = &transfer->buffer;
	int status = 0;

	for (size_t i = 0, at = 0; i < buffer->count && !status;
	     at += buffer->segments[i++].length) {
		const struct segment *segment = &buffer->segments[i];

		if (segment->on_device) {
			pthread_mutex_lock(&device_lock);
			status = copier_copy(copier, buffer, at, scratch, segment->length,
					     FROM_BUFFER, NULL);
		}
		if (!status)
			arithmetic_apply(request->datatype, request->operation,
					 segment->on_device ? scratch : segment->start,
					 request->payload +
						 (request->operation == FI_ATOMIC_READ ? 0 : at),
					 compare ? compare + at : NULL,
					 transfer->private_copy->bytes + at, segment->length);
		if (!segment->on_device)
			continue;
		if (!status && request->operation != FI_ATOMIC_READ)
			status = copier_copy(copier, buffer, at, scratch, segment->length,
					     INTO_BUFFER, NULL);
		pthread_mutex_unlock(&device_lock);
	}
	return status;
}

static void carry_out(struct transfer *transfer, const struct parsed *request, uint8_t *scratch)
{
	const uint64_t access = (form_of(request) == ATOMIC_PLAIN ? 0 : FI_REMOTE_READ) |
				(request->operation == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE);

	transfer->protocol = &atomic_protocol;
	transfer->flags |=
		FI_ATOMIC | (access & FI_REMOTE_WRITE ? FI_REMOTE_WRITE : FI_REMOTE_READ);
	if (!transfer_resolve_targets(transfer, request, access))
		return;
	transfer->length = transfer->buffer.length;
	if (!makes_sense(transfer, request)) {
		transfer_abort(transfer, STATUS_UNSUPPORTED);
		return;
	}
	transfer->private_copy->size = (uint32_t)transfer->length;
	if (apply(transfer, request, scratch))
		transfer_abort(transfer, STATUS_COPY_FAILED);
	else if (form_of(request) != ATOMIC_PLAIN)
		transfer->needs = NEEDS_TURN;
}

bool atomic_arrive(struct peer *peer, const struct parsed *request)
{
	struct rdm *rdm = peer->rdm;
	struct held *scratch = transfer_reserve(rdm) ? held_get(rdm, rdm->mtu) : NULL;
	struct held *before = scratch ? held_get(rdm, rdm->mtu) : NULL;

	if (before) {
		struct transfer *transfer = transfer_accept(peer, ROLE_TARGET, request);

		transfer->private_copy = before;
		carry_out(transfer, request, scratch->bytes);
		transfer_run(transfer);
	}
	if (scratch)
		held_put(rdm, scratch);
	return before;
}

const struct protocol atomic_protocol = { "atomic", start, NULL, NULL, advance };
