/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An address vector (AV). An entry holds only an address and its AH. Each endpoint keeps its own
 * state for a peer, which it creates at their first exchange.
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
	fi_addr_t source; /* reported in completions: the index, or the FI_AV_USER_ID */
	uint64_t serial;  /* the AV's count of changes when the entry was filled */
	union {
		struct node by_address;
		struct av_entry *higher_free[2]; /* its children in the heap of free entries */
	};
	struct node by_source;
	struct list in_local;
};

/*
 * The destinations of all entries, by index. An outgrown array is kept until the AV closes, because
 * readers take no lock.
 */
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
	bool has_user_ids; /* it was opened with FI_AV_USER_ID */

	/* An endpoint compares this count with its copy, and catches up when it next runs. */
	_Atomic uint64_t changes;

	pthread_mutex_t lock; /* taken after an endpoint's lock */
	struct table entries;
	struct av_entry *free_entries; /* a skew heap, with the lowest index at its root */
	struct index by_address;
	struct index by_source;
	struct list local; /* the entries on this node, for the efa fabric */

	/*
	 * A ring of the indexes that the latest changes concerned. It has none before
	 * @recent_since.
	 */
	uint32_t *recent;
	uint64_t recent_size, recent_since;
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context);

/* Makes each endpoint catch up with the AV when it next runs, unless the AV has never changed. */
void av_prompt_endpoints(struct av *av);

/* Returns the entry at @index, or NULL if there is none. The caller needs no lock. */
static inline const struct av_entry *av_entry_at(const struct av *av, fi_addr_t index)
{
	const struct av_entry *entry = table_at(&av->entries, index);

	return entry && atomic_load_explicit(&entry->ah, memory_order_acquire) ? entry : NULL;
}

/* Returns the destination at @index, or NULL if there is none. The caller needs no lock. */
static ALWAYS_INLINE const struct destination *av_destination_at(const struct av *av,
								 fi_addr_t index)
{
	const struct destinations *all =
		atomic_load_explicit(&av->destinations, memory_order_acquire);

	return likely(index < all->count && all->at[index].ah != UNKNOWN_AH) ? &all->at[index] :
									       NULL;
}

/* These two need the AV's lock. If several entries match, av_find_source() returns the newest. */
const struct av_entry *av_find(const struct av *av, const struct address *address);
const struct av_entry *av_find_source(const struct av *av, uint32_t source, const uint32_t *qkey);

#endif
