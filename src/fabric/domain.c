// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/domain.h"

#include "fabric/av.h"
#include "fabric/counter.h"
#include "fabric/cq.h"
#include "fabric/ops.h"
#include "mem/p2p.h"

struct endpoint_maker endpoint_makers[OFFERS];

static int close_domain(struct fid *fid)
{
	struct domain *domain = domain_of(fid);

	if (atomic_load(&domain->users))
		return refuse(FI_EBUSY, "the domain still has %u objects open",
			      atomic_load(&domain->users));
	if (!nic_is_inherited(domain->pd.nic))
		shm_domain_close(&domain->shm);
	cache_close(&domain->cache);
	pd_close(&domain->pd);
	index_clear(&domain->keys);
	table_free(&domain->mrs);
	atomic_fetch_sub(&domain->fabric->users, 1);
	free(domain);
	return 0;
}

/* Nothing here is asynchronous, so an event queue never gets an event. */
static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
	return other->fclass != FI_CLASS_EQ ? -FI_EINVAL : flags ? -FI_EBADFLAGS : 0;
}

static int query_mr(struct fid_mr *fid, struct efa_mr_interconnects *interconnects)
{
	uint16_t found[4];
	const int status =
		registration_query(&container_of(fid, struct mr, fid)->region.nic, found);

	if (!status)
		*interconnects =
			(struct efa_mr_interconnects){ found[0], found[1], found[2], found[3] };
	return status;
}

static enum efakit_p2p_verdict query_verdict(struct fid_domain *fid, enum fi_hmem_iface iface,
					     int device, const char **reason)
{
	const char *unused;

	return p2p_verdict(domain_of(&fid->fid)->pd.nic, iface, device, reason ? reason : &unused);
}

static bool is_reachable(struct fid_mr *fid)
{
	return container_of(fid, struct mr, fid)->region.nic.mr;
}

static int open_extension(struct fid *fid, const char *name, uint64_t flags, void **ops,
			  void *context)
{
	static struct efakit_domain_ops ours = { sizeof(ours), query_verdict, is_reachable };
	static struct efa_domain_ops stock = { query_mr };

	if (!strcmp(name, EFAKIT_DOMAIN_OPS))
		*ops = &ours;
	else if (!strcmp(name, EFA_DOMAIN_OPS))
		*ops = &stock;
	else if (!strcmp(name, EFA_GDA_OPS))
		return refuse(FI_EOPNOTSUPP,
			      "raw queues for a GPU, and hardware counters, are not supported");
	else
		return refuse(FI_EINVAL, "a domain has no extension '%s'", name);
	return 0;
}

static enum offer offer_of(const struct fabric *fabric, const struct fi_info *info)
{
	if (info->ep_attr && info->ep_attr->type == FI_EP_DGRAM)
		return OFFER_DATAGRAM;
	return fabric->direct ? OFFER_DIRECT : OFFER_RDM;
}

static int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **endpoint,
			 void *context)
{
	struct domain *domain = domain_of(&fid->fid);
	int status;

	if (!info || !info->ep_attr || !info->tx_attr || !info->rx_attr ||
	    info->ep_attr->type == FI_EP_MSG)
		return refuse(FI_EINVAL, "an endpoint needs an info from fi_getinfo");
	if (nic_is_inherited(domain->pd.nic))
		return refuse(FI_EOPBADSTATE,
			      "this domain was opened before a fork, and is the parent's");
	status = endpoint_makers[offer_of(domain->fabric, info)].open(
		domain, info, offer_of(domain->fabric, info), endpoint);
	if (!status)
		(*endpoint)->fid.context = context;
	return status;
}

static int query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
			struct fi_atomic_attr *attr, uint64_t flags)
{
	const struct domain *domain = domain_of(&fid->fid);
	const struct endpoint_maker *maker = &endpoint_makers[domain->offer];

	return maker->query_atomic ?
		       maker->query_atomic(domain->pd.nic, datatype, op, attr, flags) :
		       -FI_EOPNOTSUPP;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = close_domain, .bind = bind_domain,
		  .ops_open = open_extension);
static DEFINE_OPS(fi_ops_domain, domain_ops, .av_open = av_open, .cq_open = cq_open,
		  .endpoint = open_endpoint, .cntr_open = counter_open,
		  .query_atomic = query_atomic);

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
	const struct nic *nic = attr && attr->name ? offer_find_nic(attr->name) : NULL;
	struct domain *domain;
	int status;

	if (!nic)
		return refuse(FI_EINVAL, "there is no domain '%s'",
			      attr && attr->name ? attr->name : "");
	domain = calloc(1, sizeof(*domain));
	status = domain ? pd_open(&domain->pd, nic) : -FI_ENOMEM;
	if (status) {
		free(domain);
		return status;
	}
	domain->fid =
		(struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops }, &domain_ops, &mr_ops };
	domain->fabric = container_of(fabric, struct fabric, fid);
	domain->offer = offer_of(domain->fabric, info);
	domain->needs_locks = domain->key_lock.needed = attr->threading != FI_THREAD_DOMAIN;
	domain->manages_resources = attr->resource_mgmt != FI_RM_DISABLED;
	domain->low_latency = attr->tclass == FI_TC_LOW_LATENCY;
	domain->mr_mode = attr->mr_mode;
	domain->mrs.entry_size = sizeof(struct mr);
	cache_init(&domain->cache, &domain->pd);
	if (domain->offer == OFFER_RDM &&
	    (info->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM)) != FI_REMOTE_COMM)
		shm_domain_open(&domain->shm, domain->needs_locks, info->caps & FI_HMEM);
	pthread_mutex_init(&domain->lock, NULL);
	list_init(&domain->endpoints);
	atomic_fetch_add(&domain->fabric->users, 1);
	*fid = &domain->fid;
	return 0;
}
