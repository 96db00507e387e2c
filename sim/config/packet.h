/* SPDX-License-Identifier: BSD-2-Clause */
/* The packets of the efa provider's protocol v4, as far as a fault or a trace tells them apart. */
#ifndef SIM_PACKET_H
#define SIM_PACKET_H

#include <stdint.h>
#include <stdio.h>

#define SIM_SHORTEST_PACKET 8

enum sim_packet_field {
	SIM_FIELD_MESSAGE,
	SIM_FIELD_SEND_ID,
	SIM_FIELD_RECEIVE_ID,
	SIM_FIELD_LENGTH,
	SIM_FIELD_OFFSET,
	SIM_FIELD_TAG,
	SIM_FIELDS
};

struct sim_packet_layout {
	const char *name;
	uint8_t offsets[SIM_FIELDS]; /* 0 for a field that it lacks */
};

/* The layouts are indexed by packet type. An unused type has no name. */
extern const struct sim_packet_layout efasim_packets[256];

/* The type of a payload that has at least two bytes, or 0 if it is not of that protocol. */
static inline uint8_t sim_packet_type(const uint8_t *payload)
{
	return payload[1] == 4 && efasim_packets[payload[0]].name ? payload[0] : 0;
}

/* Writes the fields that lie within @size bytes as members of a JSON object, each after a comma. */
void efasim_packet_describe(const uint8_t *payload, size_t size, FILE *out);

#endif
