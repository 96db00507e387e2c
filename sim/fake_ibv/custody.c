// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/custody.h"

#include "fake_ibv/qp.h"

#include <stdlib.h>

#define POST_RECEIVE "ibv_post_recv"

struct part {
	const struct sim_slot *slot;
	struct sim_reach reach;
	const uint8_t *bytes;
};

struct sim_loan {
	const struct sim_qp *qp;
	struct part parts[SIM_MAX_SGES];
	uint32_t count;
	bool watched; /* its bytes are still there, and had this hash */
	bool closed;  /* one of its regions is */
	uint64_t hash;
	struct sim_stack origin;
	struct sim_loan *next, **link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_loan *loans;
static __thread bool inside; /* printing a finding frees memory, which leads back here */

static void enter(void)
{
	inside = true;
	pthread_mutex_lock(&lock);
}

static void leave(void)
{
	pthread_mutex_unlock(&lock);
	inside = false;
}

static bool is_receive(const struct sim_loan *loan)
{
	return !strcmp(loan->origin.call, POST_RECEIVE);
}

static uint64_t hash_of(const struct sim_loan *loan)
{
	uint64_t hash = 0;

	for (const struct part *part = loan->parts; part < loan->parts + loan->count; part++) {
		for (uint32_t at = 0; at < part->reach.length; at += sizeof(hash)) {
			uint64_t word = 0;

			if (part->reach.length - at >= sizeof(word))
				memcpy(&word, part->bytes + at, sizeof(word));
			else
				memcpy(&word, part->bytes + at, part->reach.length - at);
			hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
		}
	}
	return hash;
}

static void check_reach(const struct sim_loan *loan, const struct sim_process *owner,
			const struct sim_slot *slot, const struct sim_reach *reach, bool read)
{
	const char *whose = owner->id == sim_self()->id ? "" : "the peer's ";
	const uint64_t offset = reach->address - slot->region.iova;
	const uint64_t address =
		slot->gpu == SIM_ANY ? (uintptr_t)slot->region.bytes + offset : reach->address;

	if (offset < atomic_load(&slot->region.stale_end) &&
	    offset + reach->length > atomic_load(&slot->region.stale_start))
		efasim_finding(
			SIM_CHECK_STALE, NULL, &loan->origin,
			"%s%u bytes at %#lx were unmapped or remapped after they were registered, so the NIC uses the old pages",
			whose, reach->length, (unsigned long)address);
	if (read && efasim_check_is_unlanded(owner, address, reach->length))
		efasim_finding(
			SIM_CHECK_UNLANDED, NULL, &loan->origin,
			"the NIC reads %s%u bytes at %#lx, where a CUDA copy has yet to land; synchronise its stream first",
			whose, reach->length, (unsigned long)address);
}

static bool covers(const struct sim_slot *slot, const struct sim_reach *reach)
{
	return slot && reach->length && slot_key(slot) == reach->key &&
	       range_within(reach->address, reach->length, slot->region.iova, slot->region.length);
}

struct sim_loan *loan_open(const struct sim_qp *qp, const struct ibv_sge *sges, uint32_t count,
			   bool read, const char *call)
{
	struct sim_loan *loan = calloc(1, sizeof(*loan));

	if (!loan)
		return NULL;
	loan->qp = qp;
	loan->watched = read && sim_checking(SIM_CHECK_CHANGED);
	efasim_stack_take(&loan->origin, call);
	enter();
	for (const struct ibv_sge *sge = sges; sge < sges + count; sge++) {
		struct part part = { .reach = { sge->addr, sge->length, sge->lkey & 0xffffff,
						qp->pd, 0 } };

		/* A bad key or range is no finding: the device always reports that. */
		part.slot = region_slot(qp->nic, part.reach.key);
		if (!covers(part.slot, &part.reach))
			continue;
		if (!is_receive(loan))
			check_reach(loan, sim_self(), part.slot, &part.reach, read);
		part.bytes = region_resolve(part.slot, &part.reach);
		if (part.bytes)
			loan->parts[loan->count++] = part;
	}
	loan->hash = loan->watched ? hash_of(loan) : 0;
	loan->next = loans;
	loan->link = &loans;
	if (loans)
		loans->link = &loan->next;
	loans = loan;
	leave();
	return loan;
}

static void drop(struct sim_loan *loan)
{
	*loan->link = loan->next;
	if (loan->next)
		loan->next->link = loan->link;
	free(loan);
}

void loan_close(struct sim_loan *loan)
{
	enter();
	if (loan->watched && hash_of(loan) != loan->hash)
		efasim_finding(
			SIM_CHECK_CHANGED, NULL, &loan->origin,
			"%u bytes at %#lx changed while the NIC owned them; wait for the completion first",
			loan->parts[0].reach.length, (unsigned long)loan->parts[0].reach.address);
	drop(loan);
	leave();
}

void loan_check_landing(const struct sim_loan *loan, uint32_t length)
{
	enter();
	if (loan->closed)
		efasim_finding(SIM_CHECK_CLOSED, NULL, &loan->origin,
			       "a packet arrived for a receive whose region has been closed");
	for (uint32_t i = 0; i < loan->count && length && !loan->closed; i++) {
		struct sim_reach reach = loan->parts[i].reach;

		reach.length = (uint32_t)smaller(reach.length, length);
		length -= reach.length;
		check_reach(loan, sim_self(), loan->parts[i].slot, &reach, false);
	}
	leave();
}

void loan_check_target(const struct sim_loan *loan, const struct sim_process *owner,
		       const struct sim_slot *slot, const struct sim_reach *reach)
{
	if (covers(slot, reach))
		check_reach(loan, owner, slot, reach, reach->access == IBV_ACCESS_REMOTE_READ);
}

void loans_forget(const struct sim_qp *qp)
{
	enter();
	for (struct sim_loan *loan = loans, *next; loan; loan = next) {
		next = loan->next;
		if (loan->qp == qp)
			drop(loan);
	}
	leave();
}

/* Programs often close a receive's region just before its queue pair, so that alone is let pass. */
void loans_note_region_closed(const struct sim_slot *slot, const char *call)
{
	enter();
	for (struct sim_loan *loan = loans; loan; loan = loan->next) {
		for (uint32_t i = 0; i < loan->count && !loan->closed; i++) {
			if (loan->parts[i].slot != slot)
				continue;
			loan->closed = true;
			loan->watched = false;
			if (!is_receive(loan))
				efasim_finding(
					SIM_CHECK_CLOSED, call, &loan->origin,
					"the region of %u bytes at %#lx is closed while a work request uses them",
					loan->parts[i].reach.length,
					(unsigned long)loan->parts[i].reach.address);
		}
	}
	leave();
}

void loans_note_memory_freed(const void *address, size_t length, const char *call)
{
	if (inside)
		return;
	enter();
	for (struct sim_loan *loan = loans; loan; loan = loan->next) {
		for (uint32_t i = 0; i < loan->count && !loan->closed; i++) {
			const uintptr_t start = (uintptr_t)loan->parts[i].bytes;

			if (start >= (uintptr_t)address + length ||
			    start + loan->parts[i].reach.length <= (uintptr_t)address)
				continue;
			loan->watched = false;
			efasim_finding(SIM_CHECK_FREED, call, &loan->origin,
				       "%u bytes at %#lx are freed while the NIC owns them",
				       loan->parts[i].reach.length, (unsigned long)start);
		}
	}
	leave();
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(enter, leave, leave);
}
