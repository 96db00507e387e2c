// SPDX-License-Identifier: BSD-2-Clause
/*
 * Completion channels. A channel's descriptor counts the events that wait on its CQs. A sender in
 * another process cannot write to it, and rings this one's doorbell instead.
 */
#include "core/clock.h"
#include "fake_ibv/cq.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_cq *with_channel;

void channel_lock(void)
{
	pthread_mutex_lock(&lock);
}

void channel_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel =
		injected(context, __func__) ? NULL : malloc(sizeof(*channel));

	if (!channel)
		return NULL;
	*channel = (struct ibv_comp_channel){ context, eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), 0 };
	if (channel->fd >= 0)
		return channel;
	free(channel);
	return NULL;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	const int error = injected(channel->context, __func__);

	if (error || channel->refcnt)
		return error ? error : EBUSY;
	close(channel->fd);
	free(channel);
	return 0;
}

void channel_add(struct sim_cq *cq)
{
	channel_lock();
	cq->verbs.channel->refcnt++;
	cq->next_with_channel = with_channel;
	with_channel = cq;
	channel_unlock();
}

void channel_remove(struct sim_cq *cq)
{
	struct pollfd channel = { .fd = cq->verbs.channel->fd, .events = POLLIN };
	const bool own = !context_inherited(context_of(cq->verbs.context));
	struct sim_cq **link = &with_channel;
	eventfd_t one;

	channel_lock();
	while (*link != cq)
		link = &(*link)->next_with_channel;
	*link = cq->next_with_channel;
	cq->verbs.channel->refcnt--;
	for (unsigned int left = atomic_load(&cq->events_waiting); own && left; left--)
		if (poll(&channel, 1, 0) > 0)
			eventfd_read(channel.fd, &one);
	channel_unlock();

	/* Verbs waits, for ever if need be, until every event that was taken is acknowledged. */
	pthread_mutex_lock(&cq->verbs.mutex);
	while (own && cq->verbs.comp_events_completed != cq->events_taken)
		pthread_cond_wait(&cq->verbs.cond, &cq->verbs.mutex);
	pthread_mutex_unlock(&cq->verbs.mutex);
}

void cq_notify(struct sim_cq *cq)
{
	/*
	 * Pairs with the fence in cq_arm(): either we see it armed, or its next poll sees the
	 * entry.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	if (!cq->verbs.channel || !atomic_load(&cq->armed) || !atomic_exchange(&cq->armed, false))
		return;
	atomic_fetch_add(&cq->events_waiting, 1);
	eventfd_write(cq->verbs.channel->fd, 1);
}

int cq_arm(struct ibv_cq *verbs, int solicited_only)
{
	struct sim_cq *cq = cq_of(verbs);
	const int error = injected(verbs->context, "ibv_req_notify_cq");

	if (error || solicited_only)
		return error ? error : EOPNOTSUPP;
	channel_lock();
	atomic_store(&cq->armed, true);
	for (uint32_t i = 0; i < cq->source_count; i++) {
		uint32_t off = ALARM_OFF;

		/*
		 * One that has rung and is not yet answered stays so, or its event would be lost.
		 */
		if (cq->sources[i].receives)
			atomic_compare_exchange_strong(
				inbox_alarm(&cq->sources[i].qp->receive.inbox), &off, ALARM_SET);
	}
	channel_unlock();
	atomic_thread_fence(memory_order_seq_cst);
	return 0;
}

static void answer_alarms(void)
{
	channel_lock();
	for (struct sim_cq *cq = with_channel; cq; cq = cq->next_with_channel) {
		if (context_inherited(context_of(cq->verbs.context)))
			continue;
		for (uint32_t i = 0; i < cq->source_count; i++) {
			uint32_t rang = ALARM_RANG;

			if (cq->sources[i].receives &&
			    atomic_compare_exchange_strong(
				    inbox_alarm(&cq->sources[i].qp->receive.inbox), &rang,
				    ALARM_OFF))
				cq_notify(cq);
		}
	}
	channel_unlock();
}

static struct sim_cq *take_event(const struct ibv_comp_channel *channel)
{
	struct sim_cq *cq;

	channel_lock();
	for (cq = with_channel; cq; cq = cq->next_with_channel) {
		if (cq->verbs.channel == channel && atomic_load(&cq->events_waiting)) {
			atomic_fetch_sub(&cq->events_waiting, 1);
			cq->events_taken++;
			break;
		}
	}
	channel_unlock();
	return cq;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **verbs, void **user_context)
{
	struct sim_cq *cq = NULL;
	eventfd_t one;

	if (injected(channel->context, __func__))
		return -1;
	while (!cq) {
		/* Only a poll lets virtual time pass. */
		if (sim_clock_is_virtual() && !(fcntl(channel->fd, F_GETFL) & O_NONBLOCK))
			poll(&(struct pollfd){ channel->fd, POLLIN, 0 }, 1, -1);
		if (eventfd_read(channel->fd, &one))
			return -1;
		cq = take_event(channel);
	}
	*verbs = &cq->plain;
	*user_context = cq->verbs.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *verbs, unsigned int count)
{
	pthread_mutex_lock(&verbs->mutex);
	verbs->comp_events_completed += count;
	pthread_cond_signal(&verbs->cond);
	pthread_mutex_unlock(&verbs->mutex);
}

__attribute__((constructor)) static void on_load(void)
{
	efasim_process_on_doorbell(SIM_BELL_COMPLETION, answer_alarms);
	pthread_atfork(channel_lock, channel_unlock, channel_unlock);
}
