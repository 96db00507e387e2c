// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/rxq.h"

/* An endpoint starts with IDLE_BUFFERS, and grows to WORKING_BUFFERS at its first arrival. */
#define IDLE_BUFFERS 64
#define WORKING_BUFFERS 256
#define MIN_BUFFERS 4

static int rxq_add_buffers(struct rxq *rxq, struct qp *qp, uint32_t wanted)
{
	struct slabs *slabs = &rxq->slabs;
	const uint32_t first = slabs->count;
	const uint32_t count = (uint32_t)smaller(wanted, qp->receives - first);
	const int error = count ? slabs_grow(slabs, qp->pd, count) : 0;

	ASSERT(slabs->count <= qp->receives);
	for (uint32_t id = first; id < slabs->count; id++) {
		const struct sge sge = sge_at(slab_buffer(slabs, id - first), slabs->buffer_size,
					      slabs->first->registration.lkey);

		rxq->buffers[id].descriptor = recv_descriptor_of((uint16_t)id, sge, true, true);
		rx_buffer_repost(&rxq->buffers[id], qp);
	}
	return error;
}

int rxq_open(struct rxq *rxq, struct qp *qp, uint32_t mtu)
{
	int error = -FI_ENOMEM;

	/* Only the entries that get a buffer are ever touched. */
	rxq->buffers = malloc(qp->receives * sizeof(*rxq->buffers));
	if (!rxq->buffers)
		return -FI_ENOMEM;
	rxq->slabs = (struct slabs){ .buffer_size = mtu, .access = ACCESS_LOCAL_WRITE };
	rxq->grow_at = 1;
	for (uint32_t count = IDLE_BUFFERS; error == -FI_ENOMEM && count >= MIN_BUFFERS;
	     count /= 4) {
		rxq->slabs.retry_at = 0;
		error = rxq_add_buffers(rxq, qp, count);
	}
	if (error)
		registration_explain(qp->pd, error, IDLE_BUFFERS * (size_t)mtu);
	else
		rxq_refill(rxq, qp, true);
	return error;
}

void rxq_close(struct rxq *rxq, struct pd *pd)
{
	slabs_free(&rxq->slabs, pd);
	free(rxq->buffers);
}

COLD void rxq_grow(struct rxq *rxq, struct qp *qp)
{
	const uint32_t count = rxq->slabs.count;

	rxq_add_buffers(rxq, qp, count < WORKING_BUFFERS ? WORKING_BUFFERS - count : count);
	rxq->streak = 0;
	rxq->grow_at = rxq->slabs.count < qp->receives ? rxq->slabs.count : UINT32_MAX;
}

void rxq_stall(struct rxq *rxq, struct rx_buffer *buffer, uint32_t size, uint32_t source)
{
	buffer->size = size;
	buffer->source = source;
	buffer->next = rxq->stalled;
	rxq->stalled = buffer;
}
