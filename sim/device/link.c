// SPDX-License-Identifier: BSD-2-Clause
#include "device/link.h"

#include "cluster/cluster.h"
#include "device/rdma.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct {
	uint32_t count, buckets;
	struct sim_link **table;
	struct sim_peer *peers;
} links;

static void free_peer(struct sim_peer *peer)
{
	if (peer->inbox)
		inbox_unmap(peer->inbox);
	if (peer->process)
		efasim_process_unmap(peer->process);
	if (peer->relay)
		relay_unmap(peer->relay);
	free(peer);
}

/* Finds or creates the peer for @member. Returns NULL with errno set on failure. */
static struct sim_peer *get_peer(uint32_t member)
{
	struct sim_peer *peer = links.peers;

	while (peer && peer->member != member)
		peer = peer->next;
	if (peer)
		return peer;
	peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct sim_peer){ .member = member,
				   .is_self = member == sim_self()->id,
				   .pid = efasim_member_pid(member),
				   .process = efasim_process_map(member),
				   .next = links.peers,
				   .landings_end = &peer->landings };
	peer->inbox = peer->process ? inbox_map(member) : NULL;
	if (!peer->inbox) {
		const int error = errno;

		free_peer(peer);
		errno = error;
		return NULL;
	}
	return links.peers = peer;
}

static void link_disconnect(struct sim_link *link)
{
	if (link->file)
		munmap(link->file, qp_file_size(link->descriptors));
	if (link->peer)
		link->peer->links--;
	link->file = NULL;
	link->peer = NULL;
	link->serial = 0;
}

static bool link_is_stale(const struct sim_link *link)
{
	return !link->serial || link->serial != slot_key(link->slot) ||
	       sim_process_died(link->peer->process);
}

void links_sweep(void)
{
	for (uint32_t i = 0; i < links.buckets; i++) {
		for (struct sim_link **place = &links.table[i], *link; (link = *place);) {
			if (!link_is_stale(link) || (link->peer && link->peer->landings)) {
				place = &link->next;
				continue;
			}
			*place = link->next;
			link_disconnect(link);
			free(link);
			links.count--;
		}
	}
	for (struct sim_peer **place = &links.peers, *peer; (peer = *place);) {
		if (peer->links || peer->landings) {
			place = &peer->next;
			continue;
		}
		*place = peer->next;
		free_peer(peer);
	}
}

static struct sim_link **link_bucket(uint32_t own_nic, uint32_t nic, uint16_t qp_number)
{
	const uint64_t hash =
		((uint64_t)own_nic << 40 | (uint64_t)nic << 16 | qp_number) * 0x9e3779b97f4a7c15;

	return &links.table[hash >> 40 & (links.buckets - 1)];
}

static void link_insert(struct sim_link *link)
{
	struct sim_link **first = link_bucket(link->own_nic, link->nic_id, link->qp_number);

	link->next = *first;
	*first = link;
}

static bool links_make_room(void)
{
	struct sim_link **old = links.table, **table;
	const uint32_t old_buckets = links.buckets, buckets = old_buckets ? 2 * old_buckets : 16;

	links_sweep();
	if (links.count < old_buckets / 2)
		return true;
	table = calloc(buckets, sizeof(struct sim_link *));
	if (!table)
		return false;
	links.table = table;
	links.buckets = buckets;
	for (uint32_t i = 0; i < old_buckets; i++) {
		for (struct sim_link *link = old[i], *next; link; link = next) {
			next = link->next;
			link_insert(link);
		}
	}
	free(old);
	return true;
}

static struct sim_link *link_find_or_add(uint32_t own_nic, uint32_t nic, uint16_t qp_number)
{
	struct sim_link *link = links.buckets ? *link_bucket(own_nic, nic, qp_number) : NULL;

	for (; link; link = link->next)
		if (link->nic_id == nic && link->qp_number == qp_number && link->own_nic == own_nic)
			return link;
	link = links.count < links.buckets || links_make_room() ? malloc(sizeof(*link)) : NULL;
	if (!link)
		return NULL;
	*link = (struct sim_link){ .own_nic = own_nic, .nic_id = nic, .qp_number = qp_number };
	link_insert(link);
	links.count++;
	return link;
}

/*
 * Turns a failure to map a peer's file into a status. A missing file went with its owner. Any other
 * failure is this process's own and may pass, so the NIC retries until its time-out.
 */
static enum efa_status link_failure_status(int error, enum efa_status if_missing)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (error == ENOENT)
		return if_missing;
	if (error != ENOSPC && !atomic_flag_test_and_set(&said))
		efasim_say(
			"cannot reach another process, so work requests to it will time out: %s%s",
			strerror(error),
			error == ENOMEM ? "; see `ulimit -v` and vm.max_map_count" : "");
	return SIM_LOST;
}

static __attribute__((noinline)) enum efa_status connect_link(struct sim_link *link)
{
	uint32_t serial, member;

	link_disconnect(link);
	if (!link->nic)
		link->nic = nic_find(link->nic_id);
	if (!link->nic)
		return link_failure_status(errno, EFA_UNREACHABLE);
	link->slot = nic_slot(link->nic, SIM_QP, link->qp_number);
	serial = link->slot ? slot_key(link->slot) : 0;
	if (!serial)
		return EFA_REMOTE_BAD_QP;
	/* If the slot changes hands meanwhile, no file has this owner and this serial. */
	member = atomic_load(&link->slot->owner);
	link->pd = link->slot->pd;
	link->qp_index = link->slot->qp.index;
	link->descriptors = link->slot->qp.descriptors;
	link->peer = get_peer(member);
	if (link->peer) {
		link->peer->links++;
		link->file = efasim_shared_map(qp_file_name(member, link->nic_id, serial).text,
					       qp_file_size(link->descriptors));
	}
	if (!link->file)
		return link_failure_status(errno, EFA_REMOTE_BAD_QP);
	link->ah_changes = atomic_load(&link->nic->file->ah_changes) - 1;
	link->serial = serial;
	return EFA_OK;
}

enum efa_status link_resolve(uint32_t own_nic, uint32_t nic, uint16_t qp_number,
			     struct sim_link **found)
{
	struct sim_link *link = link_find_or_add(own_nic, nic, qp_number);
	uint32_t ah_changes;

	if (unlikely(!link))
		return link_failure_status(ENOMEM, SIM_LOST);
	if (unlikely(!link->serial || link->serial != slot_key(link->slot))) {
		const enum efa_status status = connect_link(link);

		if (status)
			return status;
	}
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a link that is connected has a peer
	if (unlikely(sim_process_died(link->peer->process) ||
		     !atomic_load_explicit(&link->slot->open, memory_order_acquire)))
		return EFA_REMOTE_BAD_QP;
	ah_changes = atomic_load_explicit(&link->nic->file->ah_changes, memory_order_acquire);
	if (unlikely(ah_changes != link->ah_changes)) {
		link->ah = nic_find_ah(link->nic, link->pd, own_nic);
		link->ah_changes = ah_changes;
	}
	*found = link;
	return EFA_OK;
}

/* The child may join another cluster, where the same NIC ids and QP numbers mean other things. */
static void link_after_fork_in_child(void)
{
	for (struct sim_peer *peer = links.peers; peer; peer = peer->next) {
		peer->landings = NULL;
		peer->inbox = peer->is_self ? NULL : peer->inbox;
	}
	for (uint32_t i = 0; i < links.buckets; i++)
		for (struct sim_link *link = links.table[i]; link; link = link->next)
			link->serial = 0;
	links_sweep();
}

__attribute__((constructor)) static void link_on_load(void)
{
	pthread_atfork(NULL, NULL, link_after_fork_in_child);
}
