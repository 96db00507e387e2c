// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/cq.h"

#include <stdlib.h>

/* Looking for an overrun takes a cache line from the senders, so a large queue does it seldom. */
#define SMALL_QUEUE 256
#define LOOK_INTERVAL 64

static uint32_t capacity_for(const struct ibv_context *context, uint32_t wanted)
{
	struct sim_site site = context_site(context_of(context), NULL);
	struct sim_effect limit;

	site.demand = next_power_of_two(wanted);
	return (uint32_t)(sim_fault_fires(SIM_FAULT_CQ_OVERRUN, &site, &limit) ? limit.amount :
										 site.demand);
}

static int check_attributes(const struct ibv_context *context,
			    const struct ibv_cq_init_attr_ex *attr)
{
	const uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	const struct ibv_pd *parent = attr->parent_domain;

	if (attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_PD | IBV_CQ_INIT_ATTR_MASK_FLAGS) ||
	    attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS ||
	    flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
		return EOPNOTSUPP;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD &&
	    (!parent || pd_of(parent)->real == pd_of(parent)))
		return EINVAL;
	if (!attr->cqe || attr->cqe > context_of(context)->profile->cq_entries ||
	    attr->comp_vector >= (uint32_t)context->num_comp_vectors)
		return EINVAL;
	return 0;
}

struct ibv_cq_ex *efasim_create_cq(struct ibv_context *context,
				   const struct ibv_cq_init_attr_ex *attr, uint64_t efa_flags,
				   const char *call)
{
	int error = injected(context, call), number;
	struct sim_cq *cq;

	if (!error)
		error = check_attributes(context, attr);
	if (error)
		return fail_with(error);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	number = context_claim(context_of(context), SIM_CQ);
	if (number < 0) {
		free(cq);
		return fail_with(-number);
	}
	cq->verbs.context = context;
	cq->verbs.channel = attr->channel;
	cq->verbs.cq_context = attr->cq_context;
	cq->verbs.handle = (uint32_t)number;
	cq->verbs.cqe = (int)capacity_for(context, attr->cqe);
	cq->look_interval = cq->until_look = cq->verbs.cqe <= SMALL_QUEUE ? 1 : LOOK_INTERVAL;
	pthread_mutex_init(&cq->verbs.mutex, NULL);
	pthread_cond_init(&cq->verbs.cond, NULL);
	cq_set_readers(cq, attr->wc_flags, efa_flags);
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
		cq->parent_domain = attr->parent_domain;
		pd_hold(cq->parent_domain);
	}
	if (attr->channel)
		channel_add(cq);
	efasim_check_made(cq, "a completion queue", call);
	return &cq->verbs;
}

struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return efasim_create_cq(context, attr, 0, "ibv_create_cq_ex");
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user_context,
			     struct ibv_comp_channel *channel, int vector)
{
	const struct ibv_cq_init_attr_ex attr = { .cqe = (uint32_t)size,
						  .cq_context = user_context,
						  .channel = channel,
						  .comp_vector = (uint32_t)vector };

	return ibv_cq_ex_to_cq(efasim_create_cq(context, &attr, 0, __func__));
}

int ibv_destroy_cq(struct ibv_cq *verbs)
{
	struct sim_cq *cq = cq_of(verbs);
	const int error = injected(verbs->context, __func__);

	if (error || cq->source_count)
		return error ? error : EBUSY;
	if (verbs->channel)
		channel_remove(cq);
	if (cq->parent_domain)
		pd_drop(cq->parent_domain);
	context_release(context_of(verbs->context), SIM_CQ, verbs->handle);
	efasim_check_destroyed(cq);
	free(cq->sources);
	free(cq);
	return 0;
}

static struct sim_cq *cq_for(const struct sim_source *source)
{
	const struct ibv_qp *verbs = &source->qp->verbs.qp_base;

	return cq_of(source->receives ? verbs->recv_cq : verbs->send_cq);
}

static int add_source(struct sim_source source)
{
	struct sim_cq *cq = cq_for(&source);
	struct sim_source *sources;

	sim_lock(&cq->lock);
	channel_lock();
	sources = realloc(cq->sources, (cq->source_count + 1) * sizeof(*sources));
	if (sources) {
		cq->sources = sources;
		sources[cq->source_count++] = source;
		/* A CQ may be armed before it has a queue pair. */
		if (source.receives && atomic_load(&cq->armed))
			atomic_store(inbox_alarm(&source.qp->receive.inbox), ALARM_SET);
	}
	channel_unlock();
	sim_unlock(&cq->lock);
	return sources ? 0 : ENOMEM;
}

int cq_attach(struct sim_qp *qp)
{
	const int error = add_source((struct sim_source){ qp, true });

	return error ? error : add_source((struct sim_source){ qp, false });
}

/* Discards the entries that a source has waiting, and returns how many there were. */
static uint32_t discard_entries(const struct sim_source *source)
{
	struct sim_send_queue *send = &source->qp->send;
	struct sim_inbox *inbox = &source->qp->receive.inbox;
	const struct sim_arrival *arrival;
	uint32_t count = 0;

	if (!source->receives)
		return atomic_load(&send->completed) - atomic_load(&send->reaped);
	for (; (arrival = inbox_peek(inbox)); count++)
		inbox_consume(inbox, arrival);
	return count;
}

static void remove_source(struct sim_source source, bool leave_entries, bool to_heir)
{
	struct sim_cq *cq = cq_for(&source);

	sim_lock(&cq->lock);
	channel_lock();
	for (uint32_t i = 0; i < cq->source_count; i++) {
		if (cq->sources[i].qp != source.qp || cq->sources[i].receives != source.receives)
			continue;
		if (leave_entries)
			cq->orphans += discard_entries(&source);
		cq->orphans_heir = to_heir ? source.qp->number : SIM_ANY;
		cq->sources[i] = cq->sources[--cq->source_count];
		cq->turn = 0;
	}
	channel_unlock();
	sim_unlock(&cq->lock);
}

void cq_detach(struct sim_qp *qp, bool leave_entries, bool to_heir)
{
	remove_source((struct sim_source){ qp, true }, leave_entries, to_heir);
	remove_source((struct sim_source){ qp, false }, leave_entries, to_heir);
}

void cq_forget_entries(struct sim_qp *qp)
{
	struct sim_cq *send_cq = cq_of(qp->verbs.qp_base.send_cq);
	struct sim_cq *receive_cq = cq_of(qp->verbs.qp_base.recv_cq);

	sim_lock(&send_cq->lock);
	sim_lock(&qp->send.lock);
	atomic_store(&qp->send.completed, (uint32_t)qp->send.posted);
	atomic_store(&qp->send.reaped, (uint32_t)qp->send.posted);
	sim_show(&qp_shown(qp)->sends_completed, (uint32_t)qp->send.posted);
	sim_show(&qp_shown(qp)->sends_polled, (uint32_t)qp->send.posted);
	sim_unlock(&qp->send.lock);
	sim_unlock(&send_cq->lock);

	sim_lock(&receive_cq->lock);
	sim_lock(&qp->receive.lock);
	inbox_reset(&qp->receive.inbox);
	qp->receive.consumed = qp->receive.posted;
	atomic_store(&qp->receive.reaped, qp->receive.posted);
	sim_show(&qp_shown(qp)->receives_polled, qp->receive.posted);
	if (sim_checking_any())
		loans_forget(qp);
	sim_unlock(&qp->receive.lock);
	sim_unlock(&receive_cq->lock);
}
