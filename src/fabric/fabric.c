// SPDX-License-Identifier: BSD-2-Clause
/* The operations of fi_fabric(3), and fi_trywait(). */
#include "fabric/counter.h"
#include "fabric/cq.h"
#include "fabric/domain.h"
#include "fabric/instances.h"
#include "fabric/ops.h"

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = container_of(fid, struct fabric, fid.fid);

	if (fabric->forks != fork_count())
		return 0;
	if (atomic_load(&fabric->users))
		return log_error(
			FI_EBUSY,
			"the fabric still has a domain, an event queue or a wait set open");
	instances_remove(&fabric->in_process);
	free(fabric);
	return 0;
}

static bool direct_has_feature(const char *feature)
{
	return feature && !strcmp(feature, "mixed_hmem_iov");
}

/*
 * The efa fabric takes mixed vectors too, but like stock it does not say so. aws-ofi-nccl 1.21
 * would then send eagerly, and under manual progress that puts two messages into one receive.
 */
static bool efa_has_feature(const char *feature)
{
	return false;
}

static int fabric_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	static struct efa_feature_ops direct_features = { .query = direct_has_feature };
	static struct efa_feature_ops efa_features = { .query = efa_has_feature };

	if (strcmp(name, EFA_FEATURE_OPS) != 0)
		return log_error(FI_EINVAL, "a fabric has no extension '%s'", name);
	*ops = container_of(fid, struct fabric, fid.fid)->direct ? &direct_features : &efa_features;
	return 0;
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int status = 0;

	for (int i = 0; i < count && !status; i++) {
		if (fids[i]->fclass == FI_CLASS_CQ)
			status = cq_try_wait(fids[i]);
		else if (fids[i]->fclass == FI_CLASS_CNTR)
			status = counter_try_wait(fids[i]);
		else if (fids[i]->fclass == FI_CLASS_WAIT)
			status = wait_set_try_wait(fids[i]);
		else
			status = fids[i]->fclass == FI_CLASS_EQ ? eq_try_wait(fids[i]) : -FI_EINVAL;
	}
	return status;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = fabric_close, .ops_open = fabric_ops_open);
static DEFINE_OPS(fi_ops_fabric, fabric_ops, .domain = domain_open, .eq_open = eq_open,
		  .wait_open = wait_set_open, .trywait = fabric_trywait);

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
	const bool direct = attr->name && !strcmp(attr->name, DIRECT_FABRIC_NAME);
	struct fabric *fabric;

	if (!direct && attr->name && strcmp(attr->name, PROVIDER_NAME) != 0)
		log_warning("there is no fabric '%s'; as in stock, a domain's info decides",
			    attr->name);
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){ .fid = FID_INIT(FI_CLASS_FABRIC, context, &fid_ops),
					   .ops = &fabric_ops,
					   .api_version = attr->api_version };
	fabric->direct = direct;
	fabric->forks = fork_count();
	log_info("efakit " PACKAGE_VERSION " opened fabric %s",
		 direct ? DIRECT_FABRIC_NAME : PROVIDER_NAME);
	instances_add_fabric(fabric);
	*fid = &fabric->fid;
	return 0;
}
