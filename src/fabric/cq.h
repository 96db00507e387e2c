/* SPDX-License-Identifier: BSD-2-Clause */
/* A completion queue is a ring in ordinary memory, which grows rather than lose an entry. */
#ifndef FABRIC_CQ_H
#define FABRIC_CQ_H

#include "fabric/address.h"
#include "fabric/waiter.h"
#include "nic/status.h"

struct completion {
	struct fi_cq_tagged_entry entry; /* each smaller format is a prefix of this */
	fi_addr_t source;
	int status; /* not STATUS_OK for an error, and only then is the rest set */
	size_t excess;
	char *explanation; /* or NULL without memory */
};

struct cq {
	struct fid_cq fid;
	struct domain *domain;
	struct waiter waiter;
	size_t entry_size;
	bool has_threshold;
	atomic_bool signalled;

	struct lock lock; /* taken after an endpoint's */
	struct completion *ring;
	size_t mask, head, tail;
	bool overrun;
	char *last_explanation; /* lent to the application until its next error */
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);
int cq_try_wait(struct fid *fid);

/* Under the lock. If it cannot, the application gets an error that says so. */
bool cq_grow(struct cq *cq);

static ALWAYS_INLINE void cq_write(struct cq *cq, const struct fi_cq_tagged_entry *entry,
				   fi_addr_t source)
{
	lock_take(&cq->lock);
	if (likely(cq->tail - cq->head <= cq->mask) || cq_grow(cq)) {
		struct completion *completion = &cq->ring[cq->tail++ & cq->mask];

		completion->entry = *entry;
		completion->source = source;
		completion->status = STATUS_OK;
	}
	lock_drop(&cq->lock);
	waiter_ring(&cq->waiter);
}

struct failure {
	int status;
	size_t excess; /* bytes that did not fit */
	fi_addr_t source;
	const struct address *peer; /* to name in the explanation, or NULL */
};

void cq_write_error(struct cq *cq, const struct fi_cq_tagged_entry *entry,
		    const struct failure *failure);

#endif
