// SPDX-License-Identifier: BSD-2-Clause
#include "device/inflight.h"

#include "device/pages.h"
#include "device/qp.h"

#include <pthread.h>
#include <stdlib.h>

struct part {
	const struct sim_slot *slot;
	struct sim_reach reach;
	const uint8_t *bytes;
};

struct sim_inflight {
	const struct sim_qp *qp;
	enum sim_inflight_kind kind;
	struct part parts[SIM_MAX_SGES];
	uint32_t count;
	bool watched; /* the buffers are still mapped, and had @hash when posted */
	bool closed;  /* one of the request's regions has been closed */
	uint64_t hash;
	struct sim_stack origin;
	struct sim_inflight *next, **link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_inflight *requests;
static __thread bool inside; /* printing a finding frees memory, which leads back here */

static void inflight_lock(void)
{
	inside = true;
	pthread_mutex_lock(&lock);
}

static void inflight_unlock(void)
{
	pthread_mutex_unlock(&lock);
	inside = false;
}

static uint64_t inflight_hash(const struct sim_inflight *request)
{
	uint64_t hash = 0;

	for (const struct part *part = request->parts; part < request->parts + request->count;
	     part++) {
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

static void check_reach(const struct sim_inflight *request, const struct sim_process *owner,
			const struct sim_slot *slot, const struct sim_reach *reach, bool read)
{
	const char *whose = owner->id == sim_self()->id ? "" : "the peer's ";
	const uint64_t offset = reach->address - slot->region.iova;
	const uint64_t address =
		slot->gpu == SIM_ANY ? (uintptr_t)slot->region.bytes + offset : reach->address;

	if (offset < atomic_load(&slot->region.stale_end) &&
	    offset + reach->length > atomic_load(&slot->region.stale_start))
		efasim_finding(
			SIM_CHECK_STALE, NULL, &request->origin,
			"%s%u bytes at %#lx were unmapped or remapped after they were registered, so the NIC uses the old pages",
			whose, reach->length, (unsigned long)address);
	if (read && efasim_check_is_unlanded(owner, address, reach->length))
		efasim_finding(
			SIM_CHECK_UNLANDED, NULL, &request->origin,
			"the NIC reads %s%u bytes at %#lx, where a CUDA copy has yet to land; synchronise its stream first",
			whose, reach->length, (unsigned long)address);
}

static bool region_covers(const struct sim_slot *slot, const struct sim_reach *reach)
{
	return slot && reach->length && slot_key(slot) == reach->key &&
	       range_within(reach->address, reach->length, slot->region.iova, slot->region.length);
}

struct sim_inflight *inflight_begin(const struct sim_qp *qp, const struct efa_sge *sges,
				    uint32_t count, enum sim_inflight_kind kind, const char *call)
{
	const bool read = kind == INFLIGHT_SOURCE;
	struct sim_inflight *request = calloc(1, sizeof(*request));

	if (!request)
		return NULL;
	request->qp = qp;
	request->kind = kind;
	request->watched = read && sim_checking(SIM_CHECK_CHANGED);
	efasim_stack_take(&request->origin, call);
	inflight_lock();
	for (const struct efa_sge *sge = sges; sge < sges + count; sge++) {
		struct part part = { .reach = { sge->address, sge->length, sge->key, qp->pd, 0 } };

		/* A bad key or range is no finding: the device always reports that. */
		part.slot = region_slot(qp->device->nic, part.reach.key);
		if (!region_covers(part.slot, &part.reach))
			continue;
		if (request->kind != INFLIGHT_RECEIVE)
			check_reach(request, sim_self(), part.slot, &part.reach, read);
		part.bytes = region_resolve(part.slot, &part.reach);
		if (part.bytes)
			request->parts[request->count++] = part;
	}
	request->hash = request->watched ? inflight_hash(request) : 0;
	request->next = requests;
	request->link = &requests;
	if (requests)
		requests->link = &request->next;
	requests = request;
	inflight_unlock();
	return request;
}

static void inflight_free(struct sim_inflight *request)
{
	*request->link = request->next;
	if (request->next)
		request->next->link = request->link;
	free(request);
}

void inflight_end(struct sim_inflight *request)
{
	inflight_lock();
	if (request->watched && inflight_hash(request) != request->hash)
		efasim_finding(
			SIM_CHECK_CHANGED, NULL, &request->origin,
			"%u bytes at %#lx changed while the NIC owned them; wait for the completion first",
			request->parts[0].reach.length,
			(unsigned long)request->parts[0].reach.address);
	inflight_free(request);
	inflight_unlock();
}

void inflight_check_landing(const struct sim_inflight *request, uint32_t length)
{
	inflight_lock();
	if (request->closed)
		efasim_finding(SIM_CHECK_CLOSED, NULL, &request->origin,
			       "a packet arrived for a receive whose region has been closed");
	for (uint32_t i = 0; i < request->count && length && !request->closed; i++) {
		struct sim_reach reach = request->parts[i].reach;

		reach.length = (uint32_t)smaller(reach.length, length);
		length -= reach.length;
		check_reach(request, sim_self(), request->parts[i].slot, &reach, false);
	}
	inflight_unlock();
}

void inflight_check_target(const struct sim_inflight *request, const struct sim_process *owner,
			   const struct sim_slot *slot, const struct sim_reach *reach)
{
	if (region_covers(slot, reach))
		check_reach(request, owner, slot, reach, reach->access == SIM_ACCESS_REMOTE_READ);
}

void inflight_abandon(struct sim_inflight *request)
{
	inflight_lock();
	inflight_free(request);
	inflight_unlock();
}

void inflight_disown(const struct sim_qp *qp)
{
	inflight_lock();
	for (struct sim_inflight *request = requests; request; request = request->next)
		request->watched &= request->qp != qp;
	inflight_unlock();
}

/* Programs often close a receive's region just before its QP, so that alone is no finding. */
void inflight_note_region_closed(const struct sim_slot *slot, const char *call)
{
	inflight_lock();
	for (struct sim_inflight *request = requests; request; request = request->next) {
		for (uint32_t i = 0; i < request->count && !request->closed; i++) {
			if (request->parts[i].slot != slot)
				continue;
			request->closed = true;
			request->watched = false;
			if (request->kind != INFLIGHT_RECEIVE)
				efasim_finding(
					SIM_CHECK_CLOSED, call, &request->origin,
					"the region of %u bytes at %#lx is closed while a work request uses them",
					request->parts[i].reach.length,
					(unsigned long)request->parts[i].reach.address);
		}
	}
	inflight_unlock();
}

static void note_memory_freed(const void *address, size_t length, const char *call)
{
	if (inside)
		return;
	inflight_lock();
	for (struct sim_inflight *request = requests; request; request = request->next) {
		for (uint32_t i = 0; i < request->count && !request->closed; i++) {
			const uintptr_t start = (uintptr_t)request->parts[i].bytes;

			if (start >= (uintptr_t)address + length ||
			    start + request->parts[i].reach.length <= (uintptr_t)address)
				continue;
			request->watched = false;
			efasim_finding(SIM_CHECK_FREED, call, &request->origin,
				       "%u bytes at %#lx are freed while the NIC owns them",
				       request->parts[i].reach.length, (unsigned long)start);
		}
	}
	inflight_unlock();
}

__attribute__((constructor(101))) static void inflight_on_load(void)
{
	pages_on_free(note_memory_freed);
	pthread_atfork(inflight_lock, inflight_unlock, inflight_unlock);
}
