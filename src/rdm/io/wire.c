// SPDX-License-Identifier: BSD-2-Clause
/* One table says where each request has its fields, and serves both reading and writing. */
#include "rdm/io/wire.h"

/* An offset of 0 means that there is no such field. */
struct layout {
	uint8_t family, size;
	bool tagged, acked;
	uint8_t message, id, credit, datatype, operation, targets, sources;
	uint8_t length, offset, runt;
};

#define AT(header, field) .field = offsetof(struct header, field)
#define LAYOUT(name, header, ...) \
	.family = FAMILY_##name, .size = sizeof(struct header), __VA_ARGS__
#define WITH_AND_WITHOUT_TAG(type, ...) \
	[type] = { __VA_ARGS__ }, [(type) + 1] = { __VA_ARGS__, .tagged = true }

#define MEDIUM(header) \
	LAYOUT(MEDIUM, header, AT(header, message), AT(header, length), AT(header, offset))
#define LONG(name, header, first, last)                                             \
	LAYOUT(name, header, AT(header, first), AT(header, length), AT(header, id), \
	       AT(header, last))
#define ATOMIC                                                                          \
	LAYOUT(ATOMIC, wire_atomic, AT(wire_atomic, message), AT(wire_atomic, targets), \
	       AT(wire_atomic, datatype), AT(wire_atomic, operation), AT(wire_atomic, id))

static const struct layout layouts[256] = {
	WITH_AND_WITHOUT_TAG(TYPE_EAGER, LAYOUT(EAGER, wire_eager, AT(wire_eager, message))),
	WITH_AND_WITHOUT_TAG(TYPE_ACKED_EAGER,
			     LAYOUT(EAGER, wire_acked_eager, AT(wire_acked_eager, message),
				    AT(wire_acked_eager, id), .acked = true)),
	WITH_AND_WITHOUT_TAG(TYPE_MEDIUM, MEDIUM(wire_medium)),
	WITH_AND_WITHOUT_TAG(TYPE_ACKED_MEDIUM, MEDIUM(wire_acked_medium),
			     AT(wire_acked_medium, id), .acked = true),
	WITH_AND_WITHOUT_TAG(TYPE_LONG_CTS, LONG(LONG_CTS, wire_long_cts, message, credit)),
	WITH_AND_WITHOUT_TAG(TYPE_ACKED_LONG_CTS, LONG(LONG_CTS, wire_long_cts, message, credit),
			     .acked = true),
	WITH_AND_WITHOUT_TAG(TYPE_LONG_READ, LONG(LONG_READ, wire_long_read, message, sources)),
	WITH_AND_WITHOUT_TAG(TYPE_RUNT_READ, LONG(LONG_READ, wire_runt_read, message, sources),
			     AT(wire_runt_read, offset), AT(wire_runt_read, runt)),
	[TYPE_EAGER_WRITE] = { LAYOUT(EAGER, wire_eager_write, AT(wire_eager_write, targets)) },
	[TYPE_ACKED_EAGER_WRITE] = { LAYOUT(EAGER, wire_acked_eager_write,
					    AT(wire_acked_eager_write, targets),
					    AT(wire_acked_eager_write, id), .acked = true) },
	[TYPE_LONG_CTS_WRITE] = { LONG(LONG_CTS, wire_long_cts_rma, targets, credit) },
	[TYPE_ACKED_LONG_CTS_WRITE] = { LONG(LONG_CTS, wire_long_cts_rma, targets, credit),
					.acked = true },
	[TYPE_LONG_READ_WRITE] = { LONG(LONG_READ, wire_long_read_write, targets, sources) },
	[TYPE_SHORT_READ] = { LONG(READ, wire_long_cts_rma, targets, credit) },
	[TYPE_LONG_CTS_READ] = { LONG(READ, wire_long_cts_rma, targets, credit) },
	[TYPE_ATOMIC] = { ATOMIC },
	[TYPE_ACKED_ATOMIC] = { ATOMIC, .acked = true },
	[TYPE_FETCH_ATOMIC] = { ATOMIC },
	[TYPE_COMPARE_ATOMIC] = { ATOMIC },
};

/* Each is a member of the layout and the member of struct parsed that it places. */
// clang-format off
#define FIELDS(X) \
	X(message, message) X(id, id) X(credit, credit) X(datatype, datatype) X(operation, operation) \
	X(targets, target_count) X(sources, source_count) X(length, length) X(offset, offset) X(runt, runt)
// clang-format on

/* The packets that are not requests: their least size, and where their connection id is. */
#define OTHER(header)                                                      \
	{                                                                  \
		sizeof(struct header), offsetof(struct header, connection) \
	}
static const struct {
	uint8_t size, connection;
} others[] = {
	[TYPE_CTS] = OTHER(wire_cts),
	[TYPE_CTS_DATA] = { offsetof(struct wire_cts_data, connection),
			    offsetof(struct wire_cts_data, connection) },
	[TYPE_READ_RESPONSE] = OTHER(wire_read_response),
	[TYPE_END_OF_READ] = OTHER(wire_reply),
	[TYPE_ATOMIC_RESPONSE] = OTHER(wire_atomic_response),
	[TYPE_HANDSHAKE] = { sizeof(struct wire_handshake), 0 },
	[TYPE_RECEIPT] = OTHER(wire_reply),
	[TYPE_READ_NACK] = OTHER(wire_reply),
	[TYPE_PEER_ERROR] = OTHER(wire_peer_error),
};

static const char too_short[] = "it is shorter than its header";

/* Moves @size bytes from the front of the payload to @field. */
static bool take(struct parsed *parsed, void *field, size_t size)
{
	if (size > parsed->payload_size)
		return false;
	if (field)
		memcpy(field, parsed->payload, size);
	parsed->payload += size;
	parsed->payload_size -= size;
	return true;
}

static bool take_address(struct parsed *parsed)
{
	uint32_t size;

	if (!take(parsed, &size, sizeof(size)) || size < sizeof(parsed->sender) ||
	    !take(parsed, &parsed->sender, sizeof(parsed->sender)))
		return false;
	parsed->connection = parsed->sender.qkey;
	return take(parsed, NULL, size - sizeof(parsed->sender));
}

static bool sum_is(const struct fi_rma_iov *ranges, uint32_t count, uint64_t at_least)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < count; i++)
		if (__builtin_add_overflow(sum, ranges[i].len, &sum))
			return false;
	return sum >= at_least;
}

static const char *check_numbers(struct parsed *request, const struct layout *layout)
{
	if (!layout->length)
		request->length = request->payload_size;
	if (!range_within(request->offset, request->payload_size, 0,
			  request->family == FAMILY_LONG_READ ? request->runt : request->length) ||
	    request->runt > request->length)
		return "its data lies outside its message";
	if (!sum_is(request->sources, request->source_count,
		    layout->sources ? request->length : 0) ||
	    !sum_is(request->targets, request->target_count, request->is_rma ? request->length : 0))
		return "its ranges are shorter than its data";
	return NULL;
}

static const char *parse_request(struct parsed *request, const struct layout *layout)
{
#define READ(place, field) \
	if (layout->place) \
		memcpy(&request->field, request->bytes + layout->place, sizeof(request->field));

	if (!take(request, NULL, layout->size))
		return too_short;
	FIELDS(READ)
	if (request->target_count > VECTOR_LIMIT || request->source_count > VECTOR_LIMIT)
		return "it has too many ranges";
	if ((layout->tagged && !take(request, &request->tag, sizeof(request->tag))) ||
	    !take(request, request->targets, request->target_count * sizeof(struct fi_rma_iov)) ||
	    (request->flags & FLAG_ADDRESS && !take_address(request)) ||
	    (request->flags & FLAG_CQ_DATA &&
	     !take(request, &request->data, sizeof(request->data))) ||
	    (request->flags & FLAG_CONNECTION &&
	     !take(request, &request->connection, sizeof(request->connection))) ||
	    !take(request, request->sources, request->source_count * sizeof(struct fi_rma_iov)))
		return too_short;
	request->family = layout->family;
	request->ordered = layout->message;
	request->tagged = layout->tagged;
	request->acked = layout->acked;
	request->is_rma = !layout->message;
	return check_numbers(request, layout);
}

static const char *parse_other(struct parsed *packet)
{
	const bool has_connection = packet->flags & FLAG_CONNECTION;
	size_t size = packet->type < ARRAY_SIZE(others) ? others[packet->type].size : 0;
	size_t connection_at;

	if (!size)
		return "its type is unknown";
	if (packet->size < size)
		return too_short;
	connection_at = others[packet->type].connection;
	if (packet->type == TYPE_HANDSHAKE) {
		const uint32_t words =
			((const struct wire_handshake *)packet->bytes)->words_plus_three;

		if (words < 4)
			return "it has no features";
		size = connection_at = offsetof(struct wire_handshake, features) +
				       (size_t)(words - 3) * sizeof(uint64_t);
	}
	if (has_connection && connection_at == size)
		size += sizeof(uint64_t);
	if (!take(packet, NULL, size))
		return too_short;
	if (has_connection)
		memcpy(&packet->connection, packet->bytes + connection_at,
		       sizeof(packet->connection));
	if (packet->type == TYPE_PEER_ERROR) {
		const struct wire_peer_error *error = (const void *)packet->bytes;

		packet->ordered = error->subject_kind != SUBJECT_TRANSFER;
		packet->message = error->subject;
	}
	return NULL;
}

const char *wire_parse(const uint8_t *bytes, size_t size, struct parsed *parsed)
{
	const struct wire_base *base = (const void *)bytes;

	if (size < sizeof(*base))
		return too_short;
	if (base->version != WIRE_VERSION)
		return "it is not of protocol version 4";
	parsed_init(parsed, base->type);
	parsed->flags = base->flags;
	parsed->bytes = parsed->payload = bytes;
	parsed->size = parsed->payload_size = size;
	return layouts[base->type].family ? parse_request(parsed, &layouts[base->type]) :
					    parse_other(parsed);
}

size_t wire_header_size(const struct parsed *request)
{
	const struct layout *layout = &layouts[request->type];

	return layout->size + (layout->tagged ? sizeof(request->tag) : 0) +
	       (request->target_count + request->source_count) * sizeof(struct fi_rma_iov) +
	       (request->flags & FLAG_ADDRESS ? ADDRESS_HEADER : 0) +
	       (request->flags & FLAG_CQ_DATA ? sizeof(request->data) : 0) +
	       (request->flags & FLAG_CONNECTION ? sizeof(request->connection) : 0);
}

void wire_write_header(const struct parsed *request, uint8_t *bytes)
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
	if (request->flags & FLAG_ADDRESS) {
		next = mempcpy(next, &(uint32_t){ ADDRESS_HEADER - sizeof(uint32_t) },
			       sizeof(uint32_t));
		next = mempcpy(next, &request->sender, sizeof(request->sender));
		next = mempcpy(next, &(uint32_t){ 0 }, sizeof(uint32_t));
	}
	if (request->flags & FLAG_CQ_DATA)
		next = mempcpy(next, &request->data, sizeof(request->data));
	if (request->flags & FLAG_CONNECTION)
		next = mempcpy(next, &request->connection, sizeof(request->connection));
	memcpy(next, request->sources, request->source_count * sizeof(struct fi_rma_iov));
}
