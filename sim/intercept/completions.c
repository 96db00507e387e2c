// SPDX-License-Identifier: BSD-2-Clause
/* Wrappers of libfabric's completion queues and counters. Reading either is a poll. */
#include "intercept/wrapped.h"

#include <stdlib.h>

struct wrapped_cq {
	struct wrapped_fid fid;
	WRAPPED_TABLE(struct fi_ops_cq) ops;
	struct fid_cq *cq;
	struct wrapped_cq *next;
};

struct wrapped_counter {
	struct wrapped_fid fid;
	WRAPPED_TABLE(struct fi_ops_cntr) ops;
	_Atomic uint64_t last_read;
};

/* This lock guards the list of CQs of every domain. */
static pthread_mutex_t cq_lists_lock = PTHREAD_MUTEX_INITIALIZER;

static void cq_lists_take_lock(void)
{
	pthread_mutex_lock(&cq_lists_lock);
}

static void cq_lists_drop_lock(void)
{
	pthread_mutex_unlock(&cq_lists_lock);
}

__attribute__((constructor)) static void cq_lists_on_load(void)
{
	pthread_atfork(cq_lists_take_lock, cq_lists_drop_lock, cq_lists_drop_lock);
}

#define POLLED(wrapper, call, expression)                                                 \
	({                                                                                \
		sim_before_poll((wrapper)->fid.domain, call);                             \
		const struct fabric_call outer = call_begin((wrapper)->fid.domain, call); \
		const __auto_type result = (expression);                                  \
		call_end(outer, call);                                                    \
		result;                                                                   \
	})

#define WAITED(wrapper, call, expression)                                                         \
	({                                                                                        \
		sim_before_poll((wrapper)->fid.domain, call);                                     \
		const struct fabric_call outer = call_begin_waiting((wrapper)->fid.domain, call); \
		const __auto_type result = (expression);                                          \
		call_end(outer, call);                                                            \
		result;                                                                           \
	})

static struct wrapped_cq *cq_wrapper(const struct fid_cq *cq)
{
	return WRAPPER_OF(&cq->fid, struct wrapped_cq);
}

static inline ssize_t after_read(ssize_t count)
{
	sim_after_poll(count > 0);
	return count;
}

static ssize_t read_cq(struct fid_cq *cq, void *entries, size_t count)
{
	const struct wrapped_cq *wrapper = cq_wrapper(cq);

	return after_read(
		POLLED(wrapper, "fi_cq_read", wrapper->ops.real->read(cq, entries, count)));
}

static ssize_t read_cq_from(struct fid_cq *cq, void *entries, size_t count, fi_addr_t *sources)
{
	const struct wrapped_cq *wrapper = cq_wrapper(cq);

	return after_read(POLLED(wrapper, "fi_cq_readfrom",
				 wrapper->ops.real->readfrom(cq, entries, count, sources)));
}

static ssize_t read_cq_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	const struct wrapped_cq *wrapper = cq_wrapper(cq);

	return POLLED(wrapper, "fi_cq_readerr", wrapper->ops.real->readerr(cq, entry, flags));
}

static ssize_t await_cq(struct fid_cq *cq, void *entries, size_t count, const void *condition,
			int timeout)
{
	const struct wrapped_cq *wrapper = cq_wrapper(cq);

	return after_read(WAITED(wrapper, "fi_cq_sread",
				 wrapper->ops.real->sread(cq, entries, count, condition, timeout)));
}

static ssize_t await_cq_from(struct fid_cq *cq, void *entries, size_t count, fi_addr_t *sources,
			     const void *condition, int timeout)
{
	const struct wrapped_cq *wrapper = cq_wrapper(cq);

	return after_read(WAITED(
		wrapper, "fi_cq_sreadfrom",
		wrapper->ops.real->sreadfrom(cq, entries, count, sources, condition, timeout)));
}

void rewrap_cqs(struct wrapped_domain *domain)
{
	pthread_mutex_lock(&cq_lists_lock);
	for (struct wrapped_cq *wrapper = domain->cqs; wrapper; wrapper = wrapper->next) {
		if (!WRAP_TABLE(wrapper->cq->ops, wrapper->ops))
			continue;
		WRAP(wrapper->ops, read, read_cq);
		WRAP(wrapper->ops, readfrom, read_cq_from);
		WRAP(wrapper->ops, readerr, read_cq_error);
		WRAP(wrapper->ops, sread, await_cq);
		WRAP(wrapper->ops, sreadfrom, await_cq_from);
	}
	pthread_mutex_unlock(&cq_lists_lock);
}

static void enlist_cq(struct wrapped_cq *wrapper)
{
	struct wrapped_domain *domain = wrapper->fid.domain;

	pthread_mutex_lock(&cq_lists_lock);
	wrapper->next = domain->cqs;
	domain->cqs = wrapper;
	pthread_mutex_unlock(&cq_lists_lock);
	rewrap_cqs(domain);
}

static int close_cq(struct fid *fid)
{
	struct wrapped_cq *wrapper = WRAPPER_OF(fid, struct wrapped_cq);
	struct wrapped_domain *domain = wrapper->fid.domain;
	struct wrapped_cq **link = &domain->cqs;
	int status;

	pthread_mutex_lock(&cq_lists_lock);
	while (*link != wrapper)
		link = &(*link)->next;
	*link = wrapper->next;
	pthread_mutex_unlock(&cq_lists_lock);
	status = close_wrapped(fid);
	if (status)
		enlist_cq(wrapper);
	return status;
}

int wrap_fabric_cq(struct wrapped_domain *domain, struct fid_cq *cq)
{
	struct wrapped_cq *wrapper = calloc(1, sizeof(*wrapper));

	if (!wrapper) {
		fi_close(&cq->fid);
		return -FI_ENOMEM;
	}
	wrapper->cq = cq;
	wrap_fid(&wrapper->fid, &cq->fid, domain, close_cq);
	enlist_cq(wrapper);
	return 0;
}

int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	const struct fabric_call outer = call_begin_waiting(parent, NULL);
	const int status = parent->ops.real->cq_open(domain, attr, cq, context);

	call_end(outer, "fi_cq_open");
	return status ? status : wrap_fabric_cq(parent, *cq);
}

static struct wrapped_counter *counter_wrapper(const struct fid_cntr *counter)
{
	return WRAPPER_OF(&counter->fid, struct wrapped_counter);
}

static uint64_t read_counter(struct fid_cntr *counter)
{
	struct wrapped_counter *wrapper = counter_wrapper(counter);
	const uint64_t value = POLLED(wrapper, "fi_cntr_read", wrapper->ops.real->read(counter));

	sim_after_poll(value != atomic_load_explicit(&wrapper->last_read, memory_order_relaxed));
	atomic_store_explicit(&wrapper->last_read, value, memory_order_relaxed);
	return value;
}

static uint64_t read_counter_errors(struct fid_cntr *counter)
{
	const struct wrapped_counter *wrapper = counter_wrapper(counter);
	const uint64_t value =
		POLLED(wrapper, "fi_cntr_readerr", wrapper->ops.real->readerr(counter));

	sim_after_poll(false);
	return value;
}

static int await_counter(struct fid_cntr *counter, uint64_t threshold, int timeout)
{
	const struct wrapped_counter *wrapper = counter_wrapper(counter);
	const int status = WAITED(wrapper, "fi_cntr_wait",
				  wrapper->ops.real->wait(counter, threshold, timeout));

	sim_after_poll(!status);
	return status;
}

int wrap_fabric_counter(struct wrapped_domain *domain, struct fid_cntr *counter)
{
	struct wrapped_counter *wrapper = calloc(1, sizeof(*wrapper));

	if (!wrapper) {
		fi_close(&counter->fid);
		return -FI_ENOMEM;
	}
	wrap_fid(&wrapper->fid, &counter->fid, domain, close_wrapped);
	if (WRAP_TABLE(counter->ops, wrapper->ops)) {
		WRAP(wrapper->ops, read, read_counter);
		WRAP(wrapper->ops, readerr, read_counter_errors);
		WRAP(wrapper->ops, wait, await_counter);
	}
	return 0;
}

int open_counter(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **counter,
		 void *context)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	const struct fabric_call outer = call_begin_waiting(parent, NULL);
	const int status = parent->ops.real->cntr_open(domain, attr, counter, context);

	call_end(outer, "fi_cntr_open");
	return status ? status : wrap_fabric_counter(parent, *counter);
}
