// SPDX-License-Identifier: BSD-2-Clause
/* Registering memory, and the many ways in which that fails. */
#include "device/mr.h"

#include "device/engine.h"
#include "device/fork.h"
#include "device/inflight.h"
#include "observe/trace.h"

#include <pthread.h>
#include <stdlib.h>

#define KERNEL_ENOTSUPP 524 /* what the dma-buf code returns when the topology forbids P2P */

static _Atomic uint64_t locked_bytes;

static int mr_check_request(const struct sim_profile *profile, const struct sim_mr_request *request)
{
	const uint64_t start = request->dmabuf < 0 ? (uintptr_t)request->address : request->offset;
	const unsigned int supported = SIM_ACCESS_LOCAL_WRITE |
				       (profile->rdma_read ? SIM_ACCESS_REMOTE_READ : 0) |
				       (profile->rdma_write ? SIM_ACCESS_REMOTE_WRITE : 0);

	if ((start ^ request->iova) % efasim_page_size())
		return EINVAL;
	if (request->access & (SIM_ACCESS_REMOTE_WRITE | SIM_ACCESS_REMOTE_ATOMIC) &&
	    !(request->access & SIM_ACCESS_LOCAL_WRITE))
		return EINVAL;
	if (request->access & ~supported)
		return EOPNOTSUPP;
	if (!request->length || request->length > profile->mr_size ||
	    start + request->length < start)
		return EINVAL;
	return 0;
}

/* The kernel counts whole pages, once for each registration that covers them. */
static uint64_t pages_spanned(const struct sim_mr_request *request)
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

static int pin_host(struct sim_mr *mr, const struct sim_mr_request *request,
		    const struct sim_site *site)
{
	const uint64_t length = pages_spanned(request);
	const int error = check_memlock(*site, atomic_fetch_add(&locked_bytes, length) + length);

	mr->locked = length;
	mr->view.bytes = request->address;
	return error ? error :
		       pages_fault_in(request->address, request->length,
				      request->access & SIM_ACCESS_LOCAL_WRITE);
}

static void revoke_key(struct sim_gpu_view *view)
{
	struct sim_slot *slot = OWNER_OF(view, struct sim_mr, view)->slot;

	if (slot)
		region_withdraw(slot);
}

static int pin_gpu(struct sim_mr *mr, const struct sim_mr_request *request,
		   const struct sim_site *site)
{
	const struct sim_profile *profile = mr->pd->device->profile;
	struct sim_effect effect;
	int error;

	mr->view.revoke = revoke_key;
	if (profile->gpudirect && !sim_fault_fires(SIM_FAULT_NO_P2P, site, &effect) &&
	    !sim_fault_fires(SIM_FAULT_NO_PEERMEM, site, &effect) &&
	    !efasim_gpu_pin((uintptr_t)request->address, request->length, &mr->view))
		return 0;
	/* The driver then takes the address for host memory, and finds no pages there. */
	error = check_memlock(*site, atomic_load(&locked_bytes) + pages_spanned(request));
	return error ? error : EFAULT;
}

static int attach_dmabuf(const struct sim_device *device, const struct sim_gpu_view *view,
			 const struct sim_site *site, int import_error)
{
	struct sim_effect effect;

	if (sim_fault_fires(SIM_FAULT_NO_DMABUF, site, &effect))
		return EPROTONOSUPPORT;
	if (import_error)
		return import_error;
	if (!device->profile->gpudirect || sim_fault_fires(SIM_FAULT_NO_P2P, site, &effect) ||
	    view->node != (int32_t)device->first_node->number)
		return KERNEL_ENOTSUPP;
	return 0;
}

int dmabuf_map(const struct sim_device *device, int fd, uint64_t offset, uint64_t length,
	       struct sim_gpu_view *view)
{
	struct sim_site site = device_site(device, NULL);
	int error;

	view->gpu = SIM_ANY;
	error = -efasim_gpu_import(fd, offset, length, view);
	site.gpu = view->gpu;
	site.memory = SIM_MEMORY_GPU;
	return attach_dmabuf(device, view, &site, error);
}

/* Makes @mr->view.bytes point at the memory, and sets @site->gpu. Returns an errno. */
static int mr_pin(struct sim_mr *mr, const struct sim_mr_request *request, struct sim_site *site)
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
	error = mr_check_request(mr->pd->device->profile, request);
	if (error)
		return error;
	if (request->dmabuf >= 0)
		return attach_dmabuf(mr->pd->device, &mr->view, site, import_error);
	return site->gpu == SIM_ANY ? pin_host(mr, request, site) : pin_gpu(mr, request, site);
}

static int mr_publish(struct sim_mr *mr, const struct sim_mr_request *request, int32_t gpu)
{
	struct sim_device *device = mr->pd->device;
	const uint64_t pages = pages_of_region(request->iova, request->length, gpu != SIM_ANY);
	const int index = device_is_exhausted(device, SIM_PAGES, pages) ?
				  -ENOMEM :
				  device_claim(device, SIM_MR);

	if (index < 0)
		return -index;
	mr->slot = nic_table(device->nic, SIM_MR) + index;
	mr->slot->pd = mr->pd->number;
	mr->slot->access = (uint16_t)request->access;
	mr->slot->gpu = (int8_t)gpu;
	mr->slot->region.iova = request->iova;
	mr->slot->region.length = request->length;
	mr->slot->region.bytes = mr->view.bytes;
	mr->slot->region.stale_bytes = NULL;
	atomic_store(&mr->slot->region.stale_end, 0);
	if (gpu == SIM_ANY)
		pages_watch(&mr->pages, mr->slot);
	mr->number = (uint32_t)index;
	mr->lkey = nic_publish(device->nic, SIM_MR, mr->number);
	mr->rkey = region_other_key(mr->lkey);
	mr->pd->users++;
	return 0;
}

static void mr_free(struct sim_mr *mr)
{
	efasim_gpu_view_close(&mr->view);
	atomic_fetch_sub(&locked_bytes, mr->locked);
	free(mr);
}

struct sim_mr *sim_mr_create(struct sim_pd *pd, struct sim_mr_request request)
{
	struct sim_site site = device_site(pd->device, request.call);
	struct sim_mr *mr = calloc(1, sizeof(*mr));
	int error;

	if (!mr)
		return NULL;
	mr->pd = pd;
	mr->length = request.length;
	request.access &= ~(unsigned int)SIM_ACCESS_OPTIONAL;
	error = mr_pin(mr, &request, &site);
	if (!error) {
		engine_begin_command();
		error = mr_publish(mr, &request, site.gpu);
		engine_unlock();
	}
	if (sim_tracing())
		efasim_trace_memory("registration", request.call, site.node, site.gpu,
				    request.length, error);
	if (error) {
		mr_free(mr);
		return fail_with(error);
	}
	efasim_check_made(mr, "a memory region", request.call);
	if (site.gpu == SIM_ANY)
		fork_note_pinned();
	else
		efasim_check_covers_gpu(mr, request.iova, request.length);
	sim_count(site.gpu == SIM_ANY ? SIM_COUNT_HOST_REGISTERED : SIM_COUNT_GPU_REGISTERED, 1);
	sim_count(SIM_COUNT_GPU_DMABUF, request.dmabuf >= 0);
	sim_count(SIM_COUNT_REGISTERED_BYTES, (int64_t)request.length);
	return mr;
}

void sim_mr_destroy(struct sim_mr *mr, const char *call)
{
	const struct sim_device *device = mr->pd->device;

	engine_begin_command();
	if (sim_device_inherited(device)) {
		mr->locked = 0;
	} else {
		if (sim_checking_any())
			inflight_note_region_closed(mr->slot, call);
		if (sim_tracing())
			efasim_trace_memory("registration", call, (int32_t)nic_node(device->nic_id),
					    mr->view.gpu, mr->length, 0);
		efasim_check_destroyed(mr);
		region_withdraw(mr->slot);
		sim_count(SIM_COUNT_REGISTERED_BYTES, -(int64_t)mr->length);
	}
	mr->pd->users--;
	engine_unlock();
	/*
	 * After the next two calls, nothing can write to the slot, which may soon have another
	 * owner.
	 */
	pages_unwatch(&mr->pages);
	efasim_gpu_view_close(&mr->view);
	device_release(device, SIM_MR, mr->number);
	mr_free(mr);
}

static void mr_after_fork_in_child(void)
{
	atomic_store(&locked_bytes, 0);
}

__attribute__((constructor)) static void mr_on_load(void)
{
	pthread_atfork(NULL, NULL, mr_after_fork_in_child);
}
