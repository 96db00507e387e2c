// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/link.h"

#include "core/cluster.h"
#include "fake_ibv/rdma.h"

#include <stdlib.h>

static struct sim_link **bucket(const struct sim_links *links, uint32_t nic, uint16_t qp_number)
{
	const uint64_t hash = ((uint64_t)nic << 16 | qp_number) * 0x9e3779b97f4a7c15;

	return &links->table[hash >> 32 & (links->buckets - 1)];
}

static void insert(struct sim_links *links, struct sim_link *link)
{
	struct sim_link **first = bucket(links, link->nic_id, link->qp_number);

	link->next = *first;
	*first = link;
}

static bool grow(struct sim_links *links)
{
	const struct sim_links old = *links;

	links->buckets = old.buckets ? 2 * old.buckets : 16;
	links->table = calloc(links->buckets, sizeof(struct sim_link *));
	if (!links->table) {
		*links = old;
		return false;
	}
	for (uint32_t i = 0; i < old.buckets; i++) {
		for (struct sim_link *link = old.table[i], *next; link; link = next) {
			next = link->next;
			insert(links, link);
		}
	}
	free(old.table);
	return true;
}

static struct sim_link *find_or_add(struct sim_links *links, uint32_t nic, uint16_t qp_number)
{
	struct sim_link *link = links->buckets ? *bucket(links, nic, qp_number) : NULL;

	for (; link; link = link->next)
		if (link->nic_id == nic && link->qp_number == qp_number)
			return link;
	if (links->count == links->buckets && !grow(links))
		return NULL;
	link = calloc(1, sizeof(*link));
	if (!link)
		return NULL;
	link->nic_id = nic;
	link->qp_number = qp_number;
	insert(links, link);
	links->count++;
	return link;
}

static void disconnect(struct sim_link *link)
{
	inbox_close(&link->inbox);
	if (link->process)
		efasim_process_unmap(link->process);
	if (link->relay)
		relay_unmap(link->relay);
	link->process = NULL;
	link->relay = NULL;
	link->serial = 0;
}

/* A file that is not there went with its owner; any other failure is ours, and may pass. */
static enum efa_status explain(int error, enum efa_status if_missing)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (error == ENOENT)
		return if_missing;
	if (error != ENOSPC && !atomic_flag_test_and_set(&said))
		efasim_say("cannot reach another process, and will keep trying: %s",
			   strerror(error));
	return SIM_BUSY;
}

static enum efa_status connect_link(struct sim_link *link)
{
	uint32_t serial;
	int status;

	disconnect(link);
	if (!link->nic)
		link->nic = nic_find(link->nic_id);
	if (!link->nic)
		return explain(errno, EFA_UNREACHABLE);
	link->slot = nic_slot(link->nic, SIM_QP, link->qp_number);
	serial = link->slot ? slot_key(link->slot) : 0;
	if (!serial)
		return EFA_REMOTE_BAD_QP;
	/* If the slot changes hands meanwhile, no inbox has this owner and this serial. */
	link->member = atomic_load(&link->slot->owner);
	link->pd = link->slot->pd;
	link->process = efasim_process_map(link->member);
	status = link->process ? inbox_open(&link->inbox, link->member, link->nic_id, serial) :
				 -errno;
	if (status)
		return explain(-status, EFA_REMOTE_BAD_QP);
	link->pid = efasim_member_pid(link->member);
	link->ah_changes = atomic_load(&link->nic->file->ah_changes) - 1;
	link->serial = serial;
	return EFA_OK;
}

enum efa_status link_resolve(struct sim_links *links, uint32_t nic, uint16_t qp_number,
			     struct sim_link **found)
{
	struct sim_link *link = find_or_add(links, nic, qp_number);
	uint32_t ah_changes;

	if (unlikely(!link))
		return SIM_BUSY;
	if (unlikely(!link->serial || link->serial != slot_key(link->slot))) {
		const enum efa_status status = connect_link(link);

		if (status)
			return status;
	}
	if (unlikely(sim_process_died(link->process) ||
		     !atomic_load_explicit(&link->slot->open, memory_order_acquire)))
		return EFA_REMOTE_BAD_QP;
	ah_changes = atomic_load_explicit(&link->nic->file->ah_changes, memory_order_acquire);
	if (unlikely(ah_changes != link->ah_changes)) {
		link->ah = nic_find_ah(link->nic, link->pd, links->own_nic);
		link->ah_changes = ah_changes;
	}
	*found = link;
	return EFA_OK;
}

bool links_have_reached(const struct sim_links *links, uint32_t nic)
{
	for (uint32_t i = 0; i < links->buckets; i++)
		for (const struct sim_link *link = links->table[i]; link; link = link->next)
			if (link->nic_id == nic && link->has_answered)
				return true;
	return false;
}

void links_close(struct sim_links *links)
{
	for (uint32_t i = 0; i < links->buckets; i++) {
		for (struct sim_link *link = links->table[i], *next; link; link = next) {
			next = link->next;
			disconnect(link);
			free(link);
		}
	}
	free(links->table);
}
