// SPDX-License-Identifier: BSD-2-Clause
/* Completion channels, and arming a CQ. An event reads as the address of its CQ. */
#include "device/channel.h"

#include "fake_ibv/cq.h"
#include "intercept/waits.h"

#include <stdlib.h>
#include <unistd.h>

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel =
		injected(context, __func__) ? NULL : malloc(sizeof(*channel));

	if (!channel)
		return NULL;
	*channel = (struct ibv_comp_channel){ context, sim_channel_open(), 0 };
	if (channel->fd >= 0)
		return channel;
	free(channel);
	return NULL;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	const int error = injected(channel->context, __func__);

	if (error || __atomic_load_n(&channel->refcnt, __ATOMIC_RELAXED))
		return error ? error : EBUSY;
	close(channel->fd);
	free(channel);
	return 0;
}

int cq_arm(struct ibv_cq *verbs, int solicited_only)
{
	struct standin_cq *cq = cq_of(verbs);
	const int error = injected(verbs->context, "ibv_req_notify_cq");

	if (error || solicited_only)
		return error ? error : EOPNOTSUPP;
	if (!cq->cq->doorbell) {
		efasim_say(
			"a CQ without a channel has no doorbell here, and arming it crashes the real libefa");
		return EINVAL;
	}
	sim_cq_arm(cq->cq);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **verbs, void **user_context)
{
	if (injected(channel->context, __func__))
		return -1;
	sim_before_read(channel->fd);
	if (read(channel->fd, (void *)verbs, sizeof(uint64_t)) != sizeof(uint64_t))
		return -1;
	*user_context = (*verbs)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *verbs, unsigned int count)
{
	pthread_mutex_lock(&verbs->mutex);
	verbs->comp_events_completed += count;
	pthread_cond_signal(&verbs->cond);
	pthread_mutex_unlock(&verbs->mutex);
}
