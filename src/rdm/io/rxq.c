// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/rxq.h"

#include "rdm/dispatch.h"

/* An endpoint that nobody talks to keeps the first. The second keeps one in use under 4 MiB. */
#define IDLE_BUFFERS 64
#define WORKING_BUFFERS 256
#define FEWEST_BUFFERS 4

static int add_buffers(struct rdm *rdm, uint32_t wanted)
{
	struct inbox *inbox = &rdm->inbox;
	struct slabs *slabs = &inbox->slabs;
	const uint32_t first = slabs->count;
	const uint32_t count = (uint32_t)smaller(wanted, rdm->base.qp.receives - first);
	const int status = count ? slabs_grow(slabs, rdm_pd(rdm), count) : 0;

	for (uint32_t id = first; id < slabs->count; id++) {
		const struct sge buffer = sge_at(slab_buffer(slabs, id - first), rdm->mtu,
						 slabs->first->registration.lkey);

		inbox->slots[id].descriptor = recv_descriptor_of((uint16_t)id, buffer, true, true);
		inbox_recycle(rdm, &inbox->slots[id]);
	}
	return status;
}

int inbox_open(struct rdm *rdm)
{
	struct inbox *inbox = &rdm->inbox;
	int status = -FI_ENOMEM;

	/* Only the slots that get a buffer are ever touched. */
	inbox->slots = malloc(rdm->base.qp.receives * sizeof(*inbox->slots));
	if (!inbox->slots)
		return -FI_ENOMEM;
	inbox->slabs = (struct slabs){ .buffer_size = rdm->mtu, .access = ACCESS_LOCAL_WRITE };
	inbox->grow_at = 1;
	for (uint32_t count = IDLE_BUFFERS; status == -FI_ENOMEM && count >= FEWEST_BUFFERS;
	     count /= 4) {
		inbox->slabs.retry_at = 0;
		status = add_buffers(rdm, count);
	}
	if (status)
		registration_explain(rdm_pd(rdm), status, IDLE_BUFFERS * (size_t)rdm->mtu);
	else
		inbox_refill(rdm, true);
	return status;
}

void inbox_close(struct rdm *rdm)
{
	slabs_free(&rdm->inbox.slabs, rdm_pd(rdm));
	free(rdm->inbox.slots);
}

COLD void inbox_grow(struct rdm *rdm)
{
	struct inbox *inbox = &rdm->inbox;
	const uint32_t count = inbox->slabs.count;

	add_buffers(rdm, count < WORKING_BUFFERS ? WORKING_BUFFERS - count : count);
	inbox->streak = 0;
	inbox->grow_at =
		inbox->slabs.count < rdm->base.qp.receives ? inbox->slabs.count : UINT32_MAX;
}

void inbox_stall(struct inbox *inbox, struct slot *slot, uint32_t size, uint32_t source)
{
	slot->size = size;
	slot->source = source;
	slot->next = inbox->stalled;
	inbox->stalled = slot;
}

/* The network keeps no order, so it does not matter that these have lost theirs. */
void inbox_retry_stalled(struct rdm *rdm)
{
	struct slot *stalled = rdm->inbox.stalled;

	rdm->inbox.stalled = NULL;
	while (stalled) {
		struct slot *slot = stalled;

		stalled = stalled->next;
		if (arrive(rdm, slot_bytes(slot), slot->size, slot->source))
			inbox_recycle(rdm, slot);
		else
			inbox_stall(&rdm->inbox, slot, slot->size, slot->source);
	}
	qp_flush_receives(&rdm->base.qp);
}
