// SPDX-License-Identifier: BSD-2-Clause
/* The operations of fi_av(3). */
#include "fabric/av.h"

#include "fabric/endpoint.h"
#include "fabric/ops.h"

#include <stdio.h>

static struct av *av_of(const struct fid_av *fid)
{
	return container_of(fid, struct av, fid);
}

const struct av_entry *av_find(const struct av *av, const struct address *address)
{
	return index_get(&av->by_address, address_key(address), struct av_entry, by_address);
}

const struct av_entry *av_find_source(const struct av *av, uint32_t source, const uint32_t *qkey)
{
	const struct key key = { .a = source };

	index_for_each(entry, &av->by_source, key, struct av_entry, by_source)
		if (!qkey || entry->address.qkey == *qkey)
			return entry;
	return NULL;
}

static bool av_reserve_destinations(struct av *av, size_t needed)
{
	struct destinations *old = av->destinations, *grown;
	const size_t kept = old ? old->count : 0, count = larger(2 * kept, 16);

	if (needed <= kept)
		return true;
	grown = malloc(sizeof(*grown) + count * sizeof(*grown->at));
	if (!grown)
		return false;
	grown->outgrown = old;
	grown->count = count;
	for (size_t i = 0; i < count; i++)
		grown->at[i] = i < kept ? old->at[i] : (struct destination){ .ah = UNKNOWN_AH };
	av->destinations = grown;
	return true;
}

static struct av_entry *av_merge_free(struct av_entry *one, struct av_entry *other)
{
	struct av_entry *root, **place = &root;

	while (one && other) {
		struct av_entry *lower = one->index < other->index ? one : other;

		other = lower == one ? other : one;
		one = lower->higher_free[1];
		lower->higher_free[1] = lower->higher_free[0];
		*place = lower;
		place = &lower->higher_free[0];
	}
	*place = one ? one : other;
	return root;
}

/* A program may work out an index by itself, as fi_av(3) promises the lowest that is unused. */
static struct av_entry *av_alloc_entry(struct av *av)
{
	const fi_addr_t next_index = table_count(&av->entries);
	struct av_entry *entry = av->free_entries;

	if (entry)
		av->free_entries = av_merge_free(entry->higher_free[0], entry->higher_free[1]);
	else if (av_reserve_destinations(av, next_index + 1) &&
		 (entry = table_extend(&av->entries)))
		entry->index = next_index;
	return entry;
}

/*
 * An endpoint that has missed more changes than the ring holds looks at every entry. The ring grows
 * with the table, so that this costs no more than a few entries for each change.
 */
static void av_grow_recent(struct av *av)
{
	const size_t size = larger(2 * av->recent_size, 64);
	uint32_t *recent = malloc(size * sizeof(*recent));

	if (!recent)
		return;
	free(av->recent);
	av->recent = recent;
	av->recent_size = size;
	av->recent_since = atomic_load(&av->changes);
}

static uint64_t av_note_change(struct av *av, fi_addr_t index)
{
	if (av->recent_size <= table_count(&av->entries) / 8)
		av_grow_recent(av);
	if (av->recent)
		av->recent[atomic_load(&av->changes) % av->recent_size] = (uint32_t)index;
	return atomic_fetch_add(&av->changes, 1) + 1;
}

void av_prompt_endpoints(struct av *av)
{
	pthread_mutex_lock(&av->lock);
	if (atomic_load(&av->changes))
		av_note_change(av, 0);
	pthread_mutex_unlock(&av->lock);
}

/* The AH is created now, because the passive target of an RDMA must have one for its initiator. */
static int av_insert_one(struct av *av, const struct address *address, const fi_addr_t *user_id,
			 fi_addr_t *index)
{
	static const uint8_t no_gid[sizeof(address->gid)];
	const struct av_entry *known = av_find(av, address);
	struct av_entry *entry;
	struct ah *ah;
	int status;

	if (known) {
		*index = known->index;
		return 0;
	}
	if (!memcmp(address->gid, no_gid, sizeof(no_gid)))
		return log_error(FI_EADDRNOTAVAIL, "an address to be inserted has no GID");
	status = ah_get(&av->domain->pd, address->gid, &ah);
	if (status)
		return status;
	entry = av_alloc_entry(av);
	if (!entry) {
		ah_put(&av->domain->pd, ah);
		return -FI_ENOMEM;
	}
	entry->address = *address;
	av->destinations->at[entry->index] =
		(struct destination){ .qp = address->qp, .ah = ah->number, .qkey = address->qkey };
	entry->source = user_id ? *user_id : av->has_user_ids ? FI_ADDR_NOTAVAIL : entry->index;
	entry->serial = av_note_change(av, entry->index);
	index_add(&av->by_address, &entry->by_address, address_key(address));
	index_add(&av->by_source, &entry->by_source,
		  (struct key){ .a = source_of(ah->number, address->qp) });
	list_init(&entry->in_local);
	if (av->domain->info_type == INFO_RDM && nic_is_of_this_node(address->gid))
		list_append(&av->local, &entry->in_local);
	atomic_store_explicit(&entry->ah, ah, memory_order_release);
	*index = entry->index;
	return 0;
}

/* Has implicit peers give up an AH. The AV's lock is dropped meanwhile, to keep the lock order. */
static bool av_make_room_for_ah(struct av *av)
{
	bool has_room;

	pthread_mutex_unlock(&av->lock);
	has_room = endpoints_release_ah(av->domain, NULL);
	pthread_mutex_lock(&av->lock);
	return has_room;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indexes,
		     uint64_t flags, void *context)
{
	struct av *av = av_of(fid);
	int *errors = flags & FI_SYNC_ERR ? context : NULL;
	bool has_local_entries, was_empty;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID))
		return log_error(FI_ENOSYS, "fi_av_insert does not take flags %#lx",
				 (unsigned long)flags);
	if ((count && !addresses) || (flags & FI_SYNC_ERR && !errors) ||
	    (flags & FI_AV_USER_ID && !indexes))
		return log_error(FI_EINVAL, "fi_av_insert lacks an array that its flags call for");
	pthread_mutex_lock(&av->lock);
	was_empty = !atomic_load(&av->changes);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = FI_ADDR_NOTAVAIL;
		struct address address;
		int status;

		memcpy(&address, (const char *)addresses + i * sizeof(address), sizeof(address));
		do {
			status = av_insert_one(av, &address,
					       flags & FI_AV_USER_ID ? &indexes[i] : NULL, &index);
		} while (status == -FI_ENOMEM && av_make_room_for_ah(av));
		inserted += !status;
		if (indexes)
			indexes[i] = index;
		if (errors)
			errors[i] = -status;
	}
	has_local_entries = !list_is_empty(&av->local);
	pthread_mutex_unlock(&av->lock);
	if (was_empty && inserted)
		endpoints_notify(av, AV_INSERTED_FIRST);
	if (has_local_entries)
		endpoints_notify(av, AV_INSERTED_LOCAL);
	return inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	struct address address;

	if (!node || !address_parse(node, service, &address))
		return log_error(FI_EINVAL, "'%s' is not of the form fi_addr_efa://[gid]:qp:qkey",
				 node ? node : "");
	return av_insert(fid, &address, 1, index, flags, context);
}

static void av_remove_entry(struct av *av, struct av_entry *entry)
{
	ASSERT(entry->ah && entry->index < av->destinations->count);
	av->destinations->at[entry->index].ah = UNKNOWN_AH;
	ah_put(&av->domain->pd, atomic_exchange(&entry->ah, NULL));
	index_remove(&av->by_address, &entry->by_address);
	index_remove(&av->by_source, &entry->by_source);
	list_unlink(&entry->in_local);
	entry->higher_free[0] = entry->higher_free[1] = NULL;
	av->free_entries = av_merge_free(av->free_entries, entry);
	av_note_change(av, entry->index);
}

static int av_remove(struct fid_av *fid, fi_addr_t *indexes, size_t count, uint64_t flags)
{
	struct av *av = av_of(fid);
	int status = count && !indexes ? -FI_EINVAL : 0;

	endpoints_notify(av, AV_WILL_REMOVE);
	pthread_mutex_lock(&av->lock);
	for (size_t i = 0; !status && i < count; i++) {
		if (av_entry_at(av, indexes[i]))
			av_remove_entry(av, table_at(&av->entries, indexes[i]));
		else
			status = log_error(FI_EINVAL, "address %lu is not in the address vector",
					   (unsigned long)indexes[i]);
	}
	pthread_mutex_unlock(&av->lock);
	return status;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *address, size_t *size)
{
	struct av *av = av_of(fid);
	const struct av_entry *entry;

	pthread_mutex_lock(&av->lock);
	entry = av_entry_at(av, index);
	if (entry && *size)
		memcpy(address, &entry->address, smaller(*size, sizeof(entry->address)));
	pthread_mutex_unlock(&av->lock);
	if (!entry)
		return -FI_EINVAL;
	*size = sizeof(struct address);
	return 0;
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t index, fi_addr_t user_id, uint64_t flags)
{
	struct av *av = av_of(fid);
	struct av_entry *entry;

	if (flags || !av->has_user_ids)
		return log_error(FI_EINVAL,
				 "fi_av_set_user_id takes no flags, and needs an address "
				 "vector that was opened with FI_AV_USER_ID");
	pthread_mutex_lock(&av->lock);
	entry = av_entry_at(av, index) ? table_at(&av->entries, index) : NULL;
	if (entry) {
		entry->source = user_id;
		av_note_change(av, index);
	}
	pthread_mutex_unlock(&av->lock);
	return entry ? 0 :
		       log_error(FI_EINVAL, "address %lu is not in the address vector",
				 (unsigned long)index);
}

static const char *av_straddr(struct fid_av *fid, const void *given, char *text, size_t *size)
{
	char whole[ADDRESS_TEXT];
	struct address address;

	memcpy(&address, given, sizeof(address));
	*size = (size_t)snprintf(text, *size, "%s", address_format(&address, whole)) + 1;
	return text;
}

static int av_close(struct fid *fid)
{
	struct av *av = container_of(fid, struct av, fid.fid);

	if (domain_is_inherited(av->domain))
		return 0;
	if (atomic_load(&av->users))
		return log_error(FI_EBUSY, "the address vector is still bound to an endpoint");
	for (fi_addr_t index = 0; index < table_count(&av->entries); index++)
		if (av_entry_at(av, index))
			av_remove_entry(av, table_at(&av->entries, index));
	index_clear(&av->by_address);
	index_clear(&av->by_source);
	table_free(&av->entries);
	for (struct destinations *all = av->destinations, *older; all; all = older) {
		older = all->outgrown;
		free(all);
	}
	reference_put(&av->domain->users);
	free(av->recent);
	free(av);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = av_close);
static DEFINE_OPS(fi_ops_av, av_ops, .insert = av_insert, .insertsvc = av_insertsvc,
		  .remove = av_remove, .lookup = av_lookup, .straddr = av_straddr);

__attribute__((constructor)) static void av_add_newer_ops(void)
{
	ops_set_newer(&av_ops, AV_OPS_SET_USER_ID, (void (*)(void))av_set_user_id);
}

/* Every type of AV is a table. An endpoint has one receive context, so rx_ctx_bits has no use. */
int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context)
{
	struct av *av;

	if (!attr)
		return log_error(FI_EINVAL, "an address vector needs attributes");
	if (attr->name || attr->flags & ~(FI_SYMMETRIC | FI_AV_USER_ID))
		return log_error(FI_ENOSYS, "an address vector cannot be shared or asynchronous");
	av = calloc(1, sizeof(*av));
	if (!av || !av_reserve_destinations(av, 1)) {
		free(av);
		return -FI_ENOMEM;
	}
	attr->type = FI_AV_TABLE;
	av->has_user_ids = attr->flags & FI_AV_USER_ID;
	av->fid =
		(struct fid_av){ .fid = FID_INIT(FI_CLASS_AV, context, &fid_ops), .ops = &av_ops };
	av->domain = domain_of(&domain->fid);
	av->entries.entry_size = sizeof(struct av_entry);
	list_init(&av->local);
	pthread_mutex_init(&av->lock, NULL);
	atomic_fetch_add(&av->domain->users, 1);
	*fid = &av->fid;
	return 0;
}
