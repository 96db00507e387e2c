/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Protocol v4 on the wire. Fields are in host order, and every host with an EFA is little-endian.
 *
 * A request starts something. It is a fixed header; a tag, or the ranges that it targets; optional
 * headers; the ranges that the receiver is to read; and a payload. Any other packet names a
 * transfer.
 */
#ifndef RDM_WIRE_H
#define RDM_WIRE_H

#include "fabric/address.h"
#include "mem/vector.h"

#define WIRE_VERSION 4

enum packet_type {
	TYPE_CTS = 3,
	TYPE_CTS_DATA = 4,
	TYPE_READ_RESPONSE = 5,
	TYPE_END_OF_READ = 7,
	TYPE_ATOMIC_RESPONSE = 8,
	TYPE_HANDSHAKE = 9,
	TYPE_RECEIPT = 10,
	TYPE_READ_NACK = 11,
	TYPE_PEER_ERROR = 12,

	/* Requests. The tagged form of a message is one more; ACKED ones get a receipt. */
	TYPE_EAGER = 64,
	TYPE_MEDIUM = 66,
	TYPE_LONG_CTS = 68,
	TYPE_EAGER_WRITE = 70,
	TYPE_LONG_CTS_WRITE = 71,
	TYPE_SHORT_READ = 72,
	TYPE_LONG_CTS_READ = 73,
	TYPE_ATOMIC = 74,
	TYPE_FETCH_ATOMIC = 75,
	TYPE_COMPARE_ATOMIC = 76,
	TYPE_LONG_READ = 128,
	TYPE_LONG_READ_WRITE = 130,
	TYPE_ACKED_EAGER = 133,
	TYPE_ACKED_MEDIUM = 135,
	TYPE_ACKED_LONG_CTS = 137,
	TYPE_ACKED_EAGER_WRITE = 139,
	TYPE_ACKED_LONG_CTS_WRITE = 140,
	TYPE_ACKED_ATOMIC = 141,
	TYPE_RUNT_READ = 145,
};

enum {
	/* Of requests. */
	FLAG_ADDRESS = 1 << 0,
	FLAG_CQ_DATA = 1 << 1,
	FLAG_MESSAGE = 1 << 2,
	FLAG_TAGGED = 1 << 3,
	FLAG_RMA = 1 << 4,
	FLAG_ATOMIC = 1 << 5,
	FLAG_AFTER_NACK = 1 << 13,

	/*
	 * Of a handshake. Each adds a word to it, in this order, after that of the connection id.
	 */
	FLAG_HOST_ID = 1 << 0,
	FLAG_PART = 1 << 1,
	FLAG_SECOND_QUEUE = 1 << 2,

	FLAG_CTS_FOR_READ = 1 << 7,
	FLAG_CONNECTION = 1 << 15, /* of any packet: it has the sender's qkey */
};

enum {
	FEATURE_READ = 1 << 0,
	FEATURE_RECEIPT = 1 << 1,
	WANTS_CONSTANT_HEADER = 1 << 2,
	WANTS_CONNECTION = 1 << 3,
	FEATURE_RUNT = 1 << 4,
	FEATURE_WRITE = 1 << 5,
	FEATURE_READ_NACK = 1 << 6,
	WANTS_NO_HEADER = 1 << 7,
	FEATURE_UNSOLICITED_WRITE = 1 << 8,
	FEATURE_PEER_ERROR = 1 << 9,
};

#define WIRE_STRUCT(name, size, ...)          \
	struct __attribute__((packed)) name { \
		uint8_t type, version;        \
		uint16_t flags;               \
		__VA_ARGS__                   \
	};                                    \
	_Static_assert(sizeof(struct name) == (size), #name)

// clang-format off
WIRE_STRUCT(wire_base, 4, );

WIRE_STRUCT(wire_eager, 8, uint32_t message;);
WIRE_STRUCT(wire_acked_eager, 16, uint32_t message, id, padding;);
WIRE_STRUCT(wire_medium, 24, uint32_t message; uint64_t length, offset;);
WIRE_STRUCT(wire_acked_medium, 32, uint32_t message, id, padding; uint64_t length, offset;);
WIRE_STRUCT(wire_long_cts, 24, uint32_t message; uint64_t length; uint32_t id, credit;);
WIRE_STRUCT(wire_long_read, 24, uint32_t message; uint64_t length; uint32_t id, sources;);
WIRE_STRUCT(wire_runt_read, 40, uint32_t message; uint64_t length; uint32_t id, sources;
	    uint64_t offset, runt;);
WIRE_STRUCT(wire_eager_write, 8, uint32_t targets;);
WIRE_STRUCT(wire_acked_eager_write, 16, uint32_t targets, id, padding;);
WIRE_STRUCT(wire_long_cts_rma, 24, uint32_t targets; uint64_t length; uint32_t id, credit;);
WIRE_STRUCT(wire_long_read_write, 24, uint32_t targets; uint64_t length; uint32_t id, sources;);
WIRE_STRUCT(wire_atomic, 24, uint32_t message, targets, datatype, operation, id;);

/* "Your" id is that of the transfer at the end that gets the packet. */
WIRE_STRUCT(wire_cts, 24, uint32_t connection, your_id, my_id; uint64_t credit;);
WIRE_STRUCT(wire_cts_data, 32, uint32_t your_id; uint64_t length, offset;
	    uint32_t connection, padding; /* these two only with FLAG_CONNECTION */);
WIRE_STRUCT(wire_read_response, 24, uint32_t connection, your_id, my_id; uint64_t length;);
WIRE_STRUCT(wire_atomic_response, 24, uint32_t connection, reserved, your_id; uint64_t length;);
WIRE_STRUCT(wire_reply, 16, uint32_t your_id, detail, connection;); /* end of read, NACK, receipt */
WIRE_STRUCT(wire_peer_error, 20, uint32_t subject, subject_kind, status, connection;);
WIRE_STRUCT(wire_handshake, 16, uint32_t words_plus_three; uint64_t features;);
// clang-format on

_Static_assert(offsetof(struct wire_acked_medium, length) == 16 &&
		       offsetof(struct wire_runt_read, runt) == 32 &&
		       offsetof(struct wire_cts_data, connection) == 24 &&
		       offsetof(struct wire_atomic, id) == 20 && sizeof(struct fi_rma_iov) == 24,
	       "protocol v4");

/* The type, version and flags of an eager message between peers that have shaken hands. */
static inline uint32_t wire_eager_start(bool tagged, bool has_data)
{
	const uint32_t flags = FLAG_MESSAGE | FLAG_CONNECTION | (tagged ? FLAG_TAGGED : 0) |
			       (has_data ? FLAG_CQ_DATA : 0);

	return (uint32_t)(TYPE_EAGER + tagged) | WIRE_VERSION << 8 | flags << 16;
}

enum {
	SUBJECT_TRANSFER,
	SUBJECT_MESSAGE,
};

#define ADDRESS_HEADER 40 /* a length, the address, and padding */
#define LONGEST_EAGER_HEADER \
	(sizeof(struct wire_acked_eager) + 2 * sizeof(uint64_t) + ADDRESS_HEADER)
#define LONGEST_HEADER                                                           \
	(sizeof(struct wire_runt_read) + 2 * sizeof(uint64_t) + ADDRESS_HEADER + \
	 2 * VECTOR_LIMIT * sizeof(struct fi_rma_iov))

enum family {
	FAMILY_NONE, /* not a request */
	FAMILY_EAGER,
	FAMILY_MEDIUM,
	FAMILY_LONG_CTS,
	FAMILY_LONG_READ,
	FAMILY_READ,
	FAMILY_ATOMIC,
	FAMILIES
};

/* A packet taken apart, or one to be put together. What a type does not have is zero. */
struct parsed {
	uint8_t type;
	uint16_t flags;
	enum family family;
	bool ordered; /* it has a place in its sender's order of messages */
	bool tagged, acked, is_rma;
	uint32_t connection;
	struct address sender;

	uint32_t message, id, credit, datatype, operation;
	uint64_t length, offset, runt, tag, data;
	uint32_t target_count, source_count;

	const uint8_t *bytes; /* all of it */
	size_t size;
	const uint8_t *payload;
	size_t payload_size;

	/* Only as many as are counted above are set. */
	struct fi_rma_iov targets[VECTOR_LIMIT], sources[VECTOR_LIMIT];
};

static inline void parsed_init(struct parsed *parsed, enum packet_type type)
{
	memset(parsed, 0, offsetof(struct parsed, targets));
	parsed->type = (uint8_t)type;
}

/*
 * Checks that a packet holds all that it claims to, and that its numbers agree with each other.
 * Returns what is wrong with it, or NULL.
 */
const char *wire_parse(const uint8_t *bytes, size_t size, struct parsed *parsed);

/* Of a request, up to its payload. */
size_t wire_header_size(const struct parsed *request);
void wire_write_header(const struct parsed *request, uint8_t *bytes);

#endif
