// SPDX-License-Identifier: BSD-2-Clause
/* The operations of fi_mr(3), and the look-up of an MR by the key that a peer has sent. */
#include "fabric/endpoint.h"
#include "fabric/ops.h"
#include "mem/accelerator.h"

#include <endian.h>

#define ACCESS_FLAGS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define PRIVATE_FLAGS (0xfULL << 60) /* flags that one provider passes to another */
#define KNOWN_FLAGS                                                                            \
	(MR_FLAG_DMABUF | MR_FLAG_SINGLE_USE | MR_FLAG_HOST_ALLOCATION | MR_FLAG_DEVICE_ONLY | \
	 PRIVATE_FLAGS)

static struct key mr_index_key(uint64_t key)
{
	return (struct key){ .a = key };
}

static struct mr *mr_alloc(struct domain *domain)
{
	struct mr *mr;

	pthread_mutex_lock(&domain->lock);
	mr = domain->spare_mrs ? domain->spare_mrs : table_extend(&domain->mrs);
	if (mr)
		domain->spare_mrs = mr->next_spare;
	pthread_mutex_unlock(&domain->lock);
	return mr;
}

static void mr_free(struct domain *domain, struct mr *mr)
{
	pthread_mutex_lock(&domain->lock);
	mr->next_spare = domain->spare_mrs;
	domain->spare_mrs = mr;
	pthread_mutex_unlock(&domain->lock);
}

static int mr_close(struct fid *fid)
{
	struct mr *mr = container_of(fid, struct mr, fid.fid);
	struct domain *domain = mr->domain;

	if (domain_is_inherited(domain))
		return 0;
	lock_take(&domain->key_lock);
	index_remove(&domain->keys, &mr->by_key);
	atomic_fetch_add(&mr->region.generation, 1);
	lock_drop(&domain->key_lock);
	if (domain->hooks->close_mr)
		domain->hooks->close_mr(mr);
	/* Another thread may be copying for a peer's operation, under an endpoint's lock. */
	endpoints_quiesce(domain);
	region_close(&mr->region, &domain->pd);
	mr_free(domain, mr);
	reference_put(&domain->users);
	return 0;
}

/* An MR belongs to its domain, so binding and enabling it do nothing. */
static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return other->fclass == FI_CLASS_EP ? 0 : -FI_ENOSYS;
}

/* A raw key is the key itself, in as many bytes as the domain's mr_key_size or the key needs. */
static int mr_get_raw_key(const struct mr *mr, const struct fi_mr_raw_attr *raw)
{
	const uint64_t key = htole64(mr->fid.key);
	const size_t room = *raw->key_size;

	if (raw->flags)
		return log_error(FI_EBADFLAGS, "fi_mr_raw_attr takes no flags");
	*raw->key_size = mr->fid.key > UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
	if (room < *raw->key_size)
		return -FI_ETOOSMALL;
	memcpy(raw->raw_key, &key, smaller(room, sizeof(key)));
	*raw->base_addr = (uintptr_t)mr->region.start;
	return 0;
}

int mr_map_raw_key(const struct fi_mr_map_raw *map)
{
	uint64_t key = 0;

	if (map->flags)
		return log_error(FI_EBADFLAGS, "fi_mr_map_raw takes no flags");
	if (map->key_size != sizeof(uint32_t) && map->key_size != sizeof(uint64_t))
		return log_error(FI_EINVAL, "a raw key has 4 or 8 bytes, not %zu", map->key_size);
	memcpy(&key, map->raw_key, map->key_size);
	*map->key = le64toh(key);
	return 0;
}

static int mr_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_GET_RAW_MR)
		return mr_get_raw_key(container_of(fid, struct mr, fid.fid), argument);
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = mr_close, .bind = mr_bind, .control = mr_control);

static unsigned int mr_nic_access(const struct domain *domain, uint64_t access)
{
	/* On the efa fabric, the peer may fetch the source of a send or a write by RDMA read. */
	const uint64_t fetched =
		FI_REMOTE_READ | (domain->info_type == INFO_RDM ? FI_SEND | FI_WRITE : 0);

	return (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE) ? ACCESS_LOCAL_WRITE : 0) |
	       (access & fetched ? ACCESS_REMOTE_READ : 0) |
	       (access & FI_REMOTE_WRITE ? ACCESS_REMOTE_WRITE : 0);
}

/* Stock ignores base_mr, so a program may leave it uninitialised. It is trusted only if ours. */
static const struct mr *mr_find_base(struct domain *domain, const struct fi_mr_attr *attr)
{
	const struct fid_mr *base;
	bool is_ours;

	if (FI_VERSION_LT(domain_api(domain), FI_VERSION(2, 0)) || !(domain->caps & FI_HMEM))
		return NULL;
	base = mr_attr_tail(attr)->base_mr;
	if (!base)
		return NULL;
	pthread_mutex_lock(&domain->lock);
	is_ours = table_holds(&domain->mrs, base);
	pthread_mutex_unlock(&domain->lock);
	return is_ours ? container_of(base, struct mr, fid) : NULL;
}

/*
 * Without FI_HMEM a program need not set iface. It is then only a guess, which mr_open_region()
 * drops if it is wrong. A region within a base_mr is registered by itself, as the same memory.
 */
static enum fi_hmem_iface mr_iface(struct domain *domain, const struct fi_mr_attr *attr,
				   uint64_t flags)
{
	const struct mr *base;

	if (FI_VERSION_LT(domain_api(domain), FI_VERSION(1, 10)) || flags & MR_FLAG_HOST_ALLOCATION)
		return FI_HMEM_SYSTEM;
	base = flags & MR_FLAG_DMABUF || attr->iface == FI_HMEM_CUDA ? NULL :
								       mr_find_base(domain, attr);
	if (base && attr->iov_count &&
	    region_holds(&base->region, attr->mr_iov->iov_base, attr->mr_iov->iov_len))
		return base->region.accelerator ? base->region.accelerator->iface : FI_HMEM_SYSTEM;
	if (domain->caps & FI_HMEM || flags & MR_FLAG_DMABUF || attr->iface == FI_HMEM_CUDA)
		return attr->iface;
	return FI_HMEM_SYSTEM;
}

static int mr_parse_attr(struct domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
			 struct region_request *request)
{
	if (flags & ~KNOWN_FLAGS)
		return log_error(FI_EBADFLAGS, "a region cannot have flags %#lx",
				 (unsigned long)flags);
	if (!attr || attr->iov_count > 1 || (attr->iov_count && !attr->mr_iov))
		return log_error(FI_EINVAL, "a memory region must be one buffer");
	if (domain_is_inherited(domain))
		return log_error(FI_EOPBADSTATE,
				 "this domain was opened before a fork, and is the parent's");
	*request = (struct region_request){ .nic.dmabuf = -1 };
	request->iface = mr_iface(domain, attr, flags);
	request->nic.is_host = request->iface == FI_HMEM_SYSTEM;
	request->is_never_copied = domain->info_type != INFO_RDM;
	request->forbid_p2p = !request->nic.is_host && endpoints_forbid_p2p(domain);
	if (attr->iov_count && flags & MR_FLAG_DMABUF) {
		const struct mr_dmabuf *dmabuf = (const struct mr_dmabuf *)attr->mr_iov;

		if (dmabuf->fd < 0)
			return log_error(FI_EINVAL, "%d is not the descriptor of a dma-buf",
					 dmabuf->fd);
		request->has_no_address = !dmabuf->base;
		request->nic.dmabuf = dmabuf->fd;
		request->nic.dmabuf_offset = dmabuf->offset;
		request->nic.address = as_pointer((uintptr_t)dmabuf->base + dmabuf->offset);
		request->nic.length = dmabuf->length;
	} else if (attr->iov_count) {
		request->nic.address = attr->mr_iov->iov_base;
		request->nic.length = attr->mr_iov->iov_len;
	}
	if ((uintptr_t)request->nic.address + request->nic.length < request->nic.length)
		return log_error(FI_EINVAL, "%zu bytes at %p run past the end of the address space",
				 request->nic.length, request->nic.address);
	return 0;
}

static int mr_open_region(struct domain *domain, struct region *region,
			  struct region_request *request)
{
	int status = region_open(region, &domain->pd, request);

	if ((status == -FI_EINVAL || status == -FI_ENOSYS) && !request->nic.is_host &&
	    !(domain->caps & FI_HMEM)) {
		request->iface = FI_HMEM_SYSTEM;
		request->nic.is_host = true;
		status = region_open(region, &domain->pd, request);
	}
	if (status == -ENOMEM && request->nic.is_host && mr_cache_flush(&domain->cache))
		status = region_open(region, &domain->pd, request);
	if (status && request->nic.is_host)
		registration_explain(&domain->pd, status, request->nic.length);
	if (status || !region->why_unreachable || domain->info_type == INFO_RDM)
		return status;
	region_close(region, &domain->pd);
	tell_user("this fabric has no bounce buffers, and the NIC cannot reach the GPU buffer: %s; "
		  "use the efa fabric",
		  region->why_unreachable);
	return -FI_EOPNOTSUPP;
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **made)
{
	struct domain *domain = domain_of(fid);
	struct region_request request;
	int status = mr_parse_attr(domain, attr, flags, &request);
	struct mr *mr = status ? NULL : mr_alloc(domain);

	if (!mr)
		return status ? status : -FI_ENOMEM;
	mr->domain = domain;
	mr->access = attr->access & ACCESS_FLAGS ? attr->access : FI_SEND | FI_RECV;
	request.nic.access = mr_nic_access(domain, mr->access);
	status = mr_open_region(domain, &mr->region, &request);
	if (status) {
		mr_free(domain, mr);
		return status;
	}
	mr->fid = (struct fid_mr){ .fid = FID_INIT(FI_CLASS_MR, attr->context, &fid_ops),
				   .mem_desc = mr,
				   .key = mr->region.nic.rkey };
	if (region_is_opaque(&mr->region))
		mr->fid.key |= domain->opaque_key_mark;
	lock_take(&domain->key_lock);
	/*
	 * An unreachable region's key is zero in its low half. A peer that passes it to its NIC
	 * anyway then names no other region by accident.
	 */
	while (!mr->region.nic.mr &&
	       (!mr->fid.key || index_find(&domain->keys, mr_index_key(mr->fid.key))))
		mr->fid.key = (uint64_t)++domain->unreachable_keys << 32 & ~KEY_AVOIDS_SHM;
	index_add(&domain->keys, &mr->by_key, mr_index_key(mr->fid.key));
	lock_drop(&domain->key_lock);
	if (domain->hooks->open_mr)
		domain->hooks->open_mr(mr);
	if (mr->region.why_unreachable && mr->access & (FI_REMOTE_READ | FI_REMOTE_WRITE) &&
	    !atomic_exchange(&domain->has_unreachable_target, true))
		endpoints_notify_p2p_lost(domain);
	atomic_fetch_add(&domain->users, 1);
	*made = &mr->fid;
	return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *buffers, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made,
		   void *context)
{
	const struct {
		struct fi_mr_attr attr;
		struct mr_attr_tail tail; /* which older headers lack */
	} request = {
		{ .mr_iov = buffers, .iov_count = count, .access = access, .context = context },
		{ NULL }
	};

	if (flags & MR_FLAG_DMABUF)
		return log_error(FI_EBADFLAGS, "a dma-buf must be registered with fi_mr_regattr");
	return mr_regattr(fid, &request.attr, flags, made);
}

static int mr_reg(struct fid *fid, const void *start, size_t length, uint64_t access,
		  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made,
		  void *context)
{
	return mr_regv(fid, &(struct iovec){ .iov_base = (void *)start, .iov_len = length }, 1,
		       access, offset, key, flags, made, context);
}

extern DEFINE_OPS(fi_ops_mr, mr_ops, .reg = mr_reg, .regv = mr_regv, .regattr = mr_regattr);

bool mr_resolve(struct domain *domain, const struct fi_rma_iov *range, uint64_t access,
		struct vector *vector)
{
	struct mr *mr;
	bool allowed;

	if (!range->len)
		return true;
	lock_take(&domain->key_lock);
	mr = index_get(&domain->keys, mr_index_key(range->key), struct mr, by_key);
	allowed = mr && (mr->access & access) == access &&
		  region_holds(&mr->region, as_pointer(range->addr), range->len) &&
		  vector_add(vector, as_pointer(range->addr), range->len, &mr->region);
	lock_drop(&domain->key_lock);
	return allowed;
}
