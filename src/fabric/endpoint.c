// SPDX-License-Identifier: BSD-2-Clause
/* The operations of fi_endpoint(3) that all kinds of endpoint share. */
#include "fabric/endpoint.h"

#include "fabric/counts.h"
#include "fabric/ops.h"

#include <unistd.h>

#define WAITERS (2 + COUNTS)

/* A closing endpoint polls without a pause for this long, and then naps between polls. */
#define LINGER_SPIN_TIME MILLISECOND
#define LINGER_NAP_US 100

/* This AV stays empty. It stands in until an endpoint that is already enabled gets its own. */
static struct destinations no_destinations;
static struct av empty_av = { .destinations = &no_destinations, .lock = PTHREAD_MUTEX_INITIALIZER };

static const uint64_t count_flags[COUNTS] = {
	[COUNT_SEND] = FI_SEND,	  [COUNT_RECEIVE] = FI_RECV,
	[COUNT_READ] = FI_READ,	  [COUNT_REMOTE_READ] = FI_REMOTE_READ,
	[COUNT_WRITE] = FI_WRITE, [COUNT_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static const enum inspect_fabric shown_fabrics[INFO_TYPES] = {
	[INFO_DIRECT] = INSPECT_EFA_DIRECT,
	[INFO_RDM] = INSPECT_EFA,
	[INFO_DGRAM] = INSPECT_DATAGRAM,
};

/* Returns the waiter of binding @index, or NULL. Several bindings may have the same waiter. */
static struct waiter *endpoint_waiter(const struct endpoint *endpoint, int index)
{
	struct cq *cq = index ? endpoint->receive.cq : endpoint->transmit.cq;

	if (index < 2)
		return cq ? &cq->waiter : NULL;
	return endpoint->counters[index - 2] ? &endpoint->counters[index - 2]->waiter : NULL;
}

/*
 * We read CQEs far faster than they arrive. So a CQ that yields as many in a row as it can hold was
 * full, or nearly.
 */
void endpoint_drain(struct endpoint *endpoint, size_t total, bool has_more,
		    int (*take_cqes)(struct endpoint *endpoint))
{
	struct qp *qp = &endpoint->qp;

	while (has_more && total < qp->entries) {
		const int count = take_cqes(endpoint);

		total += count > 0 ? (size_t)count : 0;
		has_more = count == CQE_BATCH;
	}
	if (total < qp->entries && !qp->was_lapped)
		return;
	qp->was_lapped = false;
	qp_note_unsolicited(qp);
	endpoint_fail(
		endpoint, &(struct fi_cq_tagged_entry){ .flags = FI_RMA | FI_REMOTE_WRITE },
		&(struct failure){ .status = STATUS_DEVICE_OVERRUN, .source = FI_ADDR_NOTAVAIL });
}

void endpoint_wake(struct endpoint *endpoint)
{
	const bool was_dormant = endpoint_is_dormant(endpoint) &&
				 atomic_fetch_and(&endpoint->slow_path_flags, ~SLOW_PATH_DORMANT);

	for (int i = 0; (was_dormant || endpoint->qp.can_wait) && i < WAITERS; i++) {
		struct waiter *waiter = endpoint_waiter(endpoint, i);

		if (waiter && was_dormant)
			waiter_note_wakeup(waiter);
		if (waiter)
			waiter_signal(waiter);
	}
}

static void endpoint_wake_for_qp(struct qp *qp)
{
	endpoint_wake(endpoint_of_qp(qp));
}

static void endpoint_report_poll_error(struct qp *qp)
{
	endpoint_report_error(endpoint_of_qp(qp), STATUS_POLL_FAILED, NULL);
}

static void side_set_flags(struct side *side, uint64_t flags)
{
	side->flags = flags | side->always;
	side->asks_for_completion = flags & FI_COMPLETION;
}

static void side_bind_cq(struct side *side, struct cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	side->flags |= side->always;
	atomic_fetch_add(&cq->waiter.bindings, 1);
}

static int endpoint_bind_cq(struct endpoint *endpoint, struct cq *cq, uint64_t flags)
{
	if (!(flags & (FI_TRANSMIT | FI_RECV)) ||
	    flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
		return log_error(
			FI_EBADFLAGS,
			"a completion queue must be bound with FI_TRANSMIT, FI_RECV or both");
	if (cq->domain != endpoint->domain || (flags & FI_TRANSMIT && endpoint->transmit.cq) ||
	    (flags & FI_RECV && endpoint->receive.cq))
		return log_error(
			FI_EINVAL,
			"the completion queue is of another domain, or the endpoint has one already");
	if (flags & FI_TRANSMIT)
		side_bind_cq(&endpoint->transmit, cq, flags);
	if (flags & FI_RECV)
		side_bind_cq(&endpoint->receive, cq, flags);
	return 0;
}

static int endpoint_bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
	uint64_t known = 0, taken = 0;

	for (int i = 0; i < COUNTS; i++) {
		known |= count_flags[i];
		taken |= endpoint->counters[i] ? count_flags[i] : 0;
	}
	if (flags & ~known)
		return log_error(FI_EBADFLAGS, "a counter cannot be bound with flags %#lx",
				 (unsigned long)flags);
	if (counter->domain != endpoint->domain || flags & taken)
		return log_error(
			FI_EINVAL,
			"the counter is of another domain, or the endpoint has one already");
	for (int i = 0; i < COUNTS; i++) {
		if (flags & count_flags[i]) {
			endpoint->counters[i] = counter;
			endpoint->has_counters |= !counter->hardware;
			atomic_fetch_add(&counter->waiter.bindings, 1);
		}
	}
	return 0;
}

static int endpoint_bind_av(struct endpoint *endpoint, struct av *av)
{
	if (av->domain != endpoint->domain || (endpoint->av && endpoint->av != &empty_av))
		return log_error(
			FI_EINVAL,
			"the address vector is of another domain, or the endpoint has one already");
	lock_take_always(&endpoint->lock);
	endpoint->av = av;
	lock_drop(&endpoint->lock);
	atomic_fetch_add(&av->users, 1);
	return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = endpoint_of(fid);

	if (other->fclass == FI_CLASS_EQ) {
		eq_bind(&endpoint->eq, other);
		return 0;
	}
	if (endpoint->enabled && other->fclass != FI_CLASS_AV)
		return log_error(
			FI_EOPBADSTATE,
			"a queue or a counter must be bound before the endpoint is enabled");
	switch (other->fclass) {
	case FI_CLASS_CQ:
		return endpoint_bind_cq(endpoint, container_of(other, struct cq, fid.fid), flags);
	case FI_CLASS_CNTR:
		return endpoint_bind_counter(endpoint, container_of(other, struct counter, fid.fid),
					     flags);
	case FI_CLASS_AV:
		return endpoint_bind_av(endpoint, container_of(other, struct av, fid.fid));
	default:
		return log_error(FI_EINVAL, "an object of class %zu cannot be bound to an endpoint",
				 other->fclass);
	}
}

int endpoint_open_qp(struct endpoint *endpoint, struct qp_request request)
{
	int status;

	ASSERT(!qp_is_open(&endpoint->qp) && !endpoint->enabled);
	request.datagram = endpoint->info_type == INFO_DGRAM;
	request.unsolicited_write = endpoint->options.unsolicited_write;
	request.low_latency = endpoint->low_latency;
	request.on_deferred = endpoint_wake_for_qp;
	request.on_poll_error = endpoint_report_poll_error;
	request.rnr_retry = (uint8_t)endpoint->options.rnr_retry;
	for (int i = 0; i < COUNTS; i++)
		request.counters[i] =
			endpoint->counters[i] ? endpoint->counters[i]->hardware : NULL;
	for (int i = 0; i < WAITERS; i++)
		request.can_wait |= endpoint_waiter(endpoint, i) &&
				    waiter_can_sleep(endpoint_waiter(endpoint, i));
	status = qp_open(&endpoint->qp, &endpoint->domain->pd, &request);
	endpoint->address.qp = endpoint->qp.number;
	endpoint->address.qkey = endpoint->qp.qkey;
	return status;
}

/* Where waiters have no locks, the domain's keeps threads that enable or close endpoints apart. */
static int endpoint_join_waiters(struct endpoint *endpoint)
{
	struct domain *domain = endpoint->domain;
	int status = 0;

	if (!domain->needs_locks)
		pthread_mutex_lock(&domain->lock);
	for (int i = 0; i < WAITERS && !status; i++)
		if (endpoint_waiter(endpoint, i))
			status = waiter_add(endpoint_waiter(endpoint, i), endpoint);
	if (!domain->needs_locks)
		pthread_mutex_unlock(&domain->lock);
	return status;
}

static void endpoint_leave_waiters(struct endpoint *endpoint)
{
	struct domain *domain = endpoint->domain;

	if (!domain->needs_locks)
		pthread_mutex_lock(&domain->lock);
	for (int i = 0; i < WAITERS; i++)
		if (endpoint_waiter(endpoint, i))
			waiter_remove(endpoint_waiter(endpoint, i), endpoint);
	if (!domain->needs_locks)
		pthread_mutex_unlock(&domain->lock);
}

/*
 * An endpoint hears of no AV event until it is enabled, so it makes up for any that it has missed.
 */
static int endpoint_start(struct endpoint *endpoint)
{
	const uint64_t changes = atomic_load(&endpoint->av->changes);
	int status;

	if (!endpoint->has_counters) {
		endpoint->transmit.uncounted_cq = endpoint->transmit.cq;
		endpoint->receive.uncounted_cq = endpoint->receive.cq;
	}
	status = endpoint->kind->enable(endpoint);
	if (!status)
		status = endpoint_join_waiters(endpoint);
	if (status) {
		endpoint_leave_waiters(endpoint);
		return status;
	}
	lock_take_always(&endpoint->lock);
	endpoint->enabled = true;
	if (changes != atomic_load(&endpoint->av->changes)) {
		endpoint->kind->on_av_event(endpoint, AV_INSERTED_FIRST);
		endpoint->kind->on_av_event(endpoint, AV_INSERTED_LOCAL);
	}
	lock_drop(&endpoint->lock);
	return 0;
}

static int endpoint_enable(struct endpoint *endpoint)
{
	const bool counted_only = !endpoint->transmit.cq && !endpoint->receive.cq;
	bool has_waiter = false;
	int status;

	if (endpoint->enabled)
		return 0;
	for (int i = 0; i < WAITERS; i++)
		has_waiter |= endpoint_waiter(endpoint, i) != NULL;
	if (!has_waiter ||
	    (!counted_only && endpoint->caps & INITIATING && !endpoint->transmit.cq) ||
	    (!counted_only && endpoint->caps & FI_RECV && !endpoint->receive.cq))
		return log_error(
			FI_ENOCQ,
			"an endpoint needs a completion queue for each direction that it has");
	if (!endpoint->av && endpoint->info_type == INFO_RDM)
		return log_error(FI_ENOAV, "an endpoint needs an address vector");
	/* Stock's efa-direct takes its address vector before or after it is enabled. */
	if (!endpoint->av)
		endpoint->av = &empty_av;
	if (qp_is_open(&endpoint->qp))
		return log_error(FI_EOPBADSTATE, "this endpoint has failed to start; close it");
	status = endpoint_start(endpoint);
	address_show(&endpoint->inspect.shown->address, &endpoint->address);
	endpoint->inspect.shown->is_enabled = !status;
	if (!status && !endpoint->lock.needed && !endpoint->qp.verbs)
		atomic_fetch_and(&endpoint->slow_path_flags, ~SLOW_PATH_NOT_EXCLUSIVE);
	return status;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	struct endpoint *endpoint = endpoint_of(fid);
	uint64_t *flags = argument;
	struct side *side;

	if (command == FI_ENABLE)
		return endpoint_enable(endpoint);
	if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
		return -FI_ENOSYS;
	if (!flags || !(*flags & FI_TRANSMIT) == !(*flags & FI_RECV))
		return log_error(FI_EINVAL,
				 "operation flags must name either FI_TRANSMIT or FI_RECV");
	side = *flags & FI_TRANSMIT ? &endpoint->transmit : &endpoint->receive;
	if (command == FI_SETOPSFLAG)
		side_set_flags(side, *flags & ~(FI_TRANSMIT | FI_RECV));
	else
		*flags = side->flags & ~(side->asks_for_completion ? 0 : FI_COMPLETION);
	return 0;
}

/* Unfinished operations are dropped without completions, as fi_endpoint(3) says. */
static void endpoint_stop_completing(struct endpoint *endpoint)
{
	endpoint->transmit.cq = endpoint->receive.cq = NULL;
	endpoint->transmit.uncounted_cq = endpoint->receive.uncounted_cq = NULL;
	memset(endpoint->counters, 0, sizeof(endpoint->counters));
	endpoint->is_closing = true;
	endpoint->inspect.shown->is_closing = true;
}

/* The lock is dropped between polls, as other threads may be closing MRs or changing the AV. */
static void endpoint_linger(struct endpoint *endpoint)
{
	const uint64_t start = time_now();

	lock_take_always(&endpoint->lock);
	endpoint_stop_completing(endpoint);
	for (uint64_t waited = 0;
	     endpoint->kind->linger && endpoint->kind->linger(endpoint, waited);) {
		lock_drop(&endpoint->lock);
		if (waited < LINGER_SPIN_TIME)
			sched_yield();
		else
			usleep(LINGER_NAP_US);
		waited = larger(time_now() - start, 1);
		lock_take_always(&endpoint->lock);
	}
	lock_drop(&endpoint->lock);
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = endpoint_of(fid);
	struct domain *domain = endpoint->domain;
	struct waiter *waiters[WAITERS];
	struct eq *eq = endpoint->eq;
	struct av *av = endpoint->av;

	if (domain_is_inherited(domain))
		return 0;
	endpoint_leave_waiters(endpoint);
	for (int i = 0; i < WAITERS; i++)
		waiters[i] = endpoint_waiter(endpoint, i);
	if (endpoint->enabled)
		endpoint_linger(endpoint);
	pthread_mutex_lock(&domain->lock);
	list_remove(&endpoint->in_domain);
	pthread_mutex_unlock(&domain->lock);
	endpoint_stop_completing(endpoint);
	counts_print(endpoint);
	endpoint->kind->close(endpoint);
	eq_forget_source(eq, fid);
	eq_forget_source(domain->eq, fid);
	eq_unbind(eq);
	for (int i = 0; i < WAITERS; i++)
		if (waiters[i])
			reference_put(&waiters[i]->bindings);
	if (av && av != &empty_av)
		reference_put(&av->users);
	reference_put(&domain->users);
	return 0;
}

static ssize_t endpoint_cancel(struct fid *fid, void *context)
{
	struct endpoint *endpoint = endpoint_of(fid);
	int status;

	if (!endpoint->kind->cancel)
		return log_error(
			FI_ENOSYS,
			"this endpoint cannot cancel an operation that is posted to the device");
	lock_take(&endpoint->lock);
	status = endpoint->kind->cancel(endpoint, context);
	lock_drop(&endpoint->lock);
	return status;
}

/* Programs learn a name's length before fi_enable(). Its bytes are then zero, which no AV takes. */
static int endpoint_getname(struct fid *fid, void *name, size_t *size)
{
	const struct endpoint *endpoint = endpoint_of(fid);
	const size_t room = *size;

	*size = sizeof(endpoint->address);
	if (room)
		memcpy(name, endpoint->enabled ? &endpoint->address : &(struct address){ .qp = 0 },
		       smaller(room, *size));
	if (room < *size)
		return -FI_ETOOSMALL;
	if (!endpoint->enabled)
		log_warning("an endpoint has no name until it is enabled");
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = endpoint_close, .bind = endpoint_bind,
		  .control = endpoint_control);
static DEFINE_OPS(fi_ops_ep, endpoint_ops, .cancel = endpoint_cancel, .getopt = options_get,
		  .setopt = options_set);
static DEFINE_OPS(fi_ops_cm, cm_ops, .getname = endpoint_getname);

void endpoint_init(struct endpoint *endpoint, const struct endpoint_kind *kind,
		   struct domain *domain, const struct fi_info *info, enum info_type info_type)
{
	endpoint->fid = (struct fid_ep){ .fid = FID_INIT(FI_CLASS_EP, NULL, &fid_ops),
					 .ops = &endpoint_ops,
					 .cm = &cm_ops,
					 .rma = &no_rma_ops,
					 .tagged = &no_tagged_ops,
					 .atomic = &no_atomic_ops,
					 .collective = &no_collective_ops };
	endpoint->lock.needed = domain->needs_locks;
	endpoint->slow_path_flags = SLOW_PATH_NOT_EXCLUSIVE;
	endpoint->kind = kind;
	endpoint->domain = domain;
	endpoint->info_type = info_type;
	endpoint->caps = caps_with_modifiers(info->caps);
	endpoint->mode = info->mode | info->rx_attr->mode;
	endpoint->order = info->tx_attr->msg_order;
	endpoint->low_latency = info->tx_attr->tclass ? info->tx_attr->tclass == FI_TC_LOW_LATENCY :
							domain->low_latency;
	endpoint->wide_inject =
		info_needs_wide_wqes(endpoint_nic(endpoint), info_type, info->tx_attr->inject_size);
	side_set_flags(&endpoint->transmit, info->tx_attr->op_flags);
	endpoint->transmit.size =
		info->tx_attr->size ? info->tx_attr->size : endpoint_nic(endpoint)->send_queue;
	side_set_flags(&endpoint->receive, info->rx_attr->op_flags);
	endpoint->receive.size = info->rx_attr->size ? info->rx_attr->size :
						       info_receive_depth(endpoint_nic(endpoint));
	memcpy(endpoint->address.gid, endpoint_nic(endpoint)->gid, sizeof(endpoint->address.gid));
	options_init(endpoint);
	inspect_open(&endpoint->inspect, shown_fabrics[info_type], endpoint_nic(endpoint)->name);
	endpoint->inspect.shown->has_directed_receives = !!(endpoint->caps & FI_DIRECTED_RECV);
	pthread_mutex_lock(&domain->lock);
	list_append(&domain->endpoints, &endpoint->in_domain);
	pthread_mutex_unlock(&domain->lock);
	atomic_fetch_add(&domain->users, 1);
}

void endpoints_notify(const struct av *av, enum av_event event)
{
	pthread_mutex_lock(&av->domain->lock);
	list_for_each(endpoint, &av->domain->endpoints, struct endpoint, in_domain) {
		lock_take_always(&endpoint->lock);
		if (endpoint->enabled && endpoint->av == av)
			endpoint->kind->on_av_event(endpoint, event);
		lock_drop(&endpoint->lock);
	}
	pthread_mutex_unlock(&av->domain->lock);
}

void endpoints_notify_p2p_lost(struct domain *domain)
{
	pthread_mutex_lock(&domain->lock);
	list_for_each(endpoint, &domain->endpoints, struct endpoint, in_domain) {
		lock_take_always(&endpoint->lock);
		if (endpoint->enabled && endpoint->kind->on_p2p_lost)
			endpoint->kind->on_p2p_lost(endpoint);
		lock_drop(&endpoint->lock);
	}
	pthread_mutex_unlock(&domain->lock);
}

bool endpoints_release_ah(struct domain *domain, const struct endpoint *caller)
{
	bool is_released = false;

	if (caller ? pthread_mutex_trylock(&domain->lock) : pthread_mutex_lock(&domain->lock))
		return false;
	list_for_each(endpoint, &domain->endpoints, struct endpoint, in_domain) {
		if (is_released || endpoint == caller || !endpoint->kind->release_ah)
			continue;
		if (!caller)
			lock_take_always(&endpoint->lock);
		else if (!lock_try_take(&endpoint->lock))
			continue;
		is_released = endpoint->enabled && endpoint->kind->release_ah(endpoint);
		lock_drop(&endpoint->lock);
	}
	pthread_mutex_unlock(&domain->lock);
	return is_released;
}

void endpoints_quiesce(struct domain *domain)
{
	if (!domain->needs_locks)
		return;
	pthread_mutex_lock(&domain->lock);
	list_for_each(endpoint, &domain->endpoints, struct endpoint, in_domain) {
		lock_take(&endpoint->lock);
		lock_drop(&endpoint->lock);
	}
	pthread_mutex_unlock(&domain->lock);
}

bool endpoints_forbid_p2p(struct domain *domain)
{
	bool all;

	pthread_mutex_lock(&domain->lock);
	all = !list_is_empty(&domain->endpoints);
	list_for_each(endpoint, &domain->endpoints, struct endpoint, in_domain)
		all &= endpoint->options.p2p == FI_HMEM_P2P_DISABLED;
	pthread_mutex_unlock(&domain->lock);
	return all;
}
