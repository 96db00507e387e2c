/* SPDX-License-Identifier: BSD-2-Clause */
/* Two endpoints on two NICs of one process, which the measurements of costs and of growth share. */
#ifndef BENCH_COSTS_H
#define BENCH_COSTS_H

#include "bench/endpoint.h"
#include "bench/settings.h"

extern struct endpoint sender, receiver;

/* Opens both endpoints, and sends enough messages each way to finish the handshake. */
void connect_endpoints(long unused_addresses);
void check_and_close_endpoints(void);

/* Returns the address of a QP that does not exist on the NIC of @peer. @number starts at 1. */
struct endpoint_address unused_address(const struct endpoint *peer, uint32_t number);

long long simulator_counter(const char *name);
double resident_anonymous_bytes(void);

static inline void transfer_message(struct endpoint *from, struct endpoint *to, bool tagged,
				    uint64_t ignore)
{
	post_receive(to, settings.max_size, 0, tagged, ignore);
	post_send(from, settings.max_size, 0, tagged);
	do {
		poll_cq(to);
		poll_cq(from);
	} while (!to->completions || !from->completions);
	to->completions = from->completions = 0;
}

#endif
