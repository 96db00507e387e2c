/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices and their contexts, and what every object that is made from a context needs. */
#ifndef STANDIN_DEVICE_H
#define STANDIN_DEVICE_H

#include "device/engine.h"
#include "fake_ibv/abi.h"

struct standin_qp;

/* What a context knows of one QP number. A CQE names its QP by that alone. */
struct standin_qp_number {
	struct standin_qp *qp;
	uint16_t generation;
	bool inherits; /* under `qp-reuse`, the CQEs of earlier QPs pass for this one's */
};

struct standin_context {
	struct sim_device *device;
	const struct sim_profile *profile;
	struct standin_qp_number *qps;

	/* A verbs_context grows at its front. A caller with newer headers checks its size first. */
	struct verbs_context verbs;
};

static inline struct standin_context *context_of(const struct ibv_context *verbs)
{
	return OWNER_OF(verbs, struct standin_context, verbs.context);
}

/* libefa asks about `fail` faults through this export. */
SIM_EXPORT int efasim_call_fails(const struct ibv_context *verbs, const char *call);

/* Returns the errno that a `fail` fault injects into @call, or 0. */
static inline int injected(const struct ibv_context *verbs, const char *call)
{
	return sim_faults_set(1U << SIM_FAULT_FAIL) ? efasim_call_fails(verbs, call) : 0;
}

/* The lock of a queue. The real library leaves it out if the program promises one thread. */
struct standin_lock {
	const char *elided_for; /* what to call the queue then; or NULL */
	struct sim_lock lock;
	struct sim_guard guard;
};

static inline void standin_lock(struct standin_lock *lock, const char *call)
{
	if (lock->elided_for)
		sim_guard_enter(&lock->guard, lock->elided_for, call);
	else
		sim_lock(&lock->lock);
}

static inline void standin_unlock(struct standin_lock *lock)
{
	if (lock->elided_for)
		sim_guard_leave(&lock->guard);
	else
		sim_unlock(&lock->lock);
}

/* The next functions go into the context's table of operations. */
int query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
		    struct ibv_device_attr_ex *attr, size_t size);
int query_port(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attr, size_t size);

/* fork.c. Each host registration calls this as it begins and as it ends. */
void fork_guard_range(void *address, size_t length, bool pinned);

#endif
