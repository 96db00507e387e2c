// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/cq.h"

#include "device/watcher.h"
#include "intercept/fabric.h"

#include <stdlib.h>

static uint32_t cq_flags_of(const struct ibv_cq_init_attr_ex *attr)
{
	return attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
}

static int cq_check_attributes(const struct ibv_cq_init_attr_ex *attr)
{
	const struct ibv_pd *parent = attr->parent_domain;

	if (attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_PD | IBV_CQ_INIT_ATTR_MASK_FLAGS) ||
	    attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS ||
	    cq_flags_of(attr) & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
		return EOPNOTSUPP;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD && (!parent || !pd_of(parent)->original))
		return EINVAL;
	return 0;
}

static void cq_describe(struct standin_cq *cq, struct ibv_context *context,
			const struct ibv_cq_init_attr_ex *attr)
{
	cq->verbs.context = context;
	cq->verbs.channel = attr->channel;
	cq->verbs.cq_context = attr->cq_context;
	cq->verbs.handle = cq->cq->number;
	cq->verbs.cqe = (int)cq->cq->depth;
	cq->sub_cqs = sim_device_sub_cqs(cq->cq->device);
	pthread_mutex_init(&cq->verbs.mutex, NULL);
	pthread_cond_init(&cq->verbs.cond, NULL);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
		cq->parent_domain = attr->parent_domain;
		pd_hold(cq->parent_domain);
	}
	if (cq_flags_of(attr) || (cq->parent_domain && pd_of(cq->parent_domain)->td))
		cq->lock.elided_for = "a completion queue";
	if (attr->channel)
		__atomic_fetch_add(&attr->channel->refcnt, 1, __ATOMIC_RELAXED);
}

struct ibv_cq_ex *efasim_create_cq(struct ibv_context *context,
				   const struct ibv_cq_init_attr_ex *attr,
				   const struct efa_cq_attr *efa_attr, const char *call)
{
	const bool in_dmabuf = efa_attr->flags & EFA_CQ_IN_DMABUF;
	int error = injected(context, call);
	struct standin_cq *cq;

	if (!error)
		error = cq_check_attributes(attr);
	cq = error ? fail_with(error) : calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->cq = sim_cq_create(
		context_of(context)->device,
		&(struct sim_cq_request){ .entries = attr->cqe,
					  .entry_size = sizeof(struct efa_cqe),
					  .vector = attr->comp_vector,
					  .reports_gid = efa_attr->wc_flags & EFA_WC_GID,
					  .channel = attr->channel ? attr->channel->fd : -1,
					  .event_name = (uintptr_t)&cq->plain,
					  .in_dmabuf = in_dmabuf,
					  .dmabuf = efa_attr->dmabuf,
					  .offset = efa_attr->offset,
					  .length = efa_attr->length },
		call);
	if (!cq->cq) {
		free(cq);
		return NULL;
	}
	cq_describe(cq, context, attr);
	cq->entries = in_dmabuf ? efa_attr->mapping : cq->cq->memory.bytes;
	cq_set_readers(cq, attr->wc_flags, efa_attr->wc_flags);
	return &cq->verbs;
}

struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return efasim_create_cq(context, attr, &(struct efa_cq_attr){ 0 }, "ibv_create_cq_ex");
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user_context,
			     struct ibv_comp_channel *channel, int vector)
{
	const struct ibv_cq_init_attr_ex attr = { .cqe = (uint32_t)size,
						  .cq_context = user_context,
						  .channel = channel,
						  .comp_vector = (uint32_t)vector };

	return ibv_cq_ex_to_cq(
		efasim_create_cq(context, &attr, &(struct efa_cq_attr){ 0 }, __func__));
}

int ibv_destroy_cq(struct ibv_cq *verbs)
{
	const bool own = !sim_device_inherited(context_of(verbs->context)->device);
	struct standin_cq *cq = cq_of(verbs);
	int error = injected(verbs->context, __func__);
	uint32_t events_read;

	if (!error)
		error = sim_cq_destroy(cq->cq, &events_read);
	if (error)
		return error;
	/* Verbs waits, for ever if need be, until every event that was read is acknowledged. */
	pthread_mutex_lock(&verbs->mutex);
	while (own && verbs->comp_events_completed != events_read)
		pthread_cond_wait(&verbs->cond, &verbs->mutex);
	pthread_mutex_unlock(&verbs->mutex);
	if (verbs->channel)
		__atomic_fetch_sub(&verbs->channel->refcnt, 1, __ATOMIC_RELAXED);
	if (cq->parent_domain)
		pd_drop(cq->parent_domain);
	free(cq);
	return 0;
}

int efasim_expose_cq(const struct ibv_cq *verbs, const void *caller)
{
	int error = injected(verbs->context, "efadv_query_cq");

	if (!error)
		error = sim_check_ring_caller(cq_of(verbs)->cq, caller);
	if (!error)
		sim_cq_expose(cq_of(verbs)->cq);
	return error;
}
