// SPDX-License-Identifier: BSD-2-Clause
/* The operations of fi_cq(3). */
#include "fabric/cq.h"

#include "base/params.h"
#include "fabric/endpoint.h"
#include "fabric/ops.h"
#include "nic/shared_cq.h"

#include <stdio.h>

#define MAX_INITIAL_SIZE (64 * KIB) /* entries; a larger ring grows on demand */
#define MAX_READS_WITHOUT_PROGRESS 16

struct wait {
	struct cq *cq;
	size_t threshold;
	unsigned int signals; /* the CQ's count when the wait began */
};

static struct cq *cq_of(const struct fid_cq *fid)
{
	return container_of(fid, struct cq, fid);
}

static struct completion *cq_at(const struct cq *cq, size_t position)
{
	return &cq->ring[position & cq->mask];
}

COLD bool cq_grow(struct cq *cq)
{
	const size_t size = cq->mask + 1;
	struct completion *ring = malloc(2 * size * sizeof(*ring));

	ASSERT(lock_is_held(&cq->lock) && cq->tail - cq->head == size);
	if (!ring) {
		cq->overrun = true;
		return false;
	}
	for (size_t position = cq->head; position != cq->tail; position++)
		ring[position & (2 * size - 1)] = *cq_at(cq, position);
	free(cq->ring);
	cq->ring = ring;
	cq->mask = 2 * size - 1;
	return true;
}

static char *cq_format_failure(const struct failure *failure)
{
	char peer[ADDRESS_TEXT], *text;

	if (!failure->peer)
		return strdup(status_text(failure->status));
	if (asprintf(&text, "%s (peer %s)", status_text(failure->status),
		     address_format(failure->peer, peer)) < 0)
		return NULL;
	return text;
}

void cq_write_error(struct cq *cq, const struct fi_cq_tagged_entry *entry,
		    const struct failure *failure)
{
	const bool routine =
		failure->status == STATUS_NO_MESSAGE || failure->status == STATUS_CANCELLED;
	char *explanation = routine ? NULL : cq_format_failure(failure);

	ASSERT(failure->status != STATUS_OK);
	if (explanation)
		log_sparsely("an operation failed: %s", explanation);
	/* No later entry may overtake the error on its way into the reader's buffer. */
	if (cq->reader.left) {
		cq->reader.withheld = cq->reader.left;
		cq->reader.left = 0;
	}
	cq_lock_to_add(cq);
	if (cq->tail - cq->head <= cq->mask || cq_grow(cq))
		*cq_at(cq, cq->tail++) = (struct completion){
			.entry = *entry,
			.source = failure->source,
			.status = failure->status,
			.excess = failure->excess,
			.explanation = explanation,
		};
	else
		free(explanation);
	lock_drop(&cq->lock);
	waiter_signal(&cq->waiter);
}

static bool cq_error_is_next(const struct cq *cq)
{
	return cq->head == cq->tail ? cq->overrun : cq_at(cq, cq->head)->status != STATUS_OK;
}

ssize_t cq_take(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	ssize_t taken = 0;

	lock_take(&cq->lock);
	for (char *next = buffer; (size_t)taken < room && cq->head != cq->tail;
	     next += cq->entry_size) {
		const struct completion *completion = cq_at(cq, cq->head);

		if (unlikely(completion->status))
			break;
		cq_copy_out(cq, next, &completion->entry);
		if (sources)
			sources[taken] = completion->source;
		cq->head++;
		taken++;
	}
	if (!taken)
		taken = cq_error_is_next(cq) ? -FI_EAVAIL : cq->head == cq->tail ? -FI_EAGAIN : 0;
	lock_drop(&cq->lock);
	return taken;
}

ssize_t cq_end_reading_slow(struct cq *cq, size_t taken)
{
	taken -= cq->reader.withheld;
	cq->reader.withheld = 0;
	return taken ? (ssize_t)taken : cq_take(cq, NULL, 0, NULL);
}

static __attribute__((noinline)) ssize_t cq_read_ring(struct cq *cq, void *buffer, size_t room,
						      fi_addr_t *sources)
{
	bool served;

	/*
	 * If the ring can fill the caller's buffer, progress is mostly left to a later read. It
	 * cannot always be, since operations that complete at once may keep the ring from ever
	 * emptying.
	 */
	lock_take(&cq->lock);
	served = room && cq->tail - cq->head >= room && !cq_error_is_next(cq) &&
		 cq->reads_without_progress < MAX_READS_WITHOUT_PROGRESS;
	cq->reads_without_progress = served ? cq->reads_without_progress + 1 : 0;
	lock_drop(&cq->lock);
	if (!served)
		waiter_progress(&cq->waiter);
	return cq_take(cq, buffer, room, sources);
}

/* Reads a CQ that needs no lock and whose ring is empty. */
static __attribute__((noinline)) ssize_t cq_read_unlocked(struct cq *cq, void *buffer, size_t room,
							  fi_addr_t *sources)
{
	if (cq->waiter.member_count == 1) {
		cq->waiter.only = cq->waiter.members->endpoint;
		return cq->waiter.only->kind->read(cq, buffer, room, sources);
	}
	cq_begin_reading(cq, buffer, room, sources);
	waiter_progress(&cq->waiter);
	return cq_end_reading(cq, room);
}

static ALWAYS_INLINE ssize_t cq_readfrom(struct fid_cq *fid, void *buffer, size_t room,
					 fi_addr_t *sources)
{
	struct cq *cq = cq_of(fid);

	if (likely(cq->waiter.only))
		return cq->waiter.only->kind->read(cq, buffer, room, sources);
	if (cq->lock.needed || cq->head != cq->tail || cq->overrun)
		return cq_read_ring(cq, buffer, room, sources);
	return waiter_progress_fast(&cq->waiter) ? -FI_EAGAIN :
						   cq_read_unlocked(cq, buffer, room, sources);
}

static ssize_t cq_read(struct fid_cq *fid, void *buffer, size_t room)
{
	return cq_readfrom(fid, buffer, room, NULL);
}

static void cq_copy_out_error(struct cq *cq, const struct completion *error,
			      struct fi_cq_err_entry *given)
{
	const uint32_t api = domain_api(cq->domain);

	memcpy(given, &error->entry, sizeof(error->entry));
	given->olen = error->excess;
	given->err = status_error(error->status);
	given->prov_errno = error->status;
	if (FI_VERSION_GE(api, FI_VERSION(1, 20)))
		*error_entry_source(given) = error->source;
	error_text_give(&cq->error_text, error->explanation, &given->err_data,
			FI_VERSION_GE(api, FI_VERSION(1, 5)) ? &given->err_data_size : NULL);
	free(error->explanation);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *given, uint64_t flags)
{
	static const struct completion overrun = { .source = FI_ADDR_NOTAVAIL,
						   .status = STATUS_OVERRUN };
	struct cq *cq = cq_of(fid);
	bool found;

	lock_take(&cq->lock);
	found = cq_error_is_next(cq);
	if (found && cq->head == cq->tail) {
		cq->overrun = false;
		cq_copy_out_error(cq, &overrun, given);
	} else if (found) {
		cq_copy_out_error(cq, cq_at(cq, cq->head++), given);
	}
	lock_drop(&cq->lock);
	return found ? 1 : -FI_EAGAIN;
}

/* A signal ends every wait that has begun, or else the next one. */
static bool cq_wait_is_signalled(const struct wait *wait)
{
	return atomic_load(&wait->cq->signalled) ||
	       atomic_load(&wait->cq->signals) != wait->signals;
}

static bool cq_wait_is_over(void *argument)
{
	const struct wait *wait = argument;
	struct cq *cq = wait->cq;
	bool enough;

	lock_take(&cq->lock);
	enough = cq->tail - cq->head >= wait->threshold || cq->overrun;
	for (size_t position = cq->head; !enough && position != cq->tail; position++)
		enough = cq_at(cq, position)->status;
	lock_drop(&cq->lock);
	return enough || cq_wait_is_signalled(wait);
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buffer, size_t room, fi_addr_t *sources,
			    const void *condition, int timeout_ms)
{
	struct cq *cq = cq_of(fid);
	size_t threshold = cq->has_threshold && condition ? *(const size_t *)condition : 1;
	struct wait wait = { .cq = cq,
			     .threshold = larger(smaller(threshold, room), 1),
			     .signals = atomic_load(&cq->signals) };
	const uint64_t deadline = wait_deadline(timeout_ms);
	enum wait_result outcome;
	ssize_t result;

	if (cq->waiter.kind == FI_WAIT_NONE)
		return log_error(FI_ENOSYS,
				 "this completion queue was opened without a wait object");
	/* Another thread may take the entry that ended the wait, which then resumes. */
	do {
		outcome = waiter_wait(&cq->waiter, deadline, cq_wait_is_over, &wait);
		result = cq_take(cq, buffer, room, sources);
	} while (result == -FI_EAGAIN && !atomic_exchange(&cq->signalled, false) &&
		 outcome == WAIT_IS_OVER && !cq_wait_is_signalled(&wait));
	return result;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buffer, size_t room, const void *condition,
			int timeout_ms)
{
	return cq_sreadfrom(fid, buffer, room, NULL, condition, timeout_ms);
}

static int cq_signal(struct fid_cq *fid)
{
	atomic_store(&cq_of(fid)->signalled, true);
	atomic_fetch_add(&cq_of(fid)->signals, 1);
	waiter_signal(&cq_of(fid)->waiter);
	return 0;
}

int cq_try_wait(struct fid *fid)
{
	struct cq *cq = container_of(fid, struct cq, fid.fid);
	struct wait wait = { .cq = cq, .threshold = 1, .signals = atomic_load(&cq->signals) };

	if (!waiter_can_sleep(&cq->waiter))
		return log_error(FI_EINVAL, "this completion queue has no descriptor to wait on");
	waiter_arm(&cq->waiter);
	return atomic_exchange(&cq->signalled, false) || cq_wait_is_over(&wait) ? -FI_EAGAIN : 0;
}

static const char *cq_strerror(struct fid_cq *fid, int status, const void *explanation, char *text,
			       size_t size)
{
	return error_text_copy(explanation ? explanation : status_text(status), text, size);
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	return waiter_control(&container_of(fid, struct cq, fid.fid)->waiter, command, argument);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = container_of(fid, struct cq, fid.fid);

	if (domain_is_inherited(cq->domain))
		return 0;
	if (atomic_load(&cq->waiter.bindings))
		return log_error(FI_EBUSY, "the completion queue is still bound to an endpoint");
	waiter_close(&cq->waiter);
	for (; cq->head != cq->tail; cq->head++)
		if (cq_at(cq, cq->head)->status)
			free(cq_at(cq, cq->head)->explanation);
	if (cq->shared)
		shared_cq_close(cq->shared);
	reference_put(&cq->domain->users);
	free(cq->ring);
	free(cq);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = cq_close, .control = cq_control);
static DEFINE_OPS(fi_ops_cq, cq_ops, .read = cq_read, .readfrom = cq_readfrom,
		  .readerr = cq_readerr, .sread = cq_sread, .sreadfrom = cq_sreadfrom,
		  .signal = cq_signal, .strerror = cq_strerror);
static DEFINE_OPS(fi_ops_cq, unreadable_cq_ops, .strerror = cq_strerror);

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	size_t size = 1;
	struct cq *cq;
	int status;

	if (!attr || (size_t)attr->format >= ARRAY_SIZE(sizes) || attr->flags & ~FI_AFFINITY ||
	    (attr->wait_obj != FI_WAIT_NONE && attr->wait_cond > FI_CQ_COND_THRESHOLD))
		return log_error(FI_EINVAL,
				 "the completion queue's format, flags or condition are unknown");
	while (size < smaller(attr->size ? attr->size : params.cq_size, MAX_INITIAL_SIZE))
		size *= 2;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	cq->domain = domain_of(&domain->fid);
	cq->ring = malloc(size * sizeof(*cq->ring));
	status = cq->ring ? waiter_open(&cq->waiter, cq->domain, attr->wait_obj) : -FI_ENOMEM;
	if (status) {
		free(cq->ring);
		free(cq);
		return status;
	}
	cq->fid =
		(struct fid_cq){ .fid = FID_INIT(FI_CLASS_CQ, context, &fid_ops), .ops = &cq_ops };
	cq->entry_size = sizes[attr->format];
	cq->has_threshold = attr->wait_cond == FI_CQ_COND_THRESHOLD;
	cq->lock.needed = cq->domain->needs_locks;
	cq->mask = size - 1;
	cq->size = attr->size ? attr->size : params.cq_size;
	atomic_fetch_add(&cq->domain->users, 1);
	if (attr->wait_obj == FI_WAIT_SET)
		status = wait_set_join(attr->wait_set, &cq->waiter.in_set, &cq->fid.fid,
				       cq->waiter.epoll_fd, cq_try_wait);
	if (status)
		cq_close(&cq->fid.fid);
	else
		*fid = &cq->fid;
	return status;
}

int cq_open_in_dmabuf(struct fid_domain *domain, struct fi_cq_attr *attr,
		      const struct gda_cq_init_attr *memory, struct fid_cq **fid, void *context)
{
	struct fid_cq *opened;
	struct cq *cq;
	int status = cq_open(domain, attr, &opened, context);

	if (status)
		return status;
	cq = cq_of(opened);
	status = shared_cq_open(cq->domain->pd.nic, (uint32_t)smaller(cq->size, UINT32_MAX), memory,
				&cq->shared);
	if (status) {
		cq_close(&opened->fid);
		return status;
	}
	if (!memory->buffer)
		opened->ops = &unreadable_cq_ops;
	*fid = opened;
	return 0;
}
