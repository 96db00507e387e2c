// SPDX-License-Identifier: BSD-2-Clause
/* The library's pure functions: names of constants, and link rates. */
#include "fake_ibv/abi.h"

#define LOOK_UP(names, index) \
	((size_t)(index) < ARRAY_SIZE(names) && (names)[index] ? (names)[index] : "unknown")

const char *name_of_opcode(int opcode) EXPORT_AS(ibv_wr_opcode_str);

/* Programs print these and people search for them, so they are spelt as the real ones are. */
const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	static const char *const names[] = { "success",
					     "local length error",
					     "local QP operation error",
					     "local EE context operation error",
					     "local protection error",
					     "Work Request Flushed Error",
					     "memory management operation error",
					     "bad response error",
					     "local access error",
					     "remote invalid request error",
					     "remote access error",
					     "remote operation error",
					     "transport retry counter exceeded",
					     "RNR retry counter exceeded",
					     "local RDD violation error",
					     "remote invalid RD request",
					     "aborted error",
					     "invalid EE context number",
					     "invalid EE context state",
					     "fatal error",
					     "response timeout error",
					     "general error" };

	return LOOK_UP(names, status);
}

const char *ibv_port_state_str(enum ibv_port_state state)
{
	static const char *const names[] = { "no state change (NOP)", "down", "init", "armed",
					     "active" };

	return LOOK_UP(names, state);
}

const char *ibv_node_type_str(enum ibv_node_type type)
{
	return type == IBV_NODE_UNSPECIFIED ? "unspecified" : "unknown";
}

/* The device raises no asynchronous events. */
const char *ibv_event_type_str(enum ibv_event_type event)
{
	return "unknown";
}

const char *name_of_opcode(int opcode)
{
	static const char *const names[] = { "rdma-write", "rdma-write-with-imm", "send",
					     "send-with-imm", "rdma-read" };

	return LOOK_UP(names, opcode);
}

/* By the value of enum ibv_rate. A multiple is of 2.5 Gb/s, and not every rate has one. */
static const struct {
	int mbps, multiple;
} rates[] = { [2] = { 2500, 1 }, { 10000, 4 },	  { 30000, 12 },   { 5000, 2 },	   { 20000, 8 },
	      { 40000, 16 },	 { 60000, 24 },	  { 80000, 32 },   { 120000, 48 }, { 14062, 0 },
	      { 56250, 0 },	 { 112500, 0 },	  { 168750, 0 },   { 25781, 0 },   { 103125, 0 },
	      { 206250, 0 },	 { 309375, 0 },	  { 28125, 11 },   { 53125, 20 },  { 425000, 160 },
	      { 637500, 240 },	 { 850000, 320 }, { 1275000, 480 } };

int ibv_rate_to_mbps(enum ibv_rate rate)
{
	return (size_t)rate < ARRAY_SIZE(rates) && rates[rate].mbps ? rates[rate].mbps : -1;
}

int ibv_rate_to_mult(enum ibv_rate rate)
{
	return (size_t)rate < ARRAY_SIZE(rates) && rates[rate].multiple ? rates[rate].multiple : -1;
}

enum ibv_rate mbps_to_ibv_rate(int mbps)
{
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (rates[i].mbps == mbps)
			return (enum ibv_rate)i;
	return IBV_RATE_MAX;
}

enum ibv_rate mult_to_ibv_rate(int multiple)
{
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (rates[i].multiple == multiple)
			return (enum ibv_rate)i;
	return IBV_RATE_MAX;
}
