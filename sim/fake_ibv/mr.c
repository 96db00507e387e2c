// SPDX-License-Identifier: BSD-2-Clause
/* Registering memory, and the many ways in which that fails. */
#include "core/gpu_memory.h"
#include "core/trace.h"
#include "fake_ibv/custody.h"
#include "fake_ibv/fork.h"
#include "fake_ibv/pages.h"
#include "fake_ibv/pd.h"
#include "fake_ibv/region.h"

#include <stdlib.h>
#include <sys/mman.h>

#define KERNEL_ENOTSUPP 524 /* what the dma-buf code returns when the topology forbids P2P */
#define POPULATE_READ 22    /* madvise() advice of Linux 5.14 */
#define POPULATE_WRITE 23
#define TYPE_DMABUF 3

struct sim_mr {
	struct ibv_mr verbs;
	int type, access; /* as in rdma-core's own struct, which libfabric's unit tests read */
	struct sim_slot *slot;
	struct sim_gpu_view view;
	struct sim_pages pages;
	uint64_t locked; /* what it adds to the memlock account */
};

struct request {
	const char *call;
	void *address; /* without a dma-buf */
	int dmabuf;
	uint64_t offset, length, iova;
	unsigned int access;
};

static _Atomic uint64_t locked_bytes;

struct ibv_mr *register_extended(struct ibv_pd *pd, const struct verbs_mr_attr *attr)
	EXPORT_AS(ibv_reg_mr_ex);

static int check_request(const struct sim_profile *profile, const struct request *request)
{
	const uint64_t start = request->dmabuf < 0 ? (uintptr_t)request->address : request->offset;
	const unsigned int supported = IBV_ACCESS_LOCAL_WRITE |
				       (profile->rdma_read ? IBV_ACCESS_REMOTE_READ : 0) |
				       (profile->rdma_write ? IBV_ACCESS_REMOTE_WRITE : 0);

	if ((start ^ request->iova) % efasim_page_size())
		return EINVAL;
	if (request->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(request->access & IBV_ACCESS_LOCAL_WRITE))
		return EINVAL;
	if (request->access & ~supported)
		return EOPNOTSUPP;
	if (!request->length || request->length > profile->mr_size ||
	    start + request->length < start)
		return EINVAL;
	return 0;
}

/* The kernel counts whole pages, once for each registration that covers them. */
static uint64_t pages_spanned(const struct request *request)
{
	const uint64_t page = efasim_page_size(), start = (uintptr_t)request->address;

	return round_up(start + request->length, page) - round_down(start, page);
}

static int check_memlock(struct sim_site site, uint64_t total)
{
	struct sim_effect limit;

	site.demand = total;
	if (!sim_fault_fires(SIM_FAULT_MEMLOCK, &site, &limit))
		return 0;
	return limit.amount ? ENOMEM : EPERM;
}

/* Faults the pages in as pinning does, which also finds holes and pages that are read-only. */
static int pin_host(struct sim_mr *mr, const struct request *request, const struct sim_site *site)
{
	const uint64_t length = pages_spanned(request);
	char *first = (char *)request->address - (uintptr_t)request->address % efasim_page_size();
	const int advice =
		request->access & IBV_ACCESS_LOCAL_WRITE ? POPULATE_WRITE : POPULATE_READ;
	const int error = check_memlock(*site, atomic_fetch_add(&locked_bytes, length) + length);

	mr->locked = length;
	mr->view.bytes = request->address;
	if (error || !madvise(first, length, advice))
		return error;
	/*
	 * A kernel that knows the advice accepts it for no bytes. On others, at least find holes.
	 */
	if (!madvise(first, 0, advice) || msync(first, length, MS_ASYNC))
		return EFAULT;
	return 0;
}

static void revoke_key(struct sim_gpu_view *view)
{
	struct sim_slot *slot = OWNER_OF(view, struct sim_mr, view)->slot;

	if (slot)
		region_withdraw(slot);
}

static int pin_gpu(struct sim_mr *mr, const struct request *request, const struct sim_site *site)
{
	const struct sim_profile *profile = context_of(mr->verbs.context)->profile;
	struct sim_effect effect;
	int error;

	mr->view.revoke = revoke_key;
	if (profile->gpudirect && !sim_fault_fires(SIM_FAULT_NO_P2P, site, &effect) &&
	    !sim_fault_fires(SIM_FAULT_NO_PEERMEM, site, &effect) &&
	    !efasim_gpu_pin((uintptr_t)request->address, request->length, &mr->view))
		return 0;
	/* The driver then takes it for host memory, and finds no pages there. */
	error = check_memlock(*site, atomic_load(&locked_bytes) + pages_spanned(request));
	return error ? error : EFAULT;
}

static int attach_dmabuf(const struct sim_mr *mr, const struct sim_site *site, int import_error)
{
	const struct sim_context *context = context_of(mr->verbs.context);
	struct sim_effect effect;

	if (sim_fault_fires(SIM_FAULT_NO_DMABUF, site, &effect))
		return EPROTONOSUPPORT;
	if (import_error)
		return import_error;
	if (!context->profile->gpudirect || sim_fault_fires(SIM_FAULT_NO_P2P, site, &effect) ||
	    mr->view.node != (int32_t)context->device->first_node->number)
		return KERNEL_ENOTSUPP;
	return 0;
}

/* Makes @mr->view.bytes point at the memory, and sets @site->gpu. Returns an errno. */
static int pin(struct sim_mr *mr, const struct request *request, struct sim_site *site)
{
	struct sim_effect effect;
	int error, import_error = 0;

	mr->view.gpu = SIM_ANY;
	if (request->dmabuf >= 0)
		import_error = -efasim_gpu_import(request->dmabuf, request->offset, request->length,
						  &mr->view);
	site->gpu =
		request->dmabuf >= 0 ? mr->view.gpu : efasim_gpu_at((uintptr_t)request->address);
	site->memory = site->gpu == SIM_ANY ? SIM_MEMORY_HOST : SIM_MEMORY_GPU;
	if (site->memory == SIM_MEMORY_GPU)
		sim_count(SIM_COUNT_GPU_ATTEMPTS, 1);
	if (sim_fault_fires(SIM_FAULT_FAIL, site, &effect))
		return effect.error_number;
	error = check_request(context_of(mr->verbs.context)->profile, request);
	if (error)
		return error;
	if (request->dmabuf >= 0)
		return attach_dmabuf(mr, site, import_error);
	return site->gpu == SIM_ANY ? pin_host(mr, request, site) : pin_gpu(mr, request, site);
}

static int publish(struct sim_mr *mr, const struct request *request, int32_t gpu)
{
	struct sim_context *context = context_of(mr->verbs.context);
	const uint64_t pages = pages_of_region(request->iova, request->length, gpu != SIM_ANY);
	const int index = context_is_exhausted(context, SIM_PAGES, pages) ?
				  -ENOMEM :
				  context_claim(context, SIM_MR);

	if (index < 0)
		return -index;
	mr->slot = nic_table(context_nic(context), SIM_MR) + index;
	mr->slot->pd = pd_of(mr->verbs.pd)->number;
	mr->slot->access = (uint16_t)request->access;
	mr->slot->gpu = (int8_t)gpu;
	mr->slot->region.iova = request->iova;
	mr->slot->region.length = request->length;
	mr->slot->region.bytes = mr->view.bytes;
	mr->slot->region.stale_bytes = NULL;
	atomic_store(&mr->slot->region.stale_end, 0);
	if (gpu == SIM_ANY) {
		pages_watch(&mr->pages, mr->slot);
		fork_note_pinned(request->address, request->length, true);
	}
	mr->verbs.handle = (uint32_t)index;
	mr->verbs.lkey = nic_publish(context_nic(context), SIM_MR, (uint32_t)index);
	mr->verbs.rkey = mr->verbs.lkey;
	return 0;
}

static void destroy(struct sim_mr *mr)
{
	efasim_gpu_view_close(&mr->view);
	atomic_fetch_sub(&locked_bytes, mr->locked);
	free(mr);
}

static struct ibv_mr *create(struct ibv_pd *pd, struct request request)
{
	struct sim_site site = context_site(context_of(pd->context), request.call);
	struct sim_mr *mr = calloc(1, sizeof(*mr));
	int error;

	if (!mr)
		return NULL;
	mr->verbs = (struct ibv_mr){ pd->context, pd, request.address, request.length, 0, 0, 0 };
	mr->type = request.dmabuf >= 0 ? TYPE_DMABUF : 0;
	mr->access = (int)request.access;
	request.access &= ~(unsigned int)IBV_ACCESS_OPTIONAL_RANGE;
	error = pin(mr, &request, &site);
	if (!error)
		error = publish(mr, &request, site.gpu);
	if (sim_tracing())
		efasim_trace_memory("registration", request.call, site.node, site.gpu,
				    request.length, error);
	if (error) {
		destroy(mr);
		return fail_with(error);
	}
	pd_hold(pd);
	efasim_check_made(mr, "a memory region", request.call);
	if (site.gpu != SIM_ANY)
		efasim_check_covers_gpu(mr, request.iova, request.length);
	sim_count(site.gpu == SIM_ANY ? SIM_COUNT_HOST_REGISTERED : SIM_COUNT_GPU_REGISTERED, 1);
	sim_count(SIM_COUNT_GPU_DMABUF, request.dmabuf >= 0);
	sim_count(SIM_COUNT_REGISTERED_BYTES, (int64_t)request.length);
	return &mr->verbs;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return create(pd, (struct request){ __func__, address, -1, 0, length, (uintptr_t)address,
					    (unsigned int)access });
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       int access)
{
	return create(pd, (struct request){ __func__, address, -1, 0, length, iova,
					    (unsigned int)access });
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				unsigned int access)
{
	return create(pd, (struct request){ __func__, address, -1, 0, length, iova, access });
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	/* The real library, too, leaves the offset where the address would be. */
	void *address = (void *)(uintptr_t)offset; // NOLINT(performance-no-int-to-ptr)

	if (fd < 0)
		return fail_with(EBADF);
	return create(pd, (struct request){ __func__, address, fd, offset, length, iova,
					    (unsigned int)access });
}

struct ibv_mr *register_extended(struct ibv_pd *pd, const struct verbs_mr_attr *attr)
{
	const uint64_t by_dmabuf = VERBS_MR_FD | VERBS_MR_FD_OFFSET | VERBS_MR_IOVA;

	if (attr->comp_mask == by_dmabuf)
		return ibv_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
					 attr->access);
	if (attr->comp_mask == VERBS_MR_ADDRESS)
		return ibv_reg_mr(pd, attr->address, attr->length, attr->access);
	if (attr->comp_mask == (VERBS_MR_ADDRESS | VERBS_MR_IOVA))
		return ibv_reg_mr_iova(pd, attr->address, attr->length, attr->iova, attr->access);
	return fail_with(attr->comp_mask & ~(by_dmabuf | VERBS_MR_ADDRESS) ? EOPNOTSUPP : EINVAL);
}

int ibv_dereg_mr(struct ibv_mr *verbs)
{
	struct sim_mr *mr = OWNER_OF(verbs, struct sim_mr, verbs);
	const struct sim_context *context = context_of(verbs->context);
	const int error = injected(verbs->context, __func__);

	if (error)
		return error;
	if (context_inherited(context)) {
		mr->locked = 0;
	} else {
		if (sim_checking_any())
			loans_note_region_closed(mr->slot, __func__);
		if (sim_tracing())
			efasim_trace_memory("registration", __func__,
					    (int32_t)nic_node(context->nic_id), mr->view.gpu,
					    verbs->length, 0);
		efasim_check_destroyed(mr);
		region_withdraw(mr->slot);
		if (mr->view.gpu == SIM_ANY)
			fork_note_pinned(verbs->addr, verbs->length, false);
		sim_count(SIM_COUNT_REGISTERED_BYTES, -(int64_t)verbs->length);
	}
	/* After these two, nothing can change a slot that may be someone else's by then. */
	pages_unwatch(&mr->pages);
	efasim_gpu_view_close(&mr->view);
	context_release(context, SIM_MR, verbs->handle);
	pd_drop(verbs->pd);
	destroy(mr);
	return 0;
}

static void after_fork_in_child(void)
{
	atomic_store(&locked_bytes, 0);
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}
