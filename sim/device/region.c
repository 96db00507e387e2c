// SPDX-License-Identifier: BSD-2-Clause
/*
 * An accessor writes its id and then reads the key; the owner clears the key and then reads the
 * ids. All four are sequentially consistent, so at least one of the two sees the other.
 */
#include "device/region.h"

#include "cluster/cluster.h"

#include <time.h>

static bool region_claim_accessor(_Atomic uint32_t *word, uint32_t from)
{
	return atomic_compare_exchange_strong(word, &from, sim_self()->id);
}

_Atomic uint32_t *region_hold(struct sim_slot *slot)
{
	_Atomic uint32_t *words = slot->accessors;

	for (int i = 0; i < 2 * SIM_ACCESSORS; i++) {
		_Atomic uint32_t *word = &words[i % SIM_ACCESSORS];
		const uint32_t holder = atomic_load_explicit(word, memory_order_relaxed);

		/* Only the second round asks the kernel who is dead. */
		if ((!holder || (i >= SIM_ACCESSORS && !efasim_member_alive(holder))) &&
		    region_claim_accessor(word, holder)) {
			atomic_thread_fence(memory_order_seq_cst);
			return word;
		}
	}
	return NULL;
}

/* The loop avoids nanosleep(), which intercept/ interposes to run the device. */
void region_withdraw(struct sim_slot *slot)
{
	atomic_store(&slot->key, 0);
	for (int i = 0; i < SIM_ACCESSORS; i++) {
		uint32_t holder;

		while ((holder = atomic_load(&slot->accessors[i])) && efasim_member_alive(holder))
			clock_nanosleep(CLOCK_REALTIME, 0,
					&(struct timespec){ 0, 20 * MICROSECOND }, NULL);
	}
}
