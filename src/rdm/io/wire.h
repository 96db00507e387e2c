/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The wire format of protocol v4. Packet types have the names that its specification and the trace
 * give them. Fields are in host order, as every host with an EFA is little-endian.
 *
 * A request (RTM, RTW, RTR or RTA) starts a message, write, read or atomic. It consists of a fixed
 * header, a tag or the ranges that it targets, optional headers, the ranges that the receiver is to
 * read, and a payload. Every other packet but HANDSHAKE and PAUSE names a transfer that is under
 * way.
 */
#ifndef RDM_IO_WIRE_H
#define RDM_IO_WIRE_H

#include "fabric/address.h"
#include "mem/vector.h"

#define WIRE_VERSION 4

enum packet_type {
	PKT_CTS = 3,
	PKT_CTSDATA = 4,
	PKT_READRSP = 5,
	PKT_EOR = 7,
	PKT_ATOMRSP = 8,
	PKT_HANDSHAKE = 9,
	PKT_RECEIPT = 10,
	PKT_READ_NACK = 11,
	PKT_PEER_ERROR = 12,
	PKT_PAUSE = 63, /* only between efakit peers; see peer/pushback.h */

	/*
	 * Requests. Each MSGRTM is followed by its TAGRTM. DC (delivery complete) asks for a
	 * receipt.
	 */
	PKT_EAGER_MSGRTM = 64,
	PKT_MEDIUM_MSGRTM = 66,
	PKT_LONGCTS_MSGRTM = 68,
	PKT_EAGER_RTW = 70,
	PKT_LONGCTS_RTW = 71,
	PKT_SHORT_RTR = 72,
	PKT_LONGCTS_RTR = 73,
	PKT_WRITE_RTA = 74,
	PKT_FETCH_RTA = 75,
	PKT_COMPARE_RTA = 76,
	PKT_LONGREAD_MSGRTM = 128,
	PKT_LONGREAD_RTW = 130,
	PKT_DC_EAGER_MSGRTM = 133,
	PKT_DC_MEDIUM_MSGRTM = 135,
	PKT_DC_LONGCTS_MSGRTM = 137,
	PKT_DC_EAGER_RTW = 139,
	PKT_DC_LONGCTS_RTW = 140,
	PKT_DC_WRITE_RTA = 141,
	PKT_RUNTREAD_MSGRTM = 145,
};

enum {
	/* These flags are for requests. */
	FLAG_RAW_ADDRESS = 1 << 0,
	FLAG_CQ_DATA = 1 << 1,
	FLAG_MESSAGE = 1 << 2,
	FLAG_TAGGED = 1 << 3,
	FLAG_RMA = 1 << 4,
	FLAG_ATOMIC = 1 << 5,
	FLAG_AFTER_NACK = 1 << 13,

	/* Each of these adds a word to a handshake, in this order, after the word of the connid. */
	FLAG_HOST_ID = 1 << 0,
	FLAG_DEVICE_VERSION = 1 << 1,
	FLAG_USER_RECV_QP = 1 << 2,
	FLAG_HMEM_P2P = 1 << 3,

	/* These two go only to an efakit peer. */
	FLAG_GUARD = 1 << 12,  /* in a request, a struct wire_guard follows the ranges to be read */
	FLAG_MSG_ID = 1 << 12, /* in a reply, the message id of its operation follows the header */

	FLAG_CTS_FOR_READ = 1 << 7,
	FLAG_CONNID = 1 << 15, /* any packet may carry the connid, its sender's qkey */
};

/* The bits of a handshake. */
enum {
	FEATURE_READ = 1 << 0,
	FEATURE_DELIVERY_COMPLETE = 1 << 1,
	WANTS_CONSTANT_HEADER = 1 << 2,
	WANTS_CONNID = 1 << 3,
	FEATURE_RUNT = 1 << 4,
	FEATURE_WRITE = 1 << 5,
	FEATURE_READ_NACK = 1 << 6,
	WANTS_USER_RECV_QP = 1 << 7,
	FEATURE_UNSOLICITED_WRITE = 1 << 8,
	FEATURE_PEER_ERROR = 1 << 9,
};

/* The peer keeps the rules of docs/delivery.md. Stock numbers its bits from the other end. */
#define FEATURE_EFAKIT (1ULL << 63)
#define FEATURE_PAUSE (1ULL << 62)

#define WIRE_STRUCT(name, size, ...)          \
	struct __attribute__((packed)) name { \
		uint8_t type, version;        \
		uint16_t flags;               \
		__VA_ARGS__                   \
	};                                    \
	_Static_assert(sizeof(struct name) == (size), #name)

// clang-format off
WIRE_STRUCT(wire_base, 4, );

WIRE_STRUCT(wire_eager, 8, uint32_t msg_id;);
WIRE_STRUCT(wire_dc_eager, 16, uint32_t msg_id, id, padding;);
WIRE_STRUCT(wire_medium, 24, uint32_t msg_id; uint64_t length, offset;);
WIRE_STRUCT(wire_dc_medium, 32, uint32_t msg_id, id, padding; uint64_t length, offset;);
WIRE_STRUCT(wire_long_cts, 24, uint32_t msg_id; uint64_t length; uint32_t id, credit;);
WIRE_STRUCT(wire_long_read, 24, uint32_t msg_id; uint64_t length; uint32_t id, sources;);
WIRE_STRUCT(wire_runt_read, 40, uint32_t msg_id; uint64_t length; uint32_t id, sources;
	    uint64_t offset, runt;);
WIRE_STRUCT(wire_eager_write, 8, uint32_t targets;);
WIRE_STRUCT(wire_dc_eager_write, 16, uint32_t targets, id, padding;);
WIRE_STRUCT(wire_long_cts_rma, 24, uint32_t targets; uint64_t length; uint32_t id, credit;);
WIRE_STRUCT(wire_long_read_write, 24, uint32_t targets; uint64_t length; uint32_t id, sources;);
WIRE_STRUCT(wire_atomic, 24, uint32_t msg_id, targets, datatype, operation, id;);

/* "Your" id is that of the transfer at the end that gets the packet. */
WIRE_STRUCT(wire_cts, 24, uint32_t connid, your_id, my_id; uint64_t credit;);
WIRE_STRUCT(wire_ctsdata, 32, uint32_t your_id; uint64_t length, offset;
	    uint32_t connid, padding; /* these two only with FLAG_CONNID */);
WIRE_STRUCT(wire_readrsp, 24, uint32_t connid, your_id, my_id; uint64_t length;);
WIRE_STRUCT(wire_atomrsp, 24, uint32_t connid, reserved, your_id; uint64_t length;);
WIRE_STRUCT(wire_reply, 16, uint32_t your_id, detail, connid;); /* EOR, READ_NACK and RECEIPT */
WIRE_STRUCT(wire_peer_error, 20, uint32_t subject, subject_kind, status, connid;);
WIRE_STRUCT(wire_stock_peer_error, 28, uint32_t msg_id, your_id, has_your_id, emitter, status,
	    connid;);
WIRE_STRUCT(wire_pause, 12, uint32_t serial, connid;); /* an odd serial pauses, an even one resumes */
WIRE_STRUCT(wire_handshake, 16, uint32_t words_plus_three; uint64_t features;);
// clang-format on

_Static_assert(offsetof(struct wire_dc_medium, length) == 16 &&
		       offsetof(struct wire_runt_read, runt) == 32 &&
		       offsetof(struct wire_ctsdata, connid) == 24 &&
		       offsetof(struct wire_atomic, id) == 20 && sizeof(struct fi_rma_iov) == 24,
	       "protocol v4");

/* The type, version and flags of an eager message between peers that have shaken hands. */
static inline uint32_t wire_eager_first_word(bool tagged, bool has_data)
{
	const uint32_t flags = FLAG_MESSAGE | FLAG_CONNID | (tagged ? FLAG_TAGGED : 0) |
			       (has_data ? FLAG_CQ_DATA : 0);

	return (uint32_t)(PKT_EAGER_MSGRTM + tagged) | WIRE_VERSION << 8 | flags << 16;
}

/*
 * A PEER_ERROR has two forms, which differ in size. efakit's, which libfabric's was before release
 * 2.7, names its subject by a transfer id or by a message id.
 */
enum {
	SUBJECT_TRANSFER,
	SUBJECT_MESSAGE,
};

/* Stock's PEER_ERROR is only for messages. It says which end of one has given up. */
enum emitter {
	EMITTER_NONE,
	EMITTER_SENDER,
	EMITTER_RECEIVER,
};

#define STOCK_STATUS_PEER_ABORTED 4127 /* FI_EFA_ERR_PEER_ABORTED */

/* Where the receiver of a long-read finds the sender's guard, and what it must hold. */
struct wire_guard {
	uint64_t address, value;
	uint32_t rkey, padding;
};

#define ADDRESS_HEADER 40 /* a length, the address, and padding */
#define LONGEST_EAGER_HEADER (sizeof(struct wire_dc_eager) + 2 * sizeof(uint64_t) + ADDRESS_HEADER)
#define LONGEST_HEADER                                                             \
	(sizeof(struct wire_long_read_write) + sizeof(uint64_t) + ADDRESS_HEADER + \
	 2 * VECTOR_LIMIT * sizeof(struct fi_rma_iov) + sizeof(struct wire_guard))

/* The requests of one family belong to one subprotocol. */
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

/* The fields of a packet that has arrived or is to be written. Those that its type lacks are 0. */
struct parsed_packet {
	uint8_t type;
	uint8_t emitter; /* enum emitter, in stock's PEER_ERROR */
	uint16_t flags;
	enum family family;
	bool ordered; /* the packet has a message id */
	bool tagged, wants_receipt, is_rma;
	uint32_t connid;
	struct address sender;

	uint32_t id;	  /* in a request, the sender's id for the transfer */
	uint32_t your_id; /* in any other packet, the receiver's */
	uint32_t msg_id, credit, datatype, operation;
	uint64_t length, offset, runt, tag, data;
	uint32_t target_count, source_count;

	const uint8_t *bytes; /* the whole packet */
	size_t size;
	const uint8_t *payload;
	size_t payload_size;

	/* Only the first @target_count and @source_count ranges are set, and @guard by its flag. */
	struct wire_guard guard;
	struct fi_rma_iov targets[VECTOR_LIMIT], sources[VECTOR_LIMIT];
};

static inline void parsed_packet_init(struct parsed_packet *parsed, enum packet_type type)
{
	memset(parsed, 0, offsetof(struct parsed_packet, guard));
	parsed->type = (uint8_t)type;
}

/*
 * Checks that a packet holds all that it claims to, and that its numbers agree with each other.
 * Returns what is wrong with the packet, or NULL.
 */
const char *wire_parse(const uint8_t *bytes, size_t size, struct parsed_packet *parsed);

/* A request's header is everything before its payload. */
size_t wire_header_size(const struct parsed_packet *request);
void wire_write_header(const struct parsed_packet *request, uint8_t *bytes);

#endif
