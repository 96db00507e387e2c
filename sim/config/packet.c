// SPDX-License-Identifier: BSD-2-Clause
#include "config/packet.h"

#include <inttypes.h>
#include <string.h>

#define MESSAGE [SIM_FIELD_MESSAGE] = 4
#define SEND_ID(at) [SIM_FIELD_SEND_ID] = (at)
#define RECEIVE_ID(at) [SIM_FIELD_RECEIVE_ID] = (at)
#define LENGTH(at) [SIM_FIELD_LENGTH] = (at)
#define OFFSET(at) [SIM_FIELD_OFFSET] = (at)
#define LONG LENGTH(8), SEND_ID(16)

// clang-format off
/* A message's two types. The tag follows the other fields. */
#define MESSAGES(name, tag_at, ...) \
	{ name "_MSGRTM", { MESSAGE, __VA_ARGS__ } }, \
	{ name "_TAGRTM", { MESSAGE, [SIM_FIELD_TAG] = (tag_at), __VA_ARGS__ } }

const struct sim_packet_layout efasim_packets[256] = {
	[3] =	{ "CTS", { SEND_ID(8), RECEIVE_ID(12), LENGTH(16) } },
		{ "CTSDATA", { RECEIVE_ID(4), LENGTH(8), OFFSET(16) } },
		{ "READRSP", { RECEIVE_ID(8), SEND_ID(12), LENGTH(16) } },
	[7] =	{ "EOR", { SEND_ID(4), RECEIVE_ID(8) } },
		{ "ATOMRSP", { RECEIVE_ID(12), LENGTH(16) } },
		{ "HANDSHAKE", { 0 } },
		{ "RECEIPT", { SEND_ID(4), [SIM_FIELD_MESSAGE] = 8 } },
		{ "READ_NACK", { SEND_ID(4), RECEIVE_ID(8) } },
		{ "PEER_ERROR", { 0 } },
	[63] =	{ "PAUSE", { 0 } },
	[64] =	MESSAGES("EAGER", 8, ),
		MESSAGES("MEDIUM", 24, LENGTH(8), OFFSET(16)),
		MESSAGES("LONGCTS", 24, LONG),
		{ "EAGER_RTW", { 0 } },
		{ "LONGCTS_RTW", { LONG } },
		{ "SHORT_RTR", { LENGTH(8), RECEIVE_ID(16) } },
		{ "LONGCTS_RTR", { LENGTH(8), RECEIVE_ID(16) } },
		{ "WRITE_RTA", { MESSAGE } },
		{ "FETCH_RTA", { MESSAGE, RECEIVE_ID(20) } },
		{ "COMPARE_RTA", { MESSAGE, RECEIVE_ID(20) } },
	[128] =	MESSAGES("LONGREAD", 24, LONG),
		{ "LONGREAD_RTW", { LONG } },
	[133] =	MESSAGES("DC_EAGER", 16, SEND_ID(8)),
		MESSAGES("DC_MEDIUM", 32, SEND_ID(8), LENGTH(16), OFFSET(24)),
		MESSAGES("DC_LONGCTS", 24, LONG),
		{ "DC_EAGER_RTW", { SEND_ID(8) } },
		{ "DC_LONGCTS_RTW", { LONG } },
		{ "DC_WRITE_RTA", { MESSAGE, SEND_ID(20) } },
	[145] =	MESSAGES("RUNTREAD", 40, LONG, OFFSET(24)),
};
// clang-format on

void efasim_packet_describe(const uint8_t *payload, size_t size, FILE *out)
{
	static const char *const names[] = { "message", "send_id", "receive_id",
					     "length",	"offset",  "tag" };
	const struct sim_packet_layout *layout = &efasim_packets[sim_packet_type(payload)];

	for (int field = 0; field < SIM_FIELDS; field++) {
		const size_t width = field < SIM_FIELD_LENGTH ? sizeof(uint32_t) : sizeof(uint64_t);
		uint64_t value = 0;

		if (!layout->offsets[field] || layout->offsets[field] + width > size)
			continue;
		memcpy(&value, payload + layout->offsets[field], width);
		/* JSON's readers keep only 53 bits of a number. */
		if (field == SIM_FIELD_TAG || value >> 53)
			fprintf(out, ",\"%s\":\"0x%" PRIx64 "\"", names[field], value);
		else
			fprintf(out, ",\"%s\":%" PRIu64, names[field], value);
	}
}
