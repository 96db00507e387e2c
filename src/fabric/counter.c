// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/counter.h"

#include "fabric/ops.h"

struct wait {
	struct counter *counter;
	uint64_t threshold, errors;
};

static struct counter *counter_of(const struct fid_cntr *fid)
{
	return container_of(fid, struct counter, fid);
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	waiter_progress(&counter_of(fid)->waiter);
	return atomic_load(&counter_of(fid)->successes);
}

static uint64_t counter_readerr(struct fid_cntr *fid)
{
	waiter_progress(&counter_of(fid)->waiter);
	return atomic_load(&counter_of(fid)->errors);
}

#define CHANGER(name, operation, field)                       \
	static int name(struct fid_cntr *fid, uint64_t value) \
	{                                                     \
		operation(&counter_of(fid)->field, value);    \
		waiter_signal(&counter_of(fid)->waiter);      \
		return 0;                                     \
	}

CHANGER(counter_add, atomic_fetch_add, successes)
CHANGER(counter_adderr, atomic_fetch_add, errors)
CHANGER(counter_set, atomic_store, successes)
CHANGER(counter_seterr, atomic_store, errors)

static bool counter_wait_is_over(void *argument)
{
	const struct wait *wait = argument;

	return atomic_load(&wait->counter->successes) >= wait->threshold ||
	       atomic_load(&wait->counter->errors) != wait->errors;
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct counter *counter = counter_of(fid);
	struct wait wait = { .counter = counter,
			     .threshold = threshold,
			     .errors = atomic_load(&counter->errors) };

	if (!waiter_wait(&counter->waiter, timeout_ms, counter_wait_is_over, &wait))
		return -FI_ETIMEDOUT;
	return atomic_load(&counter->successes) >= threshold ? 0 : -FI_EAVAIL;
}

int counter_try_wait(struct fid *fid)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);
	const uint64_t before = counter->seen;

	if (!waiter_can_sleep(&counter->waiter))
		return log_error(FI_EINVAL, "this counter has no descriptor to wait on");
	waiter_arm(&counter->waiter);
	counter->seen = atomic_load(&counter->successes) + atomic_load(&counter->errors);
	return counter->seen != before ? -FI_EAGAIN : 0;
}

static int counter_control(struct fid *fid, int command, void *argument)
{
	return waiter_control(&container_of(fid, struct counter, fid.fid)->waiter, command,
			      argument);
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);

	if (atomic_load(&counter->waiter.bindings))
		return log_error(FI_EBUSY, "the counter is still bound to an endpoint");
	waiter_close(&counter->waiter);
	reference_put(&counter->domain->users);
	free(counter);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = counter_close, .control = counter_control);
static DEFINE_OPS(fi_ops_cntr, counter_ops, .read = counter_read, .readerr = counter_readerr,
		  .add = counter_add, .set = counter_set, .wait = counter_wait,
		  .adderr = counter_adderr, .seterr = counter_seterr);

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context)
{
	struct counter *counter;
	int status;

	if (attr && (attr->events != FI_CNTR_EVENTS_COMP || attr->flags))
		return log_error(FI_EINVAL, "a counter must have FI_CNTR_EVENTS_COMP and no flags");
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -FI_ENOMEM;
	counter->domain = domain_of(&domain->fid);
	status = waiter_open(&counter->waiter, counter->domain,
			     attr ? attr->wait_obj : FI_WAIT_NONE);
	if (status) {
		free(counter);
		return status;
	}
	counter->fid = (struct fid_cntr){ .fid = FID_INIT(FI_CLASS_CNTR, context, &fid_ops),
					  .ops = &counter_ops };
	atomic_fetch_add(&counter->domain->users, 1);
	*fid = &counter->fid;
	return 0;
}
