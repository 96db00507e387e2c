// SPDX-License-Identifier: BSD-2-Clause
#include "device/cq.h"

#include "device/channel.h"
#include "device/engine.h"
#include "device/inflight.h"
#include "device/receive.h"
#include "device/rings.h"
#include "device/watcher.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The device leaves this in a doorbell that it has read, so that it can tell the next store. */
#define DOORBELL_IS_READ EFA_CQ_DOORBELL_RESERVED

/* The doorbell's count has 16 bits, so it is read at least this often. */
#define ENTRIES_BETWEEN_READS 4096

struct sim_held_cqe {
	struct efa_cqe cqe;
	struct sim_inflight *inflight;
	struct sim_held_cqe *next;
};

_Atomic uint32_t cqs_holding;

static struct sim_cq *cqs;

static int allocate_rings(struct sim_cq *cq, const struct sim_cq_request *request)
{
	const struct sim_device *device = cq->device;
	struct sim_site site = device_site(device, NULL);
	struct sim_effect limit;
	int error;

	site.demand = next_power_of_two(request->entries);
	cq->capacity =
		(uint32_t)(sim_fault_fires(SIM_FAULT_CQ_OVERRUN, &site, &limit) ? limit.amount :
										  site.demand);
	cq->depth = next_power_of_two(cq->capacity);
	cq->doorbell_offset =
		round_up((uint64_t)sim_device_sub_cqs(device) * cq->depth * cq->entry_size,
			 efasim_page_size());
	error = bar_allocate(&cq->memory, cq->doorbell_offset + sizeof(uint32_t));
	if (error)
		return error;
	for (size_t i = 0; i < sim_device_sub_cqs(device); i++)
		cq->sub_cqs[i].entries = cq->memory.bytes + i * cq->depth * cq->entry_size;
	if (request->channel >= 0 || device->profile->cq_doorbell) {
		cq->doorbell = (_Atomic uint32_t *)(cq->memory.bytes + cq->doorbell_offset);
		atomic_store(cq->doorbell, DOORBELL_IS_READ);
	}
	return 0;
}

static int start(struct sim_cq *cq, const struct sim_cq_request *request)
{
	const int number = device_claim(cq->device, SIM_CQ);
	int error;

	if (number < 0)
		return -number;
	cq->number = (uint32_t)number;
	error = allocate_rings(cq, request);
	if (!error && request->channel >= 0 && (cq->channel = channel_attach(request->channel)) < 0)
		error = errno;
	if (error) {
		bar_free(&cq->memory, false);
		device_release(cq->device, SIM_CQ, cq->number);
		return error;
	}
	cq->next = cqs;
	cqs = cq;
	return 0;
}

struct sim_cq *sim_cq_create(struct sim_device *device, const struct sim_cq_request *request,
			     const char *call)
{
	struct sim_cq *cq;
	int error;

	if (!request->entries || request->entries > device->profile->cq_entries ||
	    request->vector >= SIM_INTERRUPT_VECTORS ||
	    (request->entry_size != sizeof(struct efa_cqe) &&
	     (request->entry_size != EFA_SHORT_CQE_SIZE || request->reports_gid)))
		return fail_with(EINVAL);
	cq = malloc(sizeof(*cq));
	if (!cq)
		return NULL;
	*cq = (struct sim_cq){ .device = device,
			       .entry_size = request->entry_size,
			       .reports_gid = request->reports_gid,
			       .channel = -1,
			       .event_name = request->event_name,
			       .domain = sim_caller.domain,
			       .held_end = &cq->held };
	engine_begin_command();
	error = start(cq, request);
	engine_unlock();
	if (error) {
		free(cq);
		return fail_with(error);
	}
	efasim_check_made(cq, "a completion queue", call);
	return cq;
}

int sim_cq_destroy(struct sim_cq *cq, uint32_t *events_read)
{
	const bool inherited = sim_device_inherited(cq->device);

	engine_begin_command();
	if (cq->users) {
		engine_unlock();
		return EBUSY;
	}
	for (struct sim_cq **link = &cqs; *link; link = &(*link)->next) {
		if (*link == cq) {
			*link = cq->next;
			break;
		}
	}
	*events_read = cq->events;
	if (cq->channel >= 0)
		*events_read -= channel_detach(cq->channel, cq->event_name, !inherited);
	bar_free(&cq->memory, inherited);
	device_release(cq->device, SIM_CQ, cq->number);
	engine_unlock();
	efasim_check_destroyed(cq);
	free(cq);
	return 0;
}

void sim_cq_expose(struct sim_cq *cq)
{
	engine_lock();
	any_ring_exposed = cq->exposed = true;
	cq->unattended |= !sim_caller.domain;
	watcher_start();
	receive_set_alarms(cq);
	engine_unlock();
}

static struct efa_cqe *entry_at(const struct sim_cq *cq, const struct sim_sub_cq *ring,
				uint32_t position)
{
	return (struct efa_cqe *)(ring->entries +
				  (size_t)(position & (cq->depth - 1)) * cq->entry_size);
}

/* The doorbell counts for all sub-CQs together, and libefa takes from them in turn. */
static void consume_one(struct sim_cq *cq)
{
	struct sim_sub_cq *ring;

	do {
		ring = &cq->sub_cqs[cq->turn];
		cq->turn = (cq->turn + 1) & (sim_device_sub_cqs(cq->device) - 1);
	} while (ring->consumed == ring->produced);
	qp_show_polled(cq, entry_at(cq, ring, ring->consumed++));
	cq->consumed++;
}

static void consume_to(struct sim_cq *cq, uint32_t count)
{
	while ((int32_t)(count - cq->consumed) > 0 && cq->consumed != cq->produced)
		consume_one(cq);
}

static void note_report(struct sim_cq *cq, uint16_t count)
{
	const uint16_t behind = (uint16_t)(cq->produced - count);

	if (behind > cq->depth * sim_device_sub_cqs(cq->device) + ENTRIES_BETWEEN_READS &&
	    behind > UINT16_MAX - ENTRIES_BETWEEN_READS)
		ring_mistake(
			NULL,
			"the doorbell of CQ %u counts %u consumed entries, where %u have been written",
			cq->number, count, cq->produced & UINT16_MAX);
	else
		consume_to(cq, cq->produced - behind);
}

static void raise_event(struct sim_cq *cq)
{
	cq->armed = false;
	cq->events += channel_write(cq->channel, cq->event_name);
	receive_set_alarms(cq);
}

static void arm(struct sim_cq *cq)
{
	if (cq->channel < 0) {
		ring_mistake(NULL, "CQ %u is armed, but was made without a completion channel",
			     cq->number);
		return;
	}
	cq->armed = true;
	receive_set_alarms(cq);
	if (cq->produced != cq->consumed)
		raise_event(cq);
}

/*
 * A poll stores to the doorbell without the arming bit, and so may hide an arming that the device
 * has not seen yet. Where that @may_be_hidden, a program that has taken all its events is taken to
 * have armed the CQ: an event too many does no harm, and one too few is a hang.
 */
static bool read_doorbell(struct sim_cq *cq, bool may_be_hidden)
{
	uint32_t value;

	if (!cq->doorbell ||
	    atomic_load_explicit(cq->doorbell, memory_order_relaxed) == DOORBELL_IS_READ)
		return false;
	value = atomic_exchange(cq->doorbell, DOORBELL_IS_READ);
	if (value & EFA_CQ_DOORBELL_RESERVED)
		ring_mistake(NULL, "the doorbell of CQ %u has reserved bits set: %#x", cq->number,
			     value);
	note_report(cq, (uint16_t)value);
	may_be_hidden = (may_be_hidden || cq->unattended) && cq->channel >= 0 &&
			!((value >> EFA_CQ_DOORBELL_EVENTS_SHIFT ^ cq->events) & 3);
	if (!(value & EFA_CQ_DOORBELL_ARM) && !may_be_hidden)
		return false;
	arm(cq);
	return true;
}

uint32_t sim_cq_consumed(struct sim_cq *cq, uint32_t count)
{
	if (sim_device_inherited(cq->device))
		return count;
	engine_lock();
	read_doorbell(cq, false);
	consume_to(cq, count);
	count = cq->consumed;
	engine_unlock();
	return count;
}

void sim_cq_arm(struct sim_cq *cq)
{
	if (sim_device_inherited(cq->device))
		return;
	engine_lock();
	/* Another thread's poll may have overwritten the doorbell. */
	if (!read_doorbell(cq, false))
		arm(cq);
	engine_unlock();
	sim_before_sleep(cq, "ibv_req_notify_cq");
}

/*
 * A ring that is known to be full loses the new entry. Of a program that reads the ring itself,
 * that is known only if it has not polled for a whole lap: libefa and the stock provider both leave
 * the doorbell alone after a poll that read to the end. In doubt the device writes on.
 */
static __attribute__((noinline)) bool make_room(struct sim_cq *cq, struct sim_sub_cq *ring)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	read_doorbell(cq, false);
	if (cq->exposed && ring->produced - ring->consumed >= cq->capacity)
		consume_to(cq, cq->unattended ? cq->produced : cq->produced_at_poll);
	if (ring->produced - ring->consumed < cq->capacity)
		return true;
	sim_count(SIM_COUNT_LOST_COMPLETIONS, 1);
	if (!atomic_flag_test_and_set(&said))
		efasim_say(
			"a completion queue of %u entries has overrun, and loses what comes next",
			cq->capacity);
	return false;
}

static inline void push(struct sim_cq *cq, const struct efa_cqe *cqe)
{
	const bool second = cqe->flags & EFA_CQE_RECEIVE_QUEUE && cq->sub_cqs[1].entries;
	struct sim_sub_cq *ring = &cq->sub_cqs[second];
	struct efa_cqe *entry = entry_at(cq, ring, ring->produced);
	const uint32_t polls = atomic_load_explicit(&engine.polls, memory_order_relaxed);
	const size_t rest = offsetof(struct efa_cqe, qp);

	if (cq->polls != polls) {
		cq->polls = polls;
		cq->produced_at_poll = cq->produced;
	}
	if (unlikely(cq->channel >= 0 || !(cq->produced % ENTRIES_BETWEEN_READS)))
		read_doorbell(cq, false);
	if (unlikely(ring->produced - ring->consumed >= cq->capacity) && !make_room(cq, ring))
		return;
	entry->request_id = cqe->request_id;
	entry->status = cqe->status;
	memcpy((char *)entry + rest, (const char *)cqe + rest, EFA_SHORT_CQE_SIZE - rest);
	if (cq->entry_size == sizeof(*cqe))
		entry->source_gid = cqe->source_gid;
	/* The phase is 1 on the first lap. It is stored last, as it gives the entry away. */
	__atomic_store_n(&entry->flags, cqe->flags | !(ring->produced & cq->depth),
			 __ATOMIC_RELEASE);
	ring->produced++;
	cq->produced++;
	if (cqe->status != EFA_REMOTE_RNR)
		sim_bump(&engine.activity);
	if (unlikely(cq->armed))
		raise_event(cq);
}

void cq_write_held(struct sim_cq *cq)
{
	if (!cq->held)
		return;
	for (struct sim_held_cqe *held; (held = cq->held); free(held)) {
		cq->held = held->next;
		if (held->inflight)
			inflight_end(held->inflight);
		push(cq, &held->cqe);
	}
	cq->held_end = &cq->held;
	atomic_fetch_sub(&cqs_holding, 1);
}

/* A load from a ring cannot return an error, so a poll that a fault fails finds nothing new. */
static void release(struct sim_cq *cq)
{
	if (!cq->exposed || !sim_faults_set(1U << SIM_FAULT_FAIL) ||
	    !device_call_fails(cq->device, "ibv_poll_cq", "ibv_start_poll"))
		cq_write_held(cq);
	else if (cq->held && cq->armed)
		watcher_hurry();
}

/* Returns false if there is no memory to keep the entry in. */
static __attribute__((noinline)) bool hold(struct sim_cq *cq, const struct efa_cqe *cqe,
					   struct sim_inflight *inflight)
{
	struct sim_held_cqe *held = malloc(sizeof(*held));

	if (!held)
		return false;
	*held = (struct sim_held_cqe){ *cqe, inflight, NULL };
	if (!cq->held)
		atomic_fetch_add(&cqs_holding, 1);
	*cq->held_end = held;
	cq->held_end = &held->next;
	if (cq->channel >= 0)
		read_doorbell(cq, false);
	if (cq->armed || cq->unattended)
		release(cq);
	return true;
}

void cq_write(struct sim_cq *cq, const struct efa_cqe *cqe, struct sim_inflight *inflight)
{
	if (unlikely(inflight || cq->held ||
		     (cq->exposed && sim_faults_set(1U << SIM_FAULT_FAIL)))) {
		if (hold(cq, cqe, inflight))
			return;
		if (inflight)
			inflight_end(inflight);
	}
	push(cq, cqe);
}

void cqs_release(const void *poller)
{
	for (struct sim_cq *cq = cqs; cq; cq = cq->next) {
		if (cq == poller)
			cq_write_held(cq);
		else if ((!poller || cq->domain == poller) && cq->exposed)
			release(cq);
	}
}

void cqs_release_unwatched(void)
{
	for (struct sim_cq *cq = cqs; cq && atomic_load(&cqs_holding); cq = cq->next)
		if (cq->held && (cq->armed || cq->unattended || watcher_sees_closing()))
			release(cq);
}

void cqs_read_doorbells(void)
{
	for (struct sim_cq *cq = cqs; cq; cq = cq->next)
		read_doorbell(cq, false);
}

void cqs_assume_armed(const void *poller)
{
	for (struct sim_cq *cq = cqs; cq; cq = cq->next)
		if ((!poller || cq->domain == poller) && cq->exposed)
			read_doorbell(cq, true);
}

static void after_fork_in_child(void)
{
	cqs = NULL;
	cqs_holding = 0;
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}
