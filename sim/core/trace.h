/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The timeline that EFASIM_TRACE asks for, as Trace Event JSON. Every event is one line and one
 * append, and the closing bracket is optional in that format, so a crash leaves a whole file.
 */
#ifndef SIM_TRACE_H
#define SIM_TRACE_H

#include "core/base.h"

#define SIM_TRACE_FORMAT 1

/* A work request that has run its course. */
struct sim_traced_work {
	uint64_t id;
	const char *operation;
	uint32_t node, nic, qp;
	uint32_t peer_node, peer_nic, peer_qp;
	uint32_t length;
	int status;
	uint8_t packet;
};

extern int efasim_trace_fd;

static inline bool sim_tracing(void)
{
	return unlikely(efasim_trace_fd >= 0);
}

/* Opens the file that EFASIM_TRACE names, if any, to add to it. */
int efasim_trace_open(uint32_t node, struct sim_error *error);

void efasim_trace_work(const struct sim_traced_work *work);
void efasim_trace_fault(int32_t node, const char *name);

#endif
