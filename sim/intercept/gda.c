// SPDX-License-Identifier: BSD-2-Clause
/*
 * The wrapper of FI_EFA_GDA_OPS. The CQs and counters that it opens are wrapped like any others,
 * and the rings that it gives out are driven from then on without any call.
 */
#include "intercept/wrapped.h"

#define GDA_OPS "efa gda ops"

/* struct fi_efa_ops_gda. It has no size field, and before libfabric 2.6 no last operation. */
struct gda_ops {
	void (*query_addr)(void);
	int (*query_qp_wqs)(struct fid_ep *ep, void *sq, void *rq);
	int (*query_cq)(struct fid_cq *cq, void *attr);
	int (*cq_open_ext)(struct fid_domain *domain, struct fi_cq_attr *attr, void *efa_attr,
			   struct fid_cq **cq, void *context);
	void (*get_mr_lkey)(void);
	int (*cntr_open_ext)(struct fid_domain *domain, struct fi_cntr_attr *attr,
			     struct fid_cntr **counter, void *context, void *efa_attr);
};

/* A provider has one table for all domains, which a program may keep after closing one of them. */
static const struct gda_ops *_Atomic real;

static struct fabric_call begin_lending(const struct fid *fid)
{
	sim_caller.lends_rings = true;
	return call_begin_waiting(OWNER_OF(fid->ops, struct wrapped_fid, ops.ours)->domain, NULL);
}

static int end_lending(struct fabric_call outer, const char *call, int status)
{
	sim_caller.lends_rings = false;
	call_end(outer, call);
	return status;
}

static int query_work_queues(struct fid_ep *ep, void *sq, void *rq)
{
	const struct fabric_call outer = begin_lending(&ep->fid);

	return end_lending(outer, "query_qp_wqs", real->query_qp_wqs(ep, sq, rq));
}

static int query_completion_queue(struct fid_cq *cq, void *attr)
{
	const struct fabric_call outer = begin_lending(&cq->fid);

	return end_lending(outer, "query_cq", real->query_cq(cq, attr));
}

static int open_external_cq(struct fid_domain *domain, struct fi_cq_attr *attr, void *efa_attr,
			    struct fid_cq **cq, void *context)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	const struct fabric_call outer = call_begin_waiting(parent, NULL);
	const int status = real->cq_open_ext(domain, attr, efa_attr, cq, context);

	call_end(outer, "cq_open_ext");
	return status ? status : wrap_fabric_cq(parent, *cq);
}

static int open_external_counter(struct fid_domain *domain, struct fi_cntr_attr *attr,
				 struct fid_cntr **counter, void *context, void *efa_attr)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	const struct fabric_call outer = call_begin_waiting(parent, NULL);
	const int status = real->cntr_open_ext(domain, attr, counter, context, efa_attr);

	call_end(outer, "cntr_open_ext");
	return status ? status : wrap_fabric_counter(parent, *counter);
}

int open_domain_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	static struct gda_ops wrapped = { .query_qp_wqs = query_work_queues,
					  .query_cq = query_completion_queue,
					  .cq_open_ext = open_external_cq,
					  .cntr_open_ext = open_external_counter };
	const struct wrapped_domain *domain = WRAPPER_OF(fid, struct wrapped_domain);
	const int status = domain->fid.ops.real->ops_open(fid, name, flags, ops, context);

	if (status || strcmp(name, GDA_OPS) != 0)
		return status;
	engine_lock();
	if (!real) {
		real = *ops;
		wrapped.query_addr = real->query_addr;
		wrapped.get_mr_lkey = real->get_mr_lkey;
	}
	engine_unlock();
	if (*ops == real)
		*ops = &wrapped;
	return 0;
}
