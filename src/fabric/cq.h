/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The completion queue of fi_cq(3). It is a ring in ordinary memory, apart from the device's CQs,
 * and it grows rather than lose an entry.
 */
#ifndef FABRIC_CQ_H
#define FABRIC_CQ_H

#include "fabric/address.h"
#include "fabric/error_text.h"
#include "fabric/waiter.h"
#include "nic/status.h"

struct gda_cq_init_attr;
struct shared_cq;

struct completion {
	struct fi_cq_tagged_entry entry; /* each smaller format is a prefix of this */
	fi_addr_t source;
	int status; /* the fields below are set only if this is not STATUS_OK */
	size_t excess;
	char *explanation; /* NULL if there was no memory for it */
};

struct cq {
	struct fid_cq fid;
	struct domain *domain;
	/* Waiter.only is set only while the ring is empty and needs no lock. */
	struct waiter waiter;
	size_t entry_size;
	bool has_threshold;
	atomic_bool signalled; /* no blocking read has yet returned for the last fi_cq_signal() */
	atomic_uint signals;   /* the calls of fi_cq_signal() so far */

	/*
	 * While a read finds the ring empty and needs no lock, new entries go straight into the
	 * caller's buffer, which this describes.
	 */
	struct {
		char *next;
		fi_addr_t *sources;
		size_t left;
		size_t withheld; /* the room that an error cut off, as no entry may pass it */
	} reader;

	struct lock lock; /* taken after an endpoint's lock */
	struct completion *ring;
	size_t mask, head, tail;
	unsigned int reads_without_progress;
	bool overrun; /* an entry was lost, and the application has not been told yet */

	size_t size;		  /* as the application asked */
	struct shared_cq *shared; /* only for FI_EFA_GDA_OPS, and set under the domain's lock */
	struct error_text error_text;
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);
int cq_open_in_dmabuf(struct fid_domain *domain, struct fi_cq_attr *attr,
		      const struct gda_cq_init_attr *memory, struct fid_cq **fid, void *context);
int cq_try_wait(struct fid *fid);

/* Doubles the ring, under the CQ's lock. If that fails, the application gets FI_EOVERRUN. */
bool cq_grow(struct cq *cq);

/* Copies as much of @entry as the CQ's format has. Each format is a prefix of the next. */
static ALWAYS_INLINE void cq_copy_out(const struct cq *cq, void *place,
				      const struct fi_cq_tagged_entry *entry)
{
	struct fi_cq_tagged_entry *out = place;
	const size_t size = cq->entry_size;

	out->op_context = entry->op_context;
	if (likely(size == sizeof(struct fi_cq_tagged_entry))) {
		out->buf = entry->buf;
		out->data = entry->data;
		out->tag = entry->tag;
	} else if (size == sizeof(struct fi_cq_data_entry)) {
		out->buf = entry->buf;
		out->data = entry->data;
	} else if (size < sizeof(struct fi_cq_msg_entry)) {
		return;
	}
	out->flags = entry->flags;
	out->len = entry->len;
}

/* Whether the application may ask for the source address of the next entry. */
static inline bool cq_wants_source(const struct cq *cq)
{
	return !cq->reader.left || cq->reader.sources;
}

/* Locks the ring to add an entry. The next read must start there, so waiter.only is cleared. */
static ALWAYS_INLINE void cq_lock_to_add(struct cq *cq)
{
	if (cq->lock.needed)
		lock_take(&cq->lock);
	else
		cq->waiter.only = NULL;
}

static ALWAYS_INLINE void cq_write(struct cq *cq, const struct fi_cq_tagged_entry *entry,
				   fi_addr_t source)
{
	if (likely(cq->reader.left)) {
		char *place = cq->reader.next;

		if (unlikely(cq->reader.sources))
			*cq->reader.sources++ = source;
		cq->reader.left--;
		cq->reader.next = place + cq->entry_size;
		cq_copy_out(cq, place, entry);
		return;
	}
	cq_lock_to_add(cq);
	if (likely(cq->tail - cq->head <= cq->mask) || cq_grow(cq)) {
		struct completion *completion = &cq->ring[cq->tail++ & cq->mask];

		completion->entry = *entry;
		completion->source = source;
		completion->status = STATUS_OK;
	}
	lock_drop(&cq->lock);
	waiter_signal(&cq->waiter);
}

/* Copies entries out of the ring, without making progress. */
ssize_t cq_take(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources);

/*
 * From here to cq_end_reading(), entries go into the caller's buffer. The ring must be empty, and
 * the CQ must need no lock.
 */
static ALWAYS_INLINE void cq_begin_reading(struct cq *cq, void *buffer, size_t room,
					   fi_addr_t *sources)
{
	ASSERT(!cq->lock.needed && cq->head == cq->tail && !cq->reader.left);
	cq->reader.next = buffer;
	cq->reader.sources = sources;
	cq->reader.left = room;
}

ssize_t cq_end_reading_slow(struct cq *cq, size_t taken);

static ALWAYS_INLINE ssize_t cq_end_reading(struct cq *cq, size_t room)
{
	const size_t taken = room - cq->reader.left;

	cq->reader.left = 0;
	if (unlikely(cq->head != cq->tail))
		return cq_end_reading_slow(cq, taken);
	if (likely(taken))
		return (ssize_t)taken;
	return -FI_EAGAIN;
}

/*
 * Reads an empty CQ that has one endpoint and needs no lock. Each kind of endpoint instantiates
 * this with its own @progress inline.
 */
static ALWAYS_INLINE ssize_t cq_read_through(struct cq *cq, void *buffer, size_t room,
					     fi_addr_t *sources,
					     bool (*progress)(struct endpoint *endpoint))
{
	cq_begin_reading(cq, buffer, room, sources);
	progress(cq->waiter.only);
	return cq_end_reading(cq, room);
}

struct failure {
	int status;
	size_t excess; /* bytes that did not fit */
	fi_addr_t source;
	const struct address *peer; /* named in the error's text, unless NULL */
};

void cq_write_error(struct cq *cq, const struct fi_cq_tagged_entry *entry,
		    const struct failure *failure);

#endif
