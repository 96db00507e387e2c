// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/inbox.h"

#include "rdm/arrive.h"

/* An endpoint that nobody talks to keeps the first. The second keeps one in use under 4 MiB. */
#define IDLE_BUFFERS 64
#define WORKING_BUFFERS 256
#define FEWEST_BUFFERS 4

static int add_buffers(struct rdm *rdm, uint32_t wanted)
{
	struct inbox *inbox = &rdm->inbox;
	struct slabs *slabs = &inbox->slabs;
	const uint32_t count = (uint32_t)smaller(wanted, rdm->base.qp.receives - slabs->count);
	const int status = count ? slabs_grow(slabs, rdm_pd(rdm), count) : 0;

	for (uint32_t i = count; !status && i--;) {
		struct slot *slot = (struct slot *)slabs->first->descriptors + i;

		slot->sge =
			sge_at(slab_buffer(slabs, i), rdm->mtu, slabs->first->registration.lkey);
		slot->wr = recv_wr_of(slot, &slot->sge, 1);
		inbox_recycle(inbox, slot);
	}
	return status;
}

int inbox_open(struct rdm *rdm)
{
	struct inbox *inbox = &rdm->inbox;
	int status = -FI_ENOMEM;

	inbox->slabs = (struct slabs){ .buffer_size = rdm->mtu,
				       .descriptor_size = sizeof(struct slot),
				       .access = NIC_MAY_FILL };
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
	slot->wr.next = inbox->stalled;
	inbox->stalled = &slot->wr;
}

/* The network keeps no order, so it does not matter that these have lost theirs. */
void inbox_retry_stalled(struct rdm *rdm)
{
	recv_wr_t *stalled = rdm->inbox.stalled;

	rdm->inbox.stalled = NULL;
	while (stalled) {
		struct slot *slot = container_of(stalled, struct slot, wr);

		stalled = stalled->next;
		if (arrive(rdm, as_pointer(slot->sge.addr), slot->size, slot->source))
			inbox_recycle(&rdm->inbox, slot);
		else
			inbox_stall(&rdm->inbox, slot, slot->size, slot->source);
	}
}
