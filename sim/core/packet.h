/* SPDX-License-Identifier: BSD-2-Clause */
/* The packets of the efa provider's protocol v4, as far as a fault or a trace tells them apart. */
#ifndef SIM_PACKET_H
#define SIM_PACKET_H

#include <stdint.h>

#define SIM_SHORTEST_PACKET 8

/* By type, and NULL where there is none. */
extern const char *const efasim_packet_names[256];

/* The type of a payload that has at least two bytes, or 0 if it is not of that protocol. */
static inline uint8_t sim_packet_type(const uint8_t *payload)
{
	return payload[1] == 4 && efasim_packet_names[payload[0]] ? payload[0] : 0;
}

#endif
