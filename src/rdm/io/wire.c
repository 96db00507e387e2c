// SPDX-License-Identifier: BSD-2-Clause
/* One table says where each request has its fields, and serves both reading and writing. */
#include "rdm/io/wire.h"

/* An offset of 0 means that there is no such field. */
struct layout {
	uint8_t family, size;
	bool tagged, wants_receipt;
	uint8_t msg_id, id, credit, datatype, operation, targets, sources;
	uint8_t length, offset, runt;
};

#define AT(header, field) .field = offsetof(struct header, field)
#define LAYOUT(name, header, ...) \
	.family = FAMILY_##name, .size = sizeof(struct header), __VA_ARGS__
#define WITH_AND_WITHOUT_TAG(type, ...) \
	[type] = { __VA_ARGS__ }, [(type) + 1] = { __VA_ARGS__, .tagged = true }

#define MEDIUM(header) \
	LAYOUT(MEDIUM, header, AT(header, msg_id), AT(header, length), AT(header, offset))
#define LONG(name, header, first, last)                                             \
	LAYOUT(name, header, AT(header, first), AT(header, length), AT(header, id), \
	       AT(header, last))
#define ATOMIC                                                                         \
	LAYOUT(ATOMIC, wire_atomic, AT(wire_atomic, msg_id), AT(wire_atomic, targets), \
	       AT(wire_atomic, datatype), AT(wire_atomic, operation), AT(wire_atomic, id))

static const struct layout layouts[256] = {
	WITH_AND_WITHOUT_TAG(PKT_EAGER_MSGRTM, LAYOUT(EAGER, wire_eager, AT(wire_eager, msg_id))),
	WITH_AND_WITHOUT_TAG(PKT_DC_EAGER_MSGRTM,
			     LAYOUT(EAGER, wire_dc_eager, AT(wire_dc_eager, msg_id),
				    AT(wire_dc_eager, id), .wants_receipt = true)),
	WITH_AND_WITHOUT_TAG(PKT_MEDIUM_MSGRTM, MEDIUM(wire_medium)),
	WITH_AND_WITHOUT_TAG(PKT_DC_MEDIUM_MSGRTM, MEDIUM(wire_dc_medium), AT(wire_dc_medium, id),
			     .wants_receipt = true),
	WITH_AND_WITHOUT_TAG(PKT_LONGCTS_MSGRTM, LONG(LONG_CTS, wire_long_cts, msg_id, credit)),
	WITH_AND_WITHOUT_TAG(PKT_DC_LONGCTS_MSGRTM, LONG(LONG_CTS, wire_long_cts, msg_id, credit),
			     .wants_receipt = true),
	WITH_AND_WITHOUT_TAG(PKT_LONGREAD_MSGRTM, LONG(LONG_READ, wire_long_read, msg_id, sources)),
	WITH_AND_WITHOUT_TAG(PKT_RUNTREAD_MSGRTM, LONG(LONG_READ, wire_runt_read, msg_id, sources),
			     AT(wire_runt_read, offset), AT(wire_runt_read, runt)),
	[PKT_EAGER_RTW] = { LAYOUT(EAGER, wire_eager_write, AT(wire_eager_write, targets)) },
	[PKT_DC_EAGER_RTW] = { LAYOUT(EAGER, wire_dc_eager_write, AT(wire_dc_eager_write, targets),
				      AT(wire_dc_eager_write, id), .wants_receipt = true) },
	[PKT_LONGCTS_RTW] = { LONG(LONG_CTS, wire_long_cts_rma, targets, credit) },
	[PKT_DC_LONGCTS_RTW] = { LONG(LONG_CTS, wire_long_cts_rma, targets, credit),
				 .wants_receipt = true },
	[PKT_LONGREAD_RTW] = { LONG(LONG_READ, wire_long_read_write, targets, sources) },
	[PKT_SHORT_RTR] = { LONG(READ, wire_long_cts_rma, targets, credit) },
	[PKT_LONGCTS_RTR] = { LONG(READ, wire_long_cts_rma, targets, credit) },
	[PKT_WRITE_RTA] = { ATOMIC },
	[PKT_DC_WRITE_RTA] = { ATOMIC, .wants_receipt = true },
	[PKT_FETCH_RTA] = { ATOMIC },
	[PKT_COMPARE_RTA] = { ATOMIC },
};

/* Each pair is a member of struct layout, and the member of struct parsed_packet that it places. */
// clang-format off
#define FIELDS(X) \
	X(msg_id, msg_id) X(id, id) X(credit, credit) X(datatype, datatype) X(operation, operation) \
	X(targets, target_count) X(sources, source_count) X(length, length) X(offset, offset) X(runt, runt)
// clang-format on

/* For each packet that is not a request: its least size, and the offsets of two of its fields. */
#define OTHER(header, id)                                                                 \
	{                                                                                 \
		.size = sizeof(struct header), .connid = offsetof(struct header, connid), \
		.your_id = offsetof(struct header, id)                                    \
	}
static const struct {
	uint8_t size, connid, your_id;
} others[] = {
	[PKT_CTS] = OTHER(wire_cts, your_id),
	[PKT_CTSDATA] = { .size = offsetof(struct wire_ctsdata, connid),
			  AT(wire_ctsdata, connid),
			  AT(wire_ctsdata, your_id) },
	[PKT_READRSP] = OTHER(wire_readrsp, your_id),
	[PKT_EOR] = OTHER(wire_reply, your_id),
	[PKT_ATOMRSP] = OTHER(wire_atomrsp, your_id),
	[PKT_HANDSHAKE] = { .size = sizeof(struct wire_handshake) },
	[PKT_RECEIPT] = OTHER(wire_reply, your_id),
	[PKT_READ_NACK] = OTHER(wire_reply, your_id),
	[PKT_PEER_ERROR] = OTHER(wire_peer_error, subject),
	[PKT_PAUSE] = { .size = sizeof(struct wire_pause), AT(wire_pause, connid) },
};

static const char too_short[] = "it is shorter than its header";

/* Moves @size bytes from the front of the payload to @field. */
static bool consume(struct parsed_packet *parsed, void *field, size_t size)
{
	if (size > parsed->payload_size)
		return false;
	if (field)
		memcpy(field, parsed->payload, size);
	parsed->payload += size;
	parsed->payload_size -= size;
	return true;
}

static bool consume_address(struct parsed_packet *parsed)
{
	uint32_t size;

	if (!consume(parsed, &size, sizeof(size)) || size < sizeof(parsed->sender) ||
	    !consume(parsed, &parsed->sender, sizeof(parsed->sender)))
		return false;
	parsed->connid = parsed->sender.qkey;
	return consume(parsed, NULL, size - sizeof(parsed->sender));
}

static bool ranges_cover(const struct fi_rma_iov *ranges, uint32_t count, uint64_t at_least)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < count; i++)
		if (__builtin_add_overflow(sum, ranges[i].len, &sum))
			return false;
	return sum >= at_least;
}

static const char *check_numbers(struct parsed_packet *request, const struct layout *layout)
{
	if (!layout->length)
		request->length = request->payload_size;
	if (!range_within(request->offset, request->payload_size, 0,
			  request->family == FAMILY_LONG_READ ? request->runt : request->length) ||
	    request->runt > request->length)
		return "its data lies outside its message";
	if (!ranges_cover(request->sources, request->source_count,
			  layout->sources ? request->length : 0) ||
	    !ranges_cover(request->targets, request->target_count,
			  request->is_rma ? request->length : 0))
		return "its ranges are shorter than its data";
	return NULL;
}

static const char *parse_request(struct parsed_packet *request, const struct layout *layout)
{
#define READ(place, field) \
	if (layout->place) \
		memcpy(&request->field, request->bytes + layout->place, sizeof(request->field));

	if (!consume(request, NULL, layout->size))
		return too_short;
	FIELDS(READ)
	if (request->target_count > VECTOR_LIMIT || request->source_count > VECTOR_LIMIT)
		return "it has too many ranges";
	if ((layout->tagged && !consume(request, &request->tag, sizeof(request->tag))) ||
	    !consume(request, request->targets,
		     request->target_count * sizeof(struct fi_rma_iov)) ||
	    (request->flags & FLAG_RAW_ADDRESS && !consume_address(request)) ||
	    (request->flags & FLAG_CQ_DATA &&
	     !consume(request, &request->data, sizeof(request->data))) ||
	    (request->flags & FLAG_CONNID &&
	     !consume(request, &request->connid, sizeof(request->connid))) ||
	    !consume(request, request->sources,
		     request->source_count * sizeof(struct fi_rma_iov)) ||
	    (request->flags & FLAG_GUARD &&
	     !consume(request, &request->guard, sizeof(request->guard))))
		return too_short;
	request->family = layout->family;
	request->ordered = layout->msg_id;
	request->tagged = layout->tagged;
	request->wants_receipt = layout->wants_receipt;
	request->is_rma = !layout->msg_id;
	return check_numbers(request, layout);
}

static const char *parse_stock_peer_error(struct parsed_packet *packet)
{
	struct wire_stock_peer_error error;

	consume(packet, &error, sizeof(error));
	if (error.emitter != EMITTER_SENDER && error.emitter != EMITTER_RECEIVER)
		return "it is from neither end of a message";
	packet->emitter = (uint8_t)error.emitter;
	packet->ordered = error.emitter == EMITTER_SENDER;
	packet->msg_id = error.msg_id;
	packet->connid = packet->flags & FLAG_CONNID ? error.connid : 0;
	return NULL;
}

static const char *parse_other(struct parsed_packet *packet)
{
	const bool has_connid = packet->flags & FLAG_CONNID;
	size_t size = packet->type < ARRAY_SIZE(others) ? others[packet->type].size : 0;
	size_t connid_at;

	if (!size)
		return "its type is unknown";
	if (packet->size < size)
		return too_short;
	if (packet->type == PKT_PEER_ERROR && packet->size >= sizeof(struct wire_stock_peer_error))
		return parse_stock_peer_error(packet);
	connid_at = others[packet->type].connid;
	if (packet->type == PKT_HANDSHAKE) {
		const uint32_t words =
			((const struct wire_handshake *)packet->bytes)->words_plus_three;

		if (words < 4)
			return "it has no features";
		size = connid_at = offsetof(struct wire_handshake, features) +
				   (size_t)(words - 3) * sizeof(uint64_t);
	}
	if (has_connid && connid_at == size)
		size += sizeof(uint64_t);
	if (!consume(packet, NULL, size))
		return too_short;
	if (has_connid)
		memcpy(&packet->connid, packet->bytes + connid_at, sizeof(packet->connid));
	if (others[packet->type].your_id)
		memcpy(&packet->your_id, packet->bytes + others[packet->type].your_id,
		       sizeof(packet->your_id));
	if (packet->flags & FLAG_MSG_ID &&
	    !consume(packet, &packet->msg_id, sizeof(packet->msg_id)))
		return too_short;
	if (packet->type == PKT_PEER_ERROR) {
		const struct wire_peer_error *error = (const void *)packet->bytes;

		packet->ordered = error->subject_kind != SUBJECT_TRANSFER;
		if (packet->ordered)
			packet->msg_id = error->subject;
	}
	return NULL;
}

const char *wire_parse(const uint8_t *bytes, size_t size, struct parsed_packet *parsed)
{
	const struct wire_base *base = (const void *)bytes;

	if (size < sizeof(*base))
		return too_short;
	if (base->version != WIRE_VERSION)
		return "it is not of protocol version 4";
	parsed_packet_init(parsed, base->type);
	parsed->flags = base->flags;
	parsed->bytes = parsed->payload = bytes;
	parsed->size = parsed->payload_size = size;
	return layouts[base->type].family ? parse_request(parsed, &layouts[base->type]) :
					    parse_other(parsed);
}

size_t wire_header_size(const struct parsed_packet *request)
{
	const struct layout *layout = &layouts[request->type];

	return layout->size + (layout->tagged ? sizeof(request->tag) : 0) +
	       (request->target_count + request->source_count) * sizeof(struct fi_rma_iov) +
	       (request->flags & FLAG_RAW_ADDRESS ? ADDRESS_HEADER : 0) +
	       (request->flags & FLAG_CQ_DATA ? sizeof(request->data) : 0) +
	       (request->flags & FLAG_CONNID ? sizeof(request->connid) : 0) +
	       (request->flags & FLAG_GUARD ? sizeof(request->guard) : 0);
}

void wire_write_header(const struct parsed_packet *request, uint8_t *bytes)
{
#define WRITE(place, field) \
	if (layout->place)  \
		memcpy(bytes + layout->place, &request->field, sizeof(request->field));

	const struct layout *layout = &layouts[request->type];
	uint8_t *next = bytes + layout->size;

	memset(bytes, 0, layout->size);
	*(struct wire_base *)bytes =
		(struct wire_base){ request->type, WIRE_VERSION, request->flags };
	FIELDS(WRITE)
	if (layout->tagged)
		next = mempcpy(next, &request->tag, sizeof(request->tag));
	next = mempcpy(next, request->targets, request->target_count * sizeof(struct fi_rma_iov));
	if (request->flags & FLAG_RAW_ADDRESS) {
		next = mempcpy(next, &(uint32_t){ ADDRESS_HEADER - sizeof(uint32_t) },
			       sizeof(uint32_t));
		next = mempcpy(next, &request->sender, sizeof(request->sender));
		next = mempcpy(next, &(uint32_t){ 0 }, sizeof(uint32_t));
	}
	if (request->flags & FLAG_CQ_DATA)
		next = mempcpy(next, &request->data, sizeof(request->data));
	if (request->flags & FLAG_CONNID)
		next = mempcpy(next, &request->connid, sizeof(request->connid));
	next = mempcpy(next, request->sources, request->source_count * sizeof(struct fi_rma_iov));
	if (request->flags & FLAG_GUARD)
		memcpy(next, &request->guard, sizeof(request->guard));
}
