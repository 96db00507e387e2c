/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The timeline that EFASIM_TRACE asks for. Nothing that differs from run to run goes into it but
 * time.
 */
#ifndef SIM_TRACE_H
#define SIM_TRACE_H

#include "cluster/process.h"

/* One end of a work request. */
struct sim_traced_end {
	uint32_t node, nic, qp;
	uint32_t member; /* 0 if the request never got there */
};

/* An attempt at a work request. */
struct sim_traced_work {
	uint64_t id, posted_at;
	enum sim_operation operation;
	struct sim_traced_end from, to;
	uint32_t length;
	int status;
	const uint8_t *payload; /* the start of a protocol packet, or NULL */
	size_t payload_size;
};

extern _Atomic int efasim_trace_fd;

static inline bool sim_tracing(void)
{
	return unlikely(atomic_load_explicit(&efasim_trace_fd, memory_order_relaxed) >= 0);
}

int efasim_trace_start(const struct sim_node *nodes, uint32_t member, struct sim_error *error);
void efasim_trace_finish(void);

/* Drops the trace that a forked child inherited, without ending the file. */
void efasim_trace_forget(void);

void efasim_trace_work(const struct sim_traced_work *work);

/* Traces an instant event on @node, or with SIM_ANY, on the process's first node. */
void efasim_trace_note(const char *category, const char *name, int32_t node, const char *detail);

/* Traces a registration or a copy. @gpu is SIM_ANY for host memory. */
void efasim_trace_memory(const char *category, const char *call, int32_t node, int32_t gpu,
			 uint64_t bytes, int error);

#endif
