// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/rxq.h"

#include "base/process.h"

#define IDLE_BUFFERS 64
#define MIN_BUFFERS 4
#define FAILED_RETRIES_PER_POLL 8

static int rxq_add_buffers(struct rxq *rxq, struct qp *qp, uint32_t wanted)
{
	struct slabs *slabs = &rxq->slabs;
	const uint32_t first = slabs->count;
	const uint32_t count = (uint32_t)smaller(wanted, qp->receives - first);
	int error;

	slabs->retry_at = 0;
	error = count ? slabs_grow(slabs, qp->pd, count) : 0;
	ASSERT(slabs->count <= qp->receives);
	for (uint32_t id = first; id < slabs->count; id++) {
		const struct sge sge = sge_at(slab_buffer(slabs, id - first), slabs->buffer_size,
					      slabs->first->registration.lkey);

		rxq->buffers[id].descriptor = recv_descriptor_of((uint16_t)id, sge, true, true);
		rx_buffer_repost(&rxq->buffers[id], qp);
	}
	qp_flush_receives(qp);
	return error;
}

int rxq_open(struct rxq *rxq, struct qp *qp, uint32_t mtu)
{
	int error = -FI_ENOMEM;

	rxq->stalled_end = rxq->next_retry = &rxq->stalled;
	/* Only the entries that get a buffer are ever touched. */
	rxq->buffers = malloc(qp->receives * sizeof(*rxq->buffers));
	if (!rxq->buffers)
		return -FI_ENOMEM;
	rxq->slabs = (struct slabs){ .buffer_size = mtu, .access = ACCESS_LOCAL_WRITE };
	for (uint32_t count = IDLE_BUFFERS; error == -FI_ENOMEM && count >= MIN_BUFFERS; count /= 4)
		error = rxq_add_buffers(rxq, qp, count);
	if (error)
		registration_explain(qp->pd, error, IDLE_BUFFERS * (size_t)mtu);
	return error;
}

void rxq_close(struct rxq *rxq, struct pd *pd)
{
	slabs_free(&rxq->slabs, pd);
	free(rxq->buffers);
}

/* Returns the largest of @count, half of it, a quarter and so on that can be registered, or 0. */
static uint32_t rxq_find_room(const struct rxq *rxq, struct pd *pd, uint32_t count)
{
	for (; count >= MIN_BUFFERS; count /= 2) {
		struct slabs trial = { .buffer_size = rxq->slabs.buffer_size,
				       .access = rxq->slabs.access };

		if (!slabs_grow(&trial, pd, count)) {
			slabs_free(&trial, pd);
			return count;
		}
	}
	return 0;
}

/* A slab in huge pages may be short of what was asked for, so this may take two steps. */
static int rxq_grow_to(struct rxq *rxq, struct qp *qp, uint32_t count)
{
	int error = 0;

	while (!error && rxq->slabs.count < count)
		error = rxq_add_buffers(rxq, qp, count - rxq->slabs.count);
	return error;
}

/* One endpoint's trial must not be taken by another for a lack of room. */
DEFINE_PROCESS_LOCK(deepening_lock);

COLD void rxq_deepen(struct rxq *rxq, struct qp *qp)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;
	const uint32_t count = rxq->slabs.count;

	rxq->is_deep = true;
	pthread_mutex_lock(&deepening_lock);
	if (rxq_grow_to(rxq, qp, qp->receives) && rxq->slabs.count == count)
		rxq_grow_to(rxq, qp, count + rxq_find_room(rxq, qp->pd, qp->receives - count) / 2);
	pthread_mutex_unlock(&deepening_lock);
	if (rxq->slabs.count < qp->receives && !atomic_flag_test_and_set(&has_warned))
		tell_user(
			"an endpoint takes only %u of %u packets while it is not polled, as no more memory could be "
			"registered: raise the memlock limit with `ulimit -l unlimited`, or set FI_EFA_RX_SIZE",
			rxq->slabs.count, qp->receives);
}

void rxq_stall(struct rxq *rxq, struct rx_buffer *buffer, uint32_t size, uint32_t source)
{
	buffer->size = size;
	buffer->source = source;
	buffer->next = NULL;
	*rxq->stalled_end = buffer;
	rxq->stalled_end = &buffer->next;
	rxq->stalled_count++;
}

static void rxq_unstall(struct rxq *rxq, struct qp *qp, struct rx_buffer **link)
{
	struct rx_buffer *buffer = *link;

	*link = buffer->next;
	if (rxq->stalled_end == &buffer->next)
		rxq->stalled_end = link;
	if (rxq->next_retry == &buffer->next)
		rxq->next_retry = link;
	rxq->stalled_count--;
	rx_buffer_repost(buffer, qp);
}

/*
 * The packet that a receive awaits is usually the oldest, but the network may have put it anywhere.
 */
void rxq_retry_stalled(struct rxq *rxq, struct qp *qp,
		       bool (*handle)(struct qp *qp, const struct rx_buffer *buffer))
{
	while (rxq->stalled && handle(qp, rxq->stalled))
		rxq_unstall(rxq, qp, &rxq->stalled);
	for (int failures = 0; *rxq->next_retry && failures < FAILED_RETRIES_PER_POLL;) {
		if (handle(qp, *rxq->next_retry)) {
			rxq_unstall(rxq, qp, rxq->next_retry);
		} else {
			rxq->next_retry = &(*rxq->next_retry)->next;
			failures++;
		}
	}
	if (!*rxq->next_retry)
		rxq->next_retry = &rxq->stalled;
}
