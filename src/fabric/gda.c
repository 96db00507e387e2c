// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/gda.h"

#include "fabric/ops.h"
#include "nic/shared_cq.h"

/* The endpoints of a CQ whose QPs have device CQs already. */
struct users {
	size_t count;
	struct endpoint *only; /* set if there is one, and it has no other CQ */
};

/* An endpoint with a CQ for only one side uses it for the other too. */
static struct cq *cq_for(const struct side *side, const struct side *other)
{
	return side->cq ? side->cq : other->cq;
}

/* The functions from here to gda_choose_cqs() run under the domain's lock. */
static struct users cq_find_users(const struct cq *cq)
{
	struct users users = { 0 };

	list_for_each(endpoint, &cq->domain->endpoints, struct endpoint, in_domain) {
		const struct cq *sends, *receives;

		if (!endpoint->has_chosen_cqs)
			continue;
		lock_take(&endpoint->lock);
		sends = cq_for(&endpoint->transmit, &endpoint->receive);
		receives = cq_for(&endpoint->receive, &endpoint->transmit);
		lock_drop(&endpoint->lock);
		if (sends == cq || receives == cq)
			users.only = !users.count++ && sends == receives && endpoint->enabled ?
					     endpoint :
					     NULL;
	}
	return users;
}

/* Gives @cq a shared CQ, unless it has one. A new one has @entries. */
static int cq_share(struct cq *cq, size_t entries)
{
	const struct nic *nic = cq->domain->pd.nic;
	struct users users;
	int status;

	if (cq->shared)
		return 0;
	users = cq_find_users(cq);
	if (!users.count)
		return shared_cq_open(nic, (uint32_t)smaller(entries, nic->cq_entries), NULL,
				      &cq->shared);
	if (!users.only)
		return log_error(FI_EBUSY,
				 "the completion queue has no single ring, as its endpoints were "
				 "enabled with rings of their own; call query_cq before fi_enable");
	lock_take(&users.only->lock);
	status = shared_cq_take_from(&users.only->qp, &cq->shared);
	if (!status) {
		users.only->kind->distrust_cqes(users.only);
		endpoint_wake(users.only);
	}
	lock_drop(&users.only->lock);
	return status;
}

/*
 * Whether an endpoint should use shared CQs though no ring has been asked for, as that could not be
 * granted later: it has two CQs, or a CQ that another endpoint has too.
 */
static bool should_share_early(const struct cq *sends, const struct cq *receives)
{
	const struct users users = cq_find_users(sends);

	if (sends != receives)
		return !users.count && !cq_find_users(receives).count;
	return users.only && users.only->qp.entries >= sends->size;
}

static int choose_cqs(struct endpoint *endpoint, struct qp_request *request)
{
	struct cq *sends = cq_for(&endpoint->transmit, &endpoint->receive);
	struct cq *receives = cq_for(&endpoint->receive, &endpoint->transmit);
	int status;

	if (!sends || !atomic_load(&endpoint->domain->has_gda_ops))
		return 0;
	if (!sends->shared && !receives->shared &&
	    (!should_share_early(sends, receives) || rings_check_support(endpoint_nic(endpoint))))
		return 0;
	/* Any number of endpoints may join later, so a new ring is as large as the NIC allows. */
	status = cq_share(sends, SIZE_MAX);
	if (!status)
		status = cq_share(receives, SIZE_MAX);
	if (status)
		return sends->shared || receives->shared ? status : 0;
	request->send_cq = sends->shared;
	request->receive_cq = receives->shared;
	return 0;
}

int gda_choose_cqs(struct endpoint *endpoint, struct qp_request *request)
{
	int status;

	pthread_mutex_lock(&endpoint->domain->lock);
	status = choose_cqs(endpoint, request);
	endpoint->has_chosen_cqs = !status;
	pthread_mutex_unlock(&endpoint->domain->lock);
	return status;
}

/* An application may pass the table an object of another domain than the one that it came from. */
static int domain_check_rings(struct domain *domain)
{
	const int status = domain_enable_gda(domain);

	return status ? status : rings_check_support(domain->pd.nic);
}

static int gda_query_addr(struct fid_ep *fid, fi_addr_t address, uint16_t *ah, uint16_t *qp,
			  uint32_t *qkey)
{
	const struct endpoint *endpoint = endpoint_of(&fid->fid);
	const struct destination *to =
		endpoint->av ? av_destination_at(endpoint->av, address) : NULL;

	if (!to)
		return log_error(FI_EINVAL, "address %lu is not in the endpoint's address vector",
				 (unsigned long)address);
	*ah = to->ah;
	*qp = to->qp;
	*qkey = to->qkey;
	return 0;
}

static int gda_query_qp_wqs(struct fid_ep *fid, struct gda_wq_attr *sq, struct gda_wq_attr *rq)
{
	struct endpoint *endpoint = endpoint_of(&fid->fid);
	int status = domain_check_rings(endpoint->domain);

	*sq = *rq = (struct gda_wq_attr){ 0 };
	if (status)
		return status;
	if (!endpoint->enabled)
		return log_error(FI_EOPBADSTATE, "an endpoint has no queues until it is enabled");
	lock_take(&endpoint->lock);
	status = qp_give_out(&endpoint->qp, sq, rq);
	if (!status)
		endpoint->kind->distrust_cqes(endpoint);
	lock_drop(&endpoint->lock);
	/* Reading a hardware counter must not take CQEs that are now the application's to read. */
	for (int i = 0; !status && i < COUNTS; i++)
		if (endpoint->counters[i] && endpoint->counters[i]->hardware)
			waiter_remove(&endpoint->counters[i]->waiter, endpoint);
	return status;
}

static int gda_query_cq(struct fid_cq *fid, struct gda_cq_attr *attr)
{
	struct cq *cq = container_of(fid, struct cq, fid);
	int status = domain_check_rings(cq->domain);

	*attr = (struct gda_cq_attr){ 0 };
	if (status)
		return status;
	pthread_mutex_lock(&cq->domain->lock);
	status = cq_share(cq, cq->size);
	pthread_mutex_unlock(&cq->domain->lock);
	return status ? status : shared_cq_give_out(cq->shared, attr);
}

static int gda_cq_open_ext(struct fid_domain *domain, struct fi_cq_attr *attr,
			   struct gda_cq_init_attr *memory, struct fid_cq **fid, void *context)
{
	int status = domain_check_rings(domain_of(&domain->fid));

	if (status)
		return status;
	if (attr && attr->wait_obj != FI_WAIT_NONE)
		return log_error(FI_ENOSYS,
				 "a completion queue in a dma-buf cannot have a wait object");
	if (!memory || !(memory->flags & GDA_CQ_IN_DMABUF) || !memory->length)
		return log_error(
			FI_EINVAL,
			"cq_open_ext needs FI_EFA_CQ_INIT_FLAGS_EXT_MEM_DMABUF and a length");
	return cq_open_in_dmabuf(domain, attr, memory, fid, context);
}

static uint64_t gda_get_mr_lkey(struct fid_mr *fid)
{
	const struct registration *registration = &container_of(fid, struct mr, fid)->region.nic;

	return registration->mr ? registration->lkey : FI_KEY_NOTAVAIL;
}

extern DEFINE_PADDED(gda_ops, gda_ops, .query_addr = gda_query_addr,
		     .query_qp_wqs = gda_query_qp_wqs, .query_cq = gda_query_cq,
		     .cq_open_ext = gda_cq_open_ext, .get_mr_lkey = gda_get_mr_lkey,
		     .cntr_open_ext = counter_open_hardware);
