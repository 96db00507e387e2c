// SPDX-License-Identifier: BSD-2-Clause
#include "device/rings.h"

#include "device/mistake.h"
#include "device/receive.h"
#include "device/wakeup.h"
#include "device/work.h"
#include "device/wqe.h"

#include <string.h>

#define LONGEST_UNRUNG SECOND

int rings_open(struct sim_qp *qp)
{
	const struct sim_qp_request *made = &qp->made;
	int error;

	qp->rings.receive_offset =
		round_up((uint64_t)made->send_depth * made->wqe_size, efasim_page_size());
	error = bar_allocate(&qp->rings.memory,
			     qp->rings.receive_offset +
				     made->descriptors * sizeof(struct efa_descriptor));
	return error ? error : doorbells_allocate(qp);
}

void rings_close(struct sim_qp *qp, bool inherited)
{
	bar_free(&qp->rings.memory, inherited);
	doorbells_free(qp);
}

void rings_reset(struct sim_qp *qp)
{
	if (qp->rings.sends || qp->rings.descriptors)
		memset(qp->rings.memory.bytes, 0, qp->rings.memory.size);
	qp->rings.sends = 0;
	qp->rings.descriptors = 0;
	qp->rings.broken = false;
	doorbells_clear(qp->index);
}

static const struct efa_wqe *wqe_at(const struct sim_qp *qp, uint32_t position)
{
	return (const struct efa_wqe *)(qp->rings.memory.bytes +
					(size_t)(position & (qp->made.send_depth - 1)) *
						qp->made.wqe_size);
}

/* The phase is 0 on the first lap, and flips on each. */
static unsigned int phase_at(const struct sim_qp *qp, uint32_t position)
{
	return !!(position & qp->made.send_depth);
}

/* The program may be writing the WQE while this reads it, so ThreadSanitizer is turned off here. */
__attribute__((no_sanitize("thread"))) static bool is_written(const struct sim_qp *qp,
							      uint32_t position)
{
	const volatile struct efa_wqe *wqe = wqe_at(qp, position);

	return wqe->ctrl1 & EFA_WQE_META && (wqe->ctrl2 & EFA_WQE_PHASE) == phase_at(qp, position);
}

/*
 * Reports a broken ring. The device cannot know what the program meant, so it stops reading that
 * QP's rings.
 */
#define BREAK(qp, call, format, ...)                                                               \
	do {                                                                                       \
		(qp)->rings.broken = true;                                                         \
		ring_mistake(call, "QP %u of %s stops: " format, (qp)->number, (qp)->device->name, \
			     __VA_ARGS__);                                                         \
	} while (0)

/* Returns how many entries a doorbell adds, if that many can follow the @busy ones. */
static uint32_t count_rung(struct sim_qp *qp, const char *ring, uint32_t doorbell, uint16_t taken,
			   uint32_t busy, uint32_t depth, const char *call)
{
	const uint16_t count = (uint16_t)(doorbell - taken);

	if (doorbell > UINT16_MAX)
		BREAK(qp, call, "its %s doorbell was rung with %u, but the count wraps at 65,536",
		      ring, doorbell);
	else if (count > depth && count > INT16_MAX)
		BREAK(qp, call, "its %s doorbell went backwards, from a count of %u to %u", ring,
		      taken, doorbell);
	else if (busy + count > depth)
		BREAK(qp, call,
		      "its %s doorbell went from a count of %u to %u, which puts %u entries in flight on a ring of %u",
		      ring, taken, doorbell, busy + count, depth);
	return qp->rings.broken ? 0 : count;
}

/* A `fail` fault counts each doorbell as one call. Returns the fault's errno, or 0. */
static int post_fails(const struct sim_qp *qp, const char *name, const char *alias)
{
	int error;

	if (!sim_faults_set(1U << SIM_FAULT_FAIL) || rings_are_by_verbs(qp))
		return 0;
	error = device_call_fails(qp->device, name, alias);
	if (error == ENOMEM)
		watcher_hurry();
	return error;
}

static void take_wqe(struct sim_qp *qp, bool fails, const char *call)
{
	const uint32_t position = qp->rings.sends++;
	const enum sim_qp_state state = qp->attributes.state;
	struct sim_wr wr;
	const char *flaw = wqe_decode(qp, wqe_at(qp, position), &wr);

	if (unlikely(state < SIM_QP_RTS) && !flaw)
		flaw = "was rung before its QP was ready to send";
	if (unlikely(flaw))
		ring_mistake(call, "send entry %u of QP %u of %s %s", position, qp->number,
			     qp->device->name, flaw);
	if (unlikely(flaw || fails || state == SIM_QP_ERROR))
		schedule_refuse(qp, &wr,
				flaw  ? EFA_INTERNAL_ERROR :
				fails ? SIM_POST_FAILED :
					EFA_FLUSHED);
	else
		schedule_submit(qp, &wr, call);
}

/*
 * take_sends() and take_receives() return false to leave the entries for later, as a post that
 * finds no room does.
 */
static bool take_sends(struct sim_qp *qp, uint32_t doorbell, const char *call)
{
	const uint32_t count = count_rung(qp, "send", doorbell, (uint16_t)qp->rings.sends,
					  (uint32_t)qp->send.posted - qp->send.completed,
					  qp->made.send_depth, call);
	const int error = count ? post_fails(qp, "ibv_wr_complete", "ibv_post_send") : 0;

	if (error == ENOMEM)
		return false;
	if (rings_are_by_verbs(qp))
		sim_count(SIM_COUNT_VERBS_POSTS, count);
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t position = qp->rings.sends;

		if (is_written(qp, position)) {
			take_wqe(qp, error, call);
		} else if (wqe_at(qp, position)->ctrl1 & EFA_WQE_META) {
			BREAK(qp, call,
			      "send entry %u has phase %u, and its lap has %u; either the phase is wrong, or the doorbell's count of %u passes what was written",
			      position, !phase_at(qp, position), phase_at(qp, position), doorbell);
			break;
		} else {
			BREAK(qp, call,
			      "send entry %u lacks bit 7 of its first control byte; either that is missing, or the doorbell's count of %u passes what was written",
			      position, doorbell);
			break;
		}
	}
	return true;
}

/*
 * Copies the next receive, of at most @rung descriptors. Returns their count, or 0 for a bad one.
 */
static uint32_t read_receive(struct sim_qp *qp, uint32_t rung, struct efa_descriptor *descriptors,
			     const char *call)
{
	const struct efa_descriptor *ring =
		(const void *)(qp->rings.memory.bytes + qp->rings.receive_offset);

	for (uint32_t place = 0; place < rung; place++) {
		const uint16_t position = qp->rings.descriptors++;
		const char *flaw;

		descriptors[place] = ring[position & (qp->made.descriptors - 1)];
		flaw = descriptor_check(qp, &descriptors[place], place);
		if (unlikely(flaw)) {
			BREAK(qp, call, "receive descriptor %u %s", position, flaw);
			return 0;
		}
		if (descriptors[place].key_and_flags & EFA_RECEIVE_LAST)
			return place + 1;
	}
	BREAK(qp, call,
	      "its receive doorbell's count of %u ends within a receive; it counts descriptors",
	      qp->rings.descriptors);
	return 0;
}

static bool take_receives(struct sim_qp *qp, uint32_t doorbell, const char *call)
{
	uint32_t left = count_rung(qp, "receive", doorbell, qp->rings.descriptors,
				   (uint16_t)(qp->receive.published - qp->receive.completed),
				   qp->made.descriptors, call);
	const int error = left ? post_fails(qp, "ibv_post_recv", NULL) : 0;
	struct efa_descriptor descriptors[SIM_MAX_SGES];

	if (error == ENOMEM)
		return false;
	for (uint32_t count; left && (count = read_receive(qp, left, descriptors, call));
	     left -= count) {
		if (unlikely(error || qp->attributes.state == SIM_QP_ERROR))
			receive_refuse(qp, descriptors->request_id,
				       error ? SIM_POST_FAILED : EFA_FLUSHED);
		else
			receive_publish(qp, descriptors, count, call);
	}
	return true;
}

static inline void
serve_doorbell(struct sim_qp *qp, _Atomic uint32_t *rung, _Atomic uint32_t *served,
	       bool (*take)(struct sim_qp *qp, uint32_t doorbell, const char *call),
	       const char *call)
{
	const uint32_t doorbell = atomic_load_explicit(rung, memory_order_acquire);

	if (doorbell != atomic_load_explicit(served, memory_order_relaxed) &&
	    (!qp || qp->rings.broken || take(qp, doorbell, call)))
		atomic_store_explicit(served, doorbell, memory_order_relaxed);
}

/* Receives go first, or a send to this process would miss a receive that was rung before it. */
void rings_serve(const char *call)
{
	struct sim_doorbell_table *table = &doorbell_table;
	const uint32_t count = atomic_load_explicit(&table->count, memory_order_relaxed);

	for (uint32_t i = 0; i < count; i++)
		serve_doorbell(table->qps[i], &table->rung[i].receive, &table->served[i].receive,
			       take_receives, call);
	for (uint32_t i = 0; i < count; i++)
		serve_doorbell(table->qps[i], &table->rung[i].send, &table->served[i].send,
			       take_sends, call);
}

static uint32_t count_unrung(const struct sim_qp *qp)
{
	uint32_t count = 0;

	if (!qp->rings.exposed || qp->rings.broken || doorbells_differ(qp->index))
		return 0;
	while (count < qp->made.send_depth && is_written(qp, qp->rings.sends + count))
		count++;
	return doorbells_differ(qp->index) ? 0 : count;
}

void rings_check_all_rung(const struct sim_qp *qp)
{
	const uint32_t count = count_unrung(qp);

	if (count)
		ring_mistake(
			NULL,
			"%u send entries of QP %u of %s were written, and their doorbell is not rung",
			count, qp->number, qp->device->name);
}

static void audit_qp(struct sim_qp *qp, uint64_t now)
{
	struct sim_ring_state *rings = &qp->rings;

	if (!count_unrung(qp)) {
		rings->unrung_since = 0;
	} else if (!rings->unrung_since || rings->unrung_position != rings->sends) {
		rings->unrung_since = now;
		rings->unrung_position = rings->sends;
	} else if (now > rings->unrung_since && now - rings->unrung_since >= LONGEST_UNRUNG) {
		rings_check_all_rung(qp);
		rings->unrung_since = SIM_FOREVER;
	}
}

void rings_audit(uint64_t now)
{
	for (uint32_t i = 0; i < doorbell_table.count; i++)
		if (doorbell_table.qps[i])
			audit_qp(doorbell_table.qps[i], now);
}
