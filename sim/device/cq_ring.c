// SPDX-License-Identifier: BSD-2-Clause
#include "device/cq_ring.h"

#include "device/channel.h"
#include "device/doorbells.h"
#include "device/inflight.h"
#include "device/lock.h"
#include "device/mistake.h"
#include "device/wakeup.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The doorbell is read this often: its count has 16 bits, and `efasim status` lags behind it. */
#define ENTRIES_BETWEEN_READS 32

/* A consumer index that is up to this far past the producer's is a mistake, and not an old one. */
#define INDEX_SLACK 4096

struct sim_held_cqe {
	struct efa_cqe cqe;
	struct sim_inflight *inflight;
	struct sim_held_cqe *next;
};

_Atomic uint32_t cqs_holding;

static struct sim_cq *cqs;

void cqs_add(struct sim_cq *cq)
{
	cq->next = cqs;
	cqs = cq;
}

void cqs_remove(const struct sim_cq *cq)
{
	for (struct sim_cq **link = &cqs; *link; link = &(*link)->next) {
		if (*link == cq) {
			*link = cq->next;
			break;
		}
	}
}

/*
 * The owner sets an alarm and then drains; a sender appends and then reads the alarm. So at least
 * one of the two sees the other's store.
 */
void cq_set_alarms(const struct sim_cq *cq)
{
	for (uint32_t i = 0; i < doorbell_table.count; i++) {
		const struct sim_qp *qp = rings_qp_at((uint16_t)i);

		if (!qp || qp->made.receive_cq != cq)
			continue;
		atomic_store(&qp->file->unattended, qp->rings.unattended);
		atomic_store(&qp->file->alarm, cq->armed || cq->unattended ||
						       qp->rings.unattended || qp->has_counters);
	}
	atomic_thread_fence(memory_order_seq_cst);
}

static void show_one_more(_Atomic uint32_t *polled, const _Atomic uint32_t *limit)
{
	if (sim_shown_between(limit, polled))
		sim_bump(polled);
}

/* Tells `efasim status` that the program has read @cqe. */
static void show_polled(const struct sim_cq *cq, const struct efa_cqe *cqe)
{
	const struct sim_qp *qp = rings_qp_at(nic_table(cq->device->nic, SIM_QP)[cqe->qp].qp.index);
	struct sim_queue_state *shown;

	/* The entry may have outlived its QP. */
	if (!qp || qp->device != cq->device || qp->number != cqe->qp)
		return;
	shown = &qp->file->state;
	if (cqe->flags & EFA_CQE_SEND_QUEUE) {
		show_one_more(&shown->sends_polled, &shown->sends_completed);
		return;
	}
	if (cqe->status != EFA_FLUSHED && cqe->status != SIM_POST_FAILED)
		sim_bump(&shown->arrivals_polled);
	if (!(cqe->flags & EFA_CQE_UNSOLICITED))
		show_one_more(&shown->receives_polled, &shown->receives_posted);
}

static struct efa_cqe *cqe_at(const struct sim_cq *cq, const struct sim_sub_cq *ring,
			      uint32_t position)
{
	return (struct efa_cqe *)(ring->entries +
				  (size_t)(position & (cq->depth - 1)) * cq->entry_size);
}

/* The doorbell counts for all sub-CQs together, and libefa takes from them in turn. */
static void cq_consume_one(struct sim_cq *cq)
{
	struct sim_sub_cq *ring;

	do {
		ring = &cq->sub_cqs[cq->turn];
		cq->turn = (cq->turn + 1) & (sim_device_sub_cqs(cq->device) - 1);
	} while (ring->consumed == ring->produced);
	show_polled(cq, cqe_at(cq, ring, ring->consumed++));
	cq->consumed++;
}

void cq_consume_to(struct sim_cq *cq, uint32_t count)
{
	while ((int32_t)(count - cq->consumed) > 0 && cq->consumed != cq->produced)
		cq_consume_one(cq);
}

static void cq_note_consumer_index(struct sim_cq *cq, uint16_t count)
{
	const uint16_t behind = (uint16_t)(cq->produced - count);

	if (behind > cq->depth * sim_device_sub_cqs(cq->device) + INDEX_SLACK &&
	    behind > UINT16_MAX - INDEX_SLACK)
		ring_mistake(
			NULL,
			"the doorbell of CQ %u counts %u consumed entries, where %u have been written",
			cq->number, count, cq->produced & UINT16_MAX);
	else
		cq_consume_to(cq, cq->produced - behind);
}

static void cq_raise_event(struct sim_cq *cq)
{
	cq->armed = false;
	cq->events += channel_write(cq->channel, cq->event_name);
	cq_set_alarms(cq);
}

void cq_mark_armed(struct sim_cq *cq)
{
	if (cq->channel < 0) {
		ring_mistake(NULL, "CQ %u is armed, but was made without a completion channel",
			     cq->number);
		return;
	}
	cq->armed = true;
	cq_set_alarms(cq);
	if (cq->produced != cq->consumed)
		cq_raise_event(cq);
}

/* Returns whether the doorbell had a new value. */
static bool cq_take_doorbell(struct sim_cq *cq)
{
	if (!cq->doorbell ||
	    atomic_load_explicit(cq->doorbell, memory_order_relaxed) == CQ_DOORBELL_IS_READ)
		return false;
	cq->last_doorbell = atomic_exchange(cq->doorbell, CQ_DOORBELL_IS_READ);
	if (cq->last_doorbell & EFA_CQ_DOORBELL_RESERVED)
		ring_mistake(NULL, "the doorbell of CQ %u has reserved bits set: %#x", cq->number,
			     cq->last_doorbell);
	cq_note_consumer_index(cq, (uint16_t)cq->last_doorbell);
	return true;
}

/*
 * A poll stores to the doorbell without the arming bit, and so may hide an arming that the device
 * has not seen yet. With @may_be_hidden, a program that has read all its events is assumed to have
 * armed the CQ: an event too many does no harm, and one too few is a hang. The device may have
 * read that store earlier, for its count alone.
 */
bool cq_read_doorbell(struct sim_cq *cq, bool may_be_hidden)
{
	const bool assumes_arming = may_be_hidden || cq->unattended;
	bool is_armed, has_read_all_events;

	if (!cq_take_doorbell(cq) && !(may_be_hidden && cq->may_hide_arming))
		return false;
	is_armed = cq->last_doorbell & EFA_CQ_DOORBELL_ARM;
	has_read_all_events =
		!((cq->last_doorbell >> EFA_CQ_DOORBELL_EVENTS_SHIFT ^ cq->events) & 3);
	cq->may_hide_arming = !assumes_arming && !is_armed;
	if (!is_armed && !(assumes_arming && cq->channel >= 0 && has_read_all_events))
		return false;
	cq_mark_armed(cq);
	return true;
}

/*
 * Returns false if the ring is known to be full, which loses the new CQE. If the program reads the
 * ring itself, that is known only when it has not polled for a whole lap: libefa and the stock
 * provider both leave the doorbell alone after a poll that read to the end. In doubt the device
 * writes the CQE.
 */
static __attribute__((noinline)) bool cq_make_room(struct sim_cq *cq, struct sim_sub_cq *ring)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	cq_read_doorbell(cq, false);
	if (cq->exposed && ring->produced - ring->consumed >= cq->capacity)
		cq_consume_to(cq, cq->unattended ? cq->produced : cq->produced_at_poll);
	if (ring->produced - ring->consumed < cq->capacity)
		return true;
	sim_count(SIM_COUNT_LOST_COMPLETIONS, 1);
	if (!atomic_flag_test_and_set(&said))
		efasim_say(
			"a completion queue of %u entries has overrun, and loses what comes next",
			cq->capacity);
	return false;
}

static inline void cq_push(struct sim_cq *cq, const struct efa_cqe *cqe)
{
	const bool second = cqe->flags & EFA_CQE_RECEIVE_QUEUE && cq->sub_cqs[1].entries;
	struct sim_sub_cq *ring = &cq->sub_cqs[second];
	struct efa_cqe *entry = cqe_at(cq, ring, ring->produced);
	const uint32_t polls = atomic_load_explicit(&engine.polls, memory_order_relaxed);
	const size_t rest = offsetof(struct efa_cqe, qp);

	if (cq->polls != polls) {
		cq->polls = polls;
		cq->produced_at_poll = cq->produced;
	}
	if (unlikely(cq->channel >= 0 || !(cq->produced % ENTRIES_BETWEEN_READS)))
		cq_read_doorbell(cq, false);
	if (unlikely(ring->produced - ring->consumed >= cq->capacity) && !cq_make_room(cq, ring))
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
		cq_raise_event(cq);
}

void cq_write_held(struct sim_cq *cq)
{
	if (!cq->held)
		return;
	for (struct sim_held_cqe *held; (held = cq->held); free(held)) {
		cq->held = held->next;
		if (held->inflight)
			inflight_end(held->inflight);
		cq_push(cq, &held->cqe);
	}
	cq->held_end = &cq->held;
	atomic_fetch_sub(&cqs_holding, 1);
}

/* A load from a ring cannot return an error, so a poll that a fault fails finds nothing new. */
static void cq_release_held(struct sim_cq *cq)
{
	if (!cq->exposed || !sim_faults_set(1U << SIM_FAULT_FAIL) ||
	    !device_call_fails(cq->device, "ibv_poll_cq", "ibv_start_poll"))
		cq_write_held(cq);
	else if (cq->held && cq->armed)
		watcher_hurry();
}

/* Holds @cqe back until the next poll. Returns false if there is no memory to keep it in. */
static __attribute__((noinline)) bool cq_hold_cqe(struct sim_cq *cq, const struct efa_cqe *cqe,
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
		cq_read_doorbell(cq, false);
	if (cq->armed || cq->unattended)
		cq_release_held(cq);
	return true;
}

void cq_write(struct sim_cq *cq, const struct efa_cqe *cqe, struct sim_inflight *inflight)
{
	if (unlikely(inflight || cq->held ||
		     (cq->exposed && sim_faults_set(1U << SIM_FAULT_FAIL)))) {
		if (cq_hold_cqe(cq, cqe, inflight))
			return;
		if (inflight)
			inflight_end(inflight);
	}
	cq_push(cq, cqe);
}

/* A count gives the buffers back to the program, which may never read the CQE. */
void cq_write_counted(struct sim_cq *cq, const struct efa_cqe *cqe, struct sim_inflight *inflight,
		      struct sim_comp_counter *counter)
{
	if (counter && inflight)
		inflight_end(inflight);
	cq_write(cq, cqe, counter ? NULL : inflight);
	count_operation(counter, cqe->status);
}

void cqs_release(const void *poller)
{
	for (struct sim_cq *cq = cqs; cq; cq = cq->next) {
		if (cq == poller)
			cq_write_held(cq);
		else if ((!poller || cq->domain == poller) && cq->exposed)
			cq_release_held(cq);
	}
}

void cqs_release_unwatched(void)
{
	for (struct sim_cq *cq = cqs; cq && atomic_load(&cqs_holding); cq = cq->next)
		if (cq->held && (cq->armed || cq->unattended || watcher_sees_closing()))
			cq_release_held(cq);
}

void cqs_read_doorbells(void)
{
	for (struct sim_cq *cq = cqs; cq; cq = cq->next)
		cq_read_doorbell(cq, false);
}

void cqs_assume_armed(const void *poller)
{
	for (struct sim_cq *cq = cqs; cq; cq = cq->next)
		if ((!poller || cq->domain == poller) && cq->exposed)
			cq_read_doorbell(cq, true);
}

static void cq_ring_after_fork_in_child(void)
{
	cqs = NULL;
	cqs_holding = 0;
}

__attribute__((constructor)) static void cq_ring_on_load(void)
{
	pthread_atfork(NULL, NULL, cq_ring_after_fork_in_child);
}
