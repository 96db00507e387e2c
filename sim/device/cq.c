// SPDX-License-Identifier: BSD-2-Clause
/* The commands that make, arm and destroy a CQ. */
#include "device/cq.h"

#include "device/channel.h"
#include "device/cq_ring.h"
#include "device/engine.h"
#include "device/mr.h"

#include <stdlib.h>

static int cq_allocate_rings(struct sim_cq *cq, const struct sim_cq_request *request)
{
	const struct sim_device *device = cq->device;
	struct sim_site site = device_site(device, NULL);
	struct sim_effect limit;
	uint8_t *rings;
	int error;

	site.demand = next_power_of_two(request->entries);
	cq->capacity =
		(uint32_t)(sim_fault_fires(SIM_FAULT_CQ_OVERRUN, &site, &limit) ? limit.amount :
										  site.demand);
	/* A program that gives the memory may take the depth for granted. */
	if (request->in_dmabuf)
		cq->capacity = (uint32_t)site.demand;
	cq->depth = next_power_of_two(cq->capacity);
	cq->doorbell_offset =
		round_up((uint64_t)sim_device_sub_cqs(device) * cq->depth * cq->entry_size,
			 efasim_page_size());
	if (request->in_dmabuf)
		error = request->length < cq->doorbell_offset ? EINVAL : 0;
	else
		error = bar_allocate(&cq->memory, cq->doorbell_offset + sizeof(uint32_t));
	if (error)
		return error;
	rings = request->in_dmabuf ? cq->dmabuf.bytes : cq->memory.bytes;
	for (size_t i = 0; i < sim_device_sub_cqs(device); i++)
		cq->sub_cqs[i].entries = rings + i * cq->depth * cq->entry_size;
	/* The kernel maps nothing of a CQ in a dma-buf, and no call shows when that is polled. */
	if (request->in_dmabuf) {
		cq->exposed = cq->unattended = true;
	} else if (request->channel >= 0 || device->profile->cq_doorbell) {
		cq->doorbell = (_Atomic uint32_t *)(cq->memory.bytes + cq->doorbell_offset);
		atomic_store(cq->doorbell, CQ_DOORBELL_IS_READ);
	}
	return 0;
}

static int cq_init(struct sim_cq *cq, const struct sim_cq_request *request)
{
	const int number = device_claim(cq->device, SIM_CQ);
	int error;

	if (number < 0)
		return -number;
	cq->number = (uint32_t)number;
	error = cq_allocate_rings(cq, request);
	if (!error && request->channel >= 0 && (cq->channel = channel_attach(request->channel)) < 0)
		error = errno;
	if (error) {
		bar_free(&cq->memory, false);
		device_release(cq->device, SIM_CQ, cq->number);
		return error;
	}
	cqs_add(cq);
	return 0;
}

struct sim_cq *sim_cq_create(struct sim_device *device, const struct sim_cq_request *request,
			     const char *call)
{
	struct sim_cq *cq;
	int error;

	if (request->in_dmabuf &&
	    (request->dmabuf == -1 || request->offset % sizeof(struct efa_cqe)))
		return fail_with(EINVAL);
	if (!request->entries || request->entries > device->profile->cq_entries ||
	    request->vector >= SIM_INTERRUPT_VECTORS ||
	    (request->entry_size != sizeof(struct efa_cqe) &&
	     (request->entry_size != EFA_SHORT_CQE_SIZE || request->reports_gid)))
		return fail_with(EINVAL);
	cq = malloc(sizeof(*cq));
	if (!cq)
		return NULL;
	*cq = (struct sim_cq){ .device = device,
			       .entry_size = request->entry_size,
			       .reports_gid = request->reports_gid,
			       .channel = -1,
			       .event_name = request->event_name,
			       .domain = sim_caller.domain,
			       .held_end = &cq->held };
	error = request->in_dmabuf ? dmabuf_map(device, request->dmabuf, request->offset,
						request->length, &cq->dmabuf) :
				     0;
	if (!error) {
		engine_begin_command();
		error = cq_init(cq, request);
		engine_unlock();
	}
	if (error) {
		efasim_gpu_view_close(&cq->dmabuf);
		free(cq);
		return fail_with(error);
	}
	efasim_check_made(cq, "a completion queue", call);
	return cq;
}

int sim_cq_destroy(struct sim_cq *cq, uint32_t *events_read)
{
	const bool inherited = sim_device_inherited(cq->device);

	engine_begin_command();
	if (cq->users) {
		engine_unlock();
		return EBUSY;
	}
	cqs_remove(cq);
	*events_read = cq->events;
	if (cq->channel >= 0)
		*events_read -= channel_detach(cq->channel, cq->event_name, !inherited);
	bar_free(&cq->memory, inherited);
	device_release(cq->device, SIM_CQ, cq->number);
	engine_unlock();
	efasim_check_destroyed(cq);
	efasim_gpu_view_close(&cq->dmabuf);
	free(cq);
	return 0;
}

uint32_t sim_cq_consumed(struct sim_cq *cq, uint32_t count)
{
	if (sim_device_inherited(cq->device))
		return count;
	engine_lock();
	cq_read_doorbell(cq, false);
	cq_consume_to(cq, count);
	count = cq->consumed;
	engine_unlock();
	return count;
}

void sim_cq_arm(struct sim_cq *cq)
{
	if (sim_device_inherited(cq->device))
		return;
	engine_lock();
	/* Another thread's poll may have overwritten the doorbell. */
	if (!cq_read_doorbell(cq, false))
		cq_mark_armed(cq);
	engine_unlock();
	sim_before_sleep(cq, "ibv_req_notify_cq");
}
