/* SPDX-License-Identifier: BSD-2-Clause */
/* What the wrappers of libfabric's objects share; see fabric.h. */
#ifndef SIM_WRAPPED_H
#define SIM_WRAPPED_H

#include "device/engine.h"

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

/* A table, with room for what a newer libfabric has added to it. */
#define WRAPPED_TABLE(type)             \
	struct {                        \
		union {                 \
			type ours;      \
			void *room[24]; \
		};                      \
		__typeof__(type) *real; \
	}

/* Copies the first @size bytes of a table. A call of any later entry returns -FI_ENOSYS. */
void copy_table(void **room, size_t room_size, const void *real, size_t size);

/* Points @field at a copy of its table. */
#define COPY_TABLE(field, table)                                  \
	(copy_table((table).room, sizeof((table).room), (field),  \
		    larger((field)->size, sizeof((table).ours))), \
	 (table).real = (field), (field) = &(table).ours)

/*
 * Like COPY_TABLE(), unless the table is missing or already copied. Gives whether it made a copy.
 */
#define WRAP_TABLE(field, table) ((field) && (field) != &(table).ours && COPY_TABLE(field, table))

/* Stands in front of one operation, if the provider has it. */
#define WRAP(table, name, wrapper) \
	((table).ours.name =       \
		 FI_CHECK_OP((table).real, __typeof__((table).ours), name) ? (wrapper) : NULL)

/* The start of each wrapper. A provider never changes this table, so it leads back here. */
struct wrapped_fid {
	WRAPPED_TABLE(struct fi_ops) ops;
	struct wrapped_domain *domain;
};

struct wrapped_domain {
	struct wrapped_fid fid;
	WRAPPED_TABLE(struct fi_ops_domain) ops;
	bool is_serialized; /* the program has promised FI_THREAD_DOMAIN */
	struct sim_guard guard;
	struct wrapped_cq *cqs;
};

#define WRAPPER_OF(object, type) OWNER_OF((object)->ops, type, fid.ops.ours)

/* What the thread was in before a call. */
struct fabric_call {
	const void *domain;
	const char *waiting_in;
	struct sim_guard *guard;
};

/* Begins a call that may wait, and that does not count as a use of the domain meanwhile. */
static inline struct fabric_call call_begin_waiting(const void *domain, const char *call)
{
	const struct fabric_call outer = { sim_caller.domain, sim_caller.waiting_in, NULL };

	sim_caller.domain = domain;
	sim_caller.waiting_in = call;
	sim_caller.has_called_fabric = true;
	return outer;
}

static inline struct fabric_call call_begin(struct wrapped_domain *domain, const char *call)
{
	struct fabric_call outer = { sim_caller.domain, sim_caller.waiting_in, NULL };

	if (sim_checking(SIM_CHECK_RACE) && domain->is_serialized && !outer.domain) {
		outer.guard = &domain->guard;
		guard_enter(outer.guard, "a domain with FI_THREAD_DOMAIN", call);
	}
	sim_caller.domain = domain;
	return outer;
}

/* Ends a call into libfabric, and serves the doorbells that it may have rung. */
static inline void call_end(struct fabric_call outer, const char *call)
{
	if (unlikely(outer.guard))
		sim_guard_leave(outer.guard);
	sim_caller.domain = outer.domain;
	sim_caller.waiting_in = outer.waiting_in;
	sim_after_post(call);
}

/* Gives @fid the table in @wrapper, with @close in front of the provider's. */
void wrap_fid(struct wrapped_fid *wrapper, struct fid *fid, struct wrapped_domain *domain,
	      int (*close)(struct fid *fid));

/* Closes the provider's object. If that succeeds, frees the block that its wrapper starts. */
int close_wrapped(struct fid *fid);

/* These stand in front of a domain's operations. */
int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context);
int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context);
int open_counter(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **counter,
		 void *context);
int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context);
int open_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   uint64_t flags, void *context);
int open_domain_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

/* These two wrap a new object. If memory is short they close it, and return -FI_ENOMEM. */
int wrap_fabric_cq(struct wrapped_domain *domain, struct fid_cq *cq);
int wrap_fabric_counter(struct wrapped_domain *domain, struct fid_cntr *counter);

/*
 * Wraps a domain's CQs again, after a call in which the provider may have given them other tables,
 * as stock does.
 */
void rewrap_cqs(struct wrapped_domain *domain);

#endif
