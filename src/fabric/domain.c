// SPDX-License-Identifier: BSD-2-Clause
/* The operations of fi_domain(3), and the extensions of a domain. */
#include "fabric/domain.h"

#include "fabric/av.h"
#include "fabric/counter.h"
#include "fabric/counts.h"
#include "fabric/cq.h"
#include "fabric/instances.h"
#include "fabric/ops.h"
#include "fabric/poll_set.h"
#include "mem/p2p.h"

struct fabric_hooks fabric_hooks[INFO_TYPES];

static void domain_free(struct domain *domain)
{
	eq_unbind(domain->eq);
	mr_cache_close(&domain->cache);
	pd_close(&domain->pd);
	index_clear(&domain->keys);
	table_free(&domain->mrs);
	free(domain);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = domain_of(fid);
	struct fabric *fabric = domain->fabric;

	if (domain_is_inherited(domain))
		return 0;
	if (atomic_load(&domain->users))
		return log_error(FI_EBUSY, "the domain still has %u objects open",
				 atomic_load(&domain->users));
	ASSERT(list_is_empty(&domain->endpoints) && !domain->keys.keys);
	instances_remove(&domain->in_process);
	if (domain->hooks->close_domain)
		domain->hooks->close_domain(domain);
	domain_free(domain);
	reference_put(&fabric->users);
	return 0;
}

/* No operation of a domain is asynchronous, so its EQ serves only endpoints that have none. */
static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (other->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	eq_bind(&domain_of(fid)->eq, other);
	return 0;
}

/* A key needs no mapping, so unmapping it has nothing to free. */
static int domain_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_MAP_RAW_MR)
		return mr_map_raw_key(argument);
	return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
}

static int domain_query_mr(struct fid_mr *fid, struct efa_mr_interconnects *interconnects)
{
	uint16_t found[4];
	const int status =
		registration_query(&container_of(fid, struct mr, fid)->region.nic, found);

	if (!status)
		*interconnects = (struct efa_mr_interconnects){ .valid = found[0],
								.receive = found[1],
								.rdma_read = found[2],
								.rdma_receive = found[3] };
	return status;
}

static enum efakit_p2p_verdict domain_p2p_verdict(struct fid_domain *fid, enum fi_hmem_iface iface,
						  int device, const char **reason)
{
	const char *unused;

	return p2p_verdict(domain_of(&fid->fid)->pd.nic, iface, device, reason ? reason : &unused);
}

static bool domain_mr_is_reachable(struct fid_mr *fid)
{
	return container_of(fid, struct mr, fid)->region.nic.mr;
}

int domain_enable_gda(struct domain *domain)
{
	if (!domain->hooks->gda_ops)
		return log_error(FI_EOPNOTSUPP, "only efa-direct has FI_EFA_GDA_OPS");
	atomic_store(&domain->has_gda_ops, true);
	return 0;
}

static int domain_open_gda_ops(struct domain *domain, void **ops)
{
	const int status = domain_enable_gda(domain);

	if (!status)
		*ops = domain->hooks->gda_ops;
	return status;
}

static DEFINE_PADDED(efa_domain_ops, stock_domain_ops, .query_mr = domain_query_mr);

static int domain_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
			   void *context)
{
	static struct efakit_domain_ops ours = {
		.size = sizeof(ours),
		.p2p_verdict = domain_p2p_verdict,
		.is_reachable = domain_mr_is_reachable,
		.count = counts_get,
		.count_name = counts_name,
	};

	if (!strcmp(name, EFAKIT_DOMAIN_OPS))
		*ops = &ours;
	else if (!strcmp(name, EFA_DOMAIN_OPS))
		*ops = &stock_domain_ops;
	else if (!strcmp(name, EFA_GDA_OPS))
		return domain_open_gda_ops(domain_of(fid), ops);
	else
		return log_error(FI_EINVAL, "a domain has no extension '%s'", name);
	return 0;
}

static enum info_type info_type_of(const struct fi_info *info, bool is_direct)
{
	if (info->ep_attr && info->ep_attr->type == FI_EP_DGRAM)
		return INFO_DGRAM;
	return is_direct ? INFO_DIRECT : INFO_RDM;
}

/* With stock the info decides, so a program may open domains of both fabrics on one of them. */
static bool domain_is_direct(const struct fabric *fabric, const struct fi_info *info)
{
	const char *name = info->fabric_attr ? info->fabric_attr->name : NULL;

	return name ? !strcasecmp(name, DIRECT_FABRIC_NAME) : fabric->direct;
}

static int domain_open_endpoint(struct fid_domain *fid, struct fi_info *info,
				struct fid_ep **endpoint, void *context)
{
	struct domain *domain = domain_of(&fid->fid);
	enum info_type info_type;
	const char *excess;
	int status;

	if (!info || !info->ep_attr || !info->tx_attr || !info->rx_attr ||
	    info->ep_attr->type == FI_EP_MSG)
		return log_error(FI_EINVAL, "an endpoint needs an info from fi_getinfo");
	if (domain_is_inherited(domain))
		return log_error(FI_EOPBADSTATE,
				 "this domain was opened before a fork, and is the parent's");
	excess = info_find_excess(info, domain->pd.nic);
	if (excess)
		return log_error(FI_ENODATA, "the info's %s is more than fi_getinfo can grant",
				 excess);
	domain->caps |= info->caps;
	info_type = info_type_of(info, domain->info_type == INFO_DIRECT);
	status = fabric_hooks[info_type].open_endpoint(domain, info, info_type, endpoint);
	if (!status)
		(*endpoint)->fid.context = context;
	return status;
}

static int domain_query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
			       struct fi_atomic_attr *attr, uint64_t flags)
{
	const struct domain *domain = domain_of(&fid->fid);
	const struct fabric_hooks *hooks = domain->hooks;

	return hooks->query_atomic ?
		       hooks->query_atomic(domain->pd.nic, datatype, op, attr, flags) :
		       -FI_EOPNOTSUPP;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = domain_close, .bind = domain_bind,
		  .control = domain_control, .ops_open = domain_ops_open);
static DEFINE_OPS(fi_ops_domain, domain_ops, .av_open = av_open, .cq_open = cq_open,
		  .endpoint = domain_open_endpoint, .cntr_open = counter_open,
		  .poll_open = poll_set_open, .query_atomic = domain_query_atomic);

/* Before API 2.5 an info has no such limit, and a counter must reach any value. */
static uint64_t largest_count_of(const struct fi_domain_attr *attr, uint32_t api)
{
	if (FI_VERSION_LT(api, FI_VERSION(2, 5)))
		return UINT64_MAX;
	return larger(domain_attr_tail(attr)->max_cntr_value,
		      domain_attr_tail(attr)->max_err_cntr_value);
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
	const struct nic *nic = attr && attr->name ? info_find_nic(attr->name) : NULL;
	struct domain *domain;
	int status;

	if (!nic)
		return log_error(attr && attr->name ? FI_ENODEV : FI_EINVAL,
				 "there is no domain '%s'", attr && attr->name ? attr->name : "");
	domain = calloc(1, sizeof(*domain));
	status = domain ? pd_open(&domain->pd, nic) : -FI_ENOMEM;
	if (status) {
		free(domain);
		return status;
	}
	domain->fid = (struct fid_domain){ .fid = FID_INIT(FI_CLASS_DOMAIN, context, &fid_ops),
					   .ops = &domain_ops,
					   .mr = &mr_ops };
	domain->fabric = container_of(fabric, struct fabric, fid);
	domain->info_type = info_type_of(info, domain_is_direct(domain->fabric, info));
	domain->hooks = &fabric_hooks[domain->info_type];
	domain->needs_locks = attr->threading != FI_THREAD_DOMAIN;
	/* As in stock, any thread may register memory at any threading level. */
	domain->key_lock.needed = true;
	domain->manages_resources = attr->resource_mgmt != FI_RM_DISABLED;
	domain->low_latency = attr->tclass == FI_TC_LOW_LATENCY;
	domain->mr_mode = attr->mr_mode;
	domain->mode = info->mode;
	domain->caps = info->caps | attr->caps;
	domain->largest_count = largest_count_of(attr, domain_api(domain));
	domain->mrs.entry_size = sizeof(struct mr);
	mr_cache_init(&domain->cache, &domain->pd);
	pthread_mutex_init(&domain->lock, NULL);
	list_init(&domain->endpoints);
	status = domain->hooks->open_domain ? domain->hooks->open_domain(domain, info) : 0;
	if (status) {
		domain_free(domain);
		return status;
	}
	atomic_fetch_add(&domain->fabric->users, 1);
	instances_add_domain(domain);
	*fid = &domain->fid;
	return 0;
}
