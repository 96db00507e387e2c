// SPDX-License-Identifier: BSD-2-Clause
#include "device/nic.h"

#include "cluster/cluster.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define SLOTS (SIM_MR * (SIM_MAX_HANDLES + 1) + SIM_MAX_MRS)
#define FILE_SIZE (sizeof(struct sim_nic_file) + SLOTS * sizeof(struct sim_slot))
#define SLOTS_PER_PAGE 32
#define GENERATIONS 62 /* with the index, a key has 24 bits; see also region_other_key() */

_Static_assert(SIM_MR == SIM_RESOURCES - 1, "the table of regions is longer, so it comes last");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_nic *mapped;

struct file_name {
	char text[32];
};

static struct file_name file_name(uint32_t id)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "nic-%u-%u", nic_node(id), nic_index(id));
	return name;
}

static struct sim_nic *nic_map(uint32_t id, bool create)
{
	const struct file_name name = file_name(id);
	struct sim_nic *nic = malloc(sizeof(*nic));

	if (!nic)
		return NULL;
	nic->file = create ? efasim_shared_create(name.text, FILE_SIZE, sizeof(*nic->file)) :
			     efasim_shared_map(name.text, FILE_SIZE);
	if (!nic->file) {
		free(nic);
		return NULL;
	}
	nic->id = id;
	nic->next = mapped;
	mapped = nic;
	return nic;
}

static struct sim_nic *nic_look_up(uint32_t id, bool create)
{
	struct sim_nic *nic;

	pthread_mutex_lock(&lock);
	for (nic = mapped; nic && nic->id != id;)
		nic = nic->next;
	if (!nic)
		nic = nic_map(id, create);
	pthread_mutex_unlock(&lock);
	return nic;
}

/* Frees the slots of dead members. Returns whether there were any. */
static bool nic_reap_slots(struct sim_nic *nic, enum sim_resource resource)
{
	uint32_t known_alive = sim_self()->id, known_dead = 0;
	struct sim_slot *slot;

	for (uint32_t index = 0; (slot = nic_slot(nic, resource, index)); index++) {
		uint32_t owner = atomic_load(&slot->owner);

		if (!owner || owner == known_alive)
			continue;
		if (owner != known_dead && efasim_member_alive(owner)) {
			known_alive = owner;
			continue;
		}
		known_dead = owner;
		if (atomic_compare_exchange_strong(&slot->owner, &owner, sim_self()->id))
			nic_release(nic, resource, index);
	}
	return known_dead;
}

struct sim_nic *nic_attach(uint32_t id)
{
	struct sim_nic *nic = nic_look_up(id, true);

	for (int resource = 0; nic && resource < SIM_RESOURCES; resource++)
		nic_reap_slots(nic, (enum sim_resource)resource);
	return nic;
}

struct sim_nic *nic_find(uint32_t id)
{
	return nic_look_up(id, false);
}

/* Makes the page that holds slot @index usable. */
static int nic_grow_table(struct sim_nic *nic, enum sim_resource resource, uint32_t index)
{
	const struct file_name name = file_name(nic->id);
	uint32_t usable = atomic_load(&nic->file->usable[resource]);
	const uint32_t wanted = (uint32_t)round_up(index + 1, SLOTS_PER_PAGE);
	const uint64_t table = (uintptr_t)nic_table(nic, resource) - (uintptr_t)nic->file;
	const int status =
		efasim_shared_reserve(name.text, table, wanted * sizeof(struct sim_slot));

	while (!status && usable < wanted)
		if (atomic_compare_exchange_weak(&nic->file->usable[resource], &usable, wanted))
			break;
	return status;
}

static int nic_claim_from(struct sim_nic *nic, enum sim_resource resource, uint32_t first,
			  uint64_t limit)
{
	for (uint32_t index = first; index < limit; index++) {
		struct sim_slot *slot = nic_table(nic, resource) + index;
		uint32_t nobody = 0;

		if (!nic_slot(nic, resource, index) && nic_grow_table(nic, resource, index))
			break;
		if (!atomic_load_explicit(&slot->owner, memory_order_relaxed) &&
		    atomic_compare_exchange_strong(&slot->owner, &nobody, sim_self()->id)) {
			atomic_store(&nic->file->hint[resource], index + 1);
			return (int)index;
		}
	}
	return -ENOMEM;
}

int nic_claim(struct sim_nic *nic, enum sim_resource resource, uint64_t limit)
{
	const int index =
		nic_claim_from(nic, resource, atomic_load(&nic->file->hint[resource]), limit);

	if (index >= 0)
		return index;
	nic_reap_slots(nic, resource);
	return nic_claim_from(nic, resource, 0, limit);
}

uint32_t nic_publish(struct sim_nic *nic, enum sim_resource resource, uint32_t index)
{
	struct sim_slot *slot = nic_table(nic, resource) + index;
	uint32_t key;

	slot->generation = slot->generation % GENERATIONS + 1;
	key = (uint32_t)slot->generation << SIM_KEY_INDEX_BITS | index;
	/* Other members cache what they know of a QP, so its key must never repeat. */
	if (resource == SIM_QP)
		key = atomic_fetch_add(&nic->file->qp_serial, 1) + 1;
	atomic_store_explicit(&slot->key, key, memory_order_release);
	if (resource == SIM_AH)
		atomic_fetch_add(&nic->file->ah_changes, 1);
	return key;
}

void nic_release(struct sim_nic *nic, enum sim_resource resource, uint32_t index)
{
	struct sim_slot *slot = nic_table(nic, resource) + index;

	atomic_store(&slot->key, 0);
	if (resource == SIM_AH)
		atomic_fetch_add(&nic->file->ah_changes, 1);
	atomic_store(&slot->owner, 0);
	/* A race can leave the hint too high, which only costs nic_claim() a second pass. */
	if (index < atomic_load(&nic->file->hint[resource]))
		atomic_store(&nic->file->hint[resource], index);
}

uint64_t nic_usage(struct sim_nic *nic, enum sim_resource resource)
{
	const enum sim_resource table = resource == SIM_PAGES ? SIM_MR : resource;
	const struct sim_slot *slot;
	uint64_t used = 0;

	nic_reap_slots(nic, table);
	for (uint32_t index = 0; (slot = nic_slot(nic, table, index)); index++) {
		if (resource != SIM_PAGES)
			used += atomic_load(&slot->owner) != 0;
		else if (slot_key(slot))
			used += pages_of_region(slot->region.iova, slot->region.length,
						slot->gpu != SIM_ANY);
	}
	return used;
}

uint16_t nic_find_ah(const struct sim_nic *nic, uint16_t pd, uint32_t destination)
{
	const struct sim_slot *slot;

	for (uint32_t index = 0; (slot = nic_slot(nic, SIM_AH, index)); index++)
		if (slot_key(slot) && slot->pd == pd && slot->destination == destination)
			return (uint16_t)index;
	return EFA_NO_AH;
}

static void nic_take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void nic_drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

/* The child may join another cluster, or this one after its files were removed and made anew. */
static void forget_in_child(void)
{
	for (struct sim_nic *nic = mapped; nic; nic = nic->next)
		nic->id = UINT32_MAX;
	nic_drop_lock();
}

__attribute__((constructor(101))) static void nic_on_load(void)
{
	pthread_atfork(nic_take_lock, nic_drop_lock, forget_in_child);
}
