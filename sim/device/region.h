/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching registered memory by key, as the NIC does. */
#ifndef SIM_REGION_H
#define SIM_REGION_H

#include "device/nic.h"

/* The access flags are numbered as in the kernel. */
enum {
	SIM_ACCESS_LOCAL_WRITE = 1 << 0,
	SIM_ACCESS_REMOTE_WRITE = 1 << 1,
	SIM_ACCESS_REMOTE_READ = 1 << 2,
	SIM_ACCESS_REMOTE_ATOMIC = 1 << 3,
	SIM_ACCESS_OPTIONAL = 0x3ff << 20,
};

/* Turns an lkey into its rkey, or back. They differ, so a program that mixes them up fails. */
static inline uint32_t region_other_key(uint32_t key)
{
	return key ^ EFA_KEY_MASK >> SIM_KEY_INDEX_BITS << SIM_KEY_INDEX_BITS;
}

/* Returns the slot that @key would be in, or NULL. */
static inline struct sim_slot *region_slot(const struct sim_nic *nic, uint32_t key)
{
	return nic_slot(nic, SIM_MR, key & ((1U << SIM_KEY_INDEX_BITS) - 1));
}

/* What a work request asks of a region. */
struct sim_reach {
	uint64_t address;
	uint32_t length;
	uint32_t key;
	uint16_t pd;
	uint16_t access;
};

/*
 * Returns where @reach lies in the address space of the region's owner, or NULL if it is refused.
 */
static inline uint8_t *region_resolve(const struct sim_slot *slot, const struct sim_reach *reach)
{
	uint64_t offset, stale_start, stale_end;

	if (!slot || !reach->key || slot_key(slot) != reach->key || slot->pd != reach->pd ||
	    (slot->access & reach->access) != reach->access ||
	    !range_within(reach->address, reach->length, slot->region.iova, slot->region.length))
		return NULL;
	offset = reach->address - slot->region.iova;
	stale_end = atomic_load_explicit(&slot->region.stale_end, memory_order_acquire);
	if (!unlikely(offset < stale_end))
		return slot->region.bytes + offset;
	stale_start = atomic_load(&slot->region.stale_start);
	if (offset + reach->length <= stale_start)
		return slot->region.bytes + offset;
	/* The device would mix old pages with current ones. That is not modelled, and fails. */
	if (offset < stale_start || offset + reach->length > stale_end || !slot->region.stale_bytes)
		return NULL;
	return slot->region.stale_bytes + offset;
}

/*
 * Keeps a slot from being deregistered until the returned word is cleared. Check the key after
 * this, not before. Returns NULL while too many others hold it.
 */
_Atomic uint32_t *region_hold(struct sim_slot *slot);

static inline void region_release(_Atomic uint32_t *hold)
{
	atomic_store_explicit(hold, 0, memory_order_release);
}

/* Makes the key invalid, and waits until nobody who is alive holds the slot. */
void region_withdraw(struct sim_slot *slot);

#endif
