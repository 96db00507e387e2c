/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An address vector. An entry is the address and its AH and no more: what an endpoint knows of a
 * peer is the endpoint's, and is made when they first talk.
 */
#ifndef FABRIC_AV_H
#define FABRIC_AV_H

#include "fabric/address.h"
#include "fabric/domain.h"
#include "nic/work.h"

struct av_entry {
	struct address address;
	struct ah *_Atomic ah; /* NULL while the entry is free */
	fi_addr_t index;
	fi_addr_t source; /* what completions call it: its index, or the application's own id */
	uint64_t serial;  /* differs each time that the entry is filled */
	union {
		struct node by_address;
		struct av_entry *next_free;
	};
	struct node by_source;
	struct list in_local;
};

/* Each entry's destination, in one array. One that has been outgrown is kept for its readers. */
struct destinations {
	struct destinations *outgrown;
	size_t count;
	struct destination at[]; /* with UNKNOWN_AH where there is no entry */
};

struct av {
	struct fid_av fid;
	struct destinations *_Atomic destinations;
	struct domain *domain;
	atomic_uint users;

	/* Endpoints notice a change by these, and catch up when they next run. */
	_Atomic uint64_t changes;
	uint64_t removals;

	pthread_mutex_t lock; /* taken after an endpoint's */
	struct table entries;
	struct av_entry *free_entries;
	struct index by_address;
	struct index by_source;
	struct list local; /* the entries on this node, for the efa fabric */
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context);

/* Needs no lock. Returns NULL if there is no such address. */
static inline const struct av_entry *av_entry_at(const struct av *av, fi_addr_t index)
{
	const struct av_entry *entry = table_at(&av->entries, index);

	return entry && atomic_load_explicit(&entry->ah, memory_order_acquire) ? entry : NULL;
}

/* The same, for the data path. */
static ALWAYS_INLINE const struct destination *av_destination_at(const struct av *av,
								 fi_addr_t index)
{
	const struct destinations *all =
		atomic_load_explicit(&av->destinations, memory_order_acquire);

	return likely(index < all->count && all->at[index].ah != UNKNOWN_AH) ? &all->at[index] :
									       NULL;
}

/* These two need the lock. Of several entries with one source, the second finds the newest. */
const struct av_entry *av_find(const struct av *av, const struct address *address);
const struct av_entry *av_find_source(const struct av *av, uint32_t source, const uint32_t *qkey);

#endif
