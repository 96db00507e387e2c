// SPDX-License-Identifier: BSD-2-Clause
/*
 * When a work request runs, and when it completes.
 *
 * Ordinarily both happen inside the call that posts it. A request that is delayed, overtaken or
 * retried is copied to a list, where the event thread finds it.
 */
#include "base/clock.h"
#include "device/inflight.h"
#include "device/landing.h"
#include "device/lock.h"
#include "device/work.h"
#include "efasim.h"
#include "observe/trace.h"

#include <stdlib.h>

#define BUSY_DELAY (50 * MICROSECOND)
#define LOCK_DELAY (5 * MICROSECOND)
#define LONGEST_HOLD (200 * MICROSECOND) /* for a packet that nothing comes to overtake */
#define LONGEST_BACKOFF 6		 /* doublings of the RNR delay */
#define RETRANSMISSIONS 32
#define HOLD_INTERVAL MILLISECOND /* between looks at whether a held request is free */
#define TIMING_FAULTS                                                             \
	(1U << SIM_FAULT_DELAY | 1U << SIM_FAULT_REORDER | 1U << SIM_FAULT_HOLD | \
	 1U << SIM_FAULT_LINK)

struct sim_deferred {
	struct sim_work work;
	struct sim_wr wr;
	uint64_t due;
	uint64_t gives_up_at; /* set once the request has been lost */
	bool is_blocked;      /* the simulator was busy, and later requests to its QP wait for it */
	bool has_arrived;     /* the request has arrived, though no answer has */
	int32_t held_by;
	bool on_link;	 /* under `link`, the acknowledgement takes time too */
	uint32_t passes; /* how many packets may still overtake this one */
	bool finished;	 /* only the CQE is still to come */
	enum efa_status status;
	struct sim_deferred *earlier, *later;
};

static __attribute__((cold)) void note_failure(const struct sim_qp *qp, const struct sim_work *work,
					       enum efa_status status)
{
	sim_count(SIM_COUNT_ERRORS, 1);
	efasim_process_note_failure((struct sim_failure){ .node = nic_node(qp->device->nic_id),
							  .nic = nic_index(qp->device->nic_id),
							  .qp = qp->number,
							  .peer_node = nic_node(work->destination),
							  .peer_nic = nic_index(work->destination),
							  .peer_qp = work->wr->dest_qp,
							  .operation = work->wr->operation,
							  .packet = work->packet,
							  .status = (uint8_t)status },
				    status == EFA_FLUSHED ? 0 : work->stopped_by);
}

static inline void work_complete(struct sim_qp *qp, const struct sim_work *work,
				 enum efa_status status)
{
	const struct efa_cqe cqe = {
		.request_id = work->wr->request_id,
		.status = (uint8_t)status,
		.flags = (uint8_t)(EFA_CQE_SEND_QUEUE | work->wr->operation
								<< EFA_CQE_OPERATION_SHIFT),
		.qp = qp->number,
	};

	if (unlikely(status))
		note_failure(qp, work, status);
	if (work->landing_link)
		landing_await(work->landing_link, work->landing_position, qp, &cqe, work->inflight);
	else
		send_complete(qp, &cqe, work->inflight);
}

static void deferred_remove(struct sim_deferred_list *list, const struct sim_deferred *entry)
{
	*(entry->earlier ? &entry->earlier->later : &list->first) = entry->later;
	*(entry->later ? &entry->later->earlier : &list->last) = entry->earlier;
	atomic_fetch_sub_explicit(&engine.deferred, 1, memory_order_relaxed);
}

static void deferred_insert(struct sim_qp *qp, struct sim_deferred_list *list,
			    struct sim_deferred *entry, uint64_t delay)
{
	struct sim_deferred *earlier = list->last;

	atomic_fetch_add_explicit(&engine.deferred, 1, memory_order_relaxed);
	entry->due = efasim_now() + delay;
	while (earlier && earlier->due > entry->due)
		earlier = earlier->earlier;
	entry->earlier = earlier;
	entry->later = earlier ? earlier->later : list->first;
	*(earlier ? &earlier->later : &list->first) = entry;
	*(entry->later ? &entry->later->earlier : &list->last) = entry;
	if (!earlier)
		efasim_event_schedule(&qp->send.event, entry->due);
}

/* Copies @work to a new entry. If there is no memory, fails the request and returns NULL. */
static struct sim_deferred *defer_work(struct sim_qp *qp, const struct sim_work *work)
{
	struct sim_deferred *entry = malloc(sizeof(*entry));

	if (!entry) {
		work_complete(qp, work, EFA_INTERNAL_ERROR);
		return NULL;
	}
	*entry = (struct sim_deferred){ .work = *work, .wr = *work->wr };
	entry->work.wr = &entry->wr;
	return entry;
}

/* The NIC sends again until its time-out. Returns the wait, or 0 with the final *@status. */
static uint64_t retransmit(const struct sim_qp *qp, struct sim_deferred *entry,
			   enum efa_status *status)
{
	const uint64_t now = efasim_now(), timeout = qp->device->profile->timeout_ms * MILLISECOND;
	const struct sim_ah *ah = work_ah(qp, &entry->work);

	entry->has_arrived |= *status == SIM_UNANSWERED;
	if (!entry->gives_up_at)
		entry->gives_up_at = now + timeout;
	if (now < entry->gives_up_at)
		return smaller(entry->gives_up_at - now, timeout / RETRANSMISSIONS + 1);
	*status = ah && ah->has_answered ? EFA_UNRESPONSIVE : EFA_UNREACHABLE;
	if (sim_tracing())
		work_trace(qp, &entry->work, *status, 0);
	return 0;
}

/* Decides what follows an attempt, and takes over @entry. */
static void settle_attempt(struct sim_qp *qp, struct sim_deferred *entry, enum efa_status status)
{
	const struct sim_profile *profile = qp->device->profile;
	const bool is_lost = status == SIM_LOST || status == SIM_UNANSWERED;
	uint64_t delay = is_lost ? retransmit(qp, entry, &status) : 0;

	if (delay || status == SIM_BUSY) {
		delay = larger(delay, BUSY_DELAY);
	} else if (status == EFA_REMOTE_RNR && work_retries_rnr(qp, &entry->work)) {
		delay = profile->rnr_delay_us * MICROSECOND
			<< smaller(entry->work.retries++, LONGEST_BACKOFF);
	} else {
		entry->finished = true;
		entry->status = status;
		if (status == EFA_UNREACHABLE && !is_lost)
			delay = profile->timeout_ms * MILLISECOND;
		if (entry->on_link && entry->wr.operation != SIM_READ)
			delay += profile->latency_us * MICROSECOND;
		delay += entry->work.late_by;
	}
	if (delay) {
		/*
		 * The receiver has been woken to land the payload, and the link may not outlast the
		 * delay.
		 */
		entry->work.landing_link = NULL;
		deferred_insert(qp, &qp->send.waiting, entry, delay);
		return;
	}
	work_complete(qp, &entry->work, status);
	free(entry);
}

static bool goes_to(const struct sim_work *work, uint32_t destination, uint16_t qp_number)
{
	return work->destination == destination && work->wr->dest_qp == qp_number;
}

/*
 * Like settle_attempt(), for a request that no fault has delayed. Returns whether it is blocked
 * now.
 */
static bool settle_in_order(struct sim_qp *qp, struct sim_deferred *entry, enum efa_status status)
{
	const bool is_blocked = status == SIM_BUSY;

	qp->send.blocked += is_blocked - entry->is_blocked;
	entry->is_blocked = is_blocked;
	settle_attempt(qp, entry, status);
	return is_blocked;
}

/* Tries a blocked request again, and then those behind it until another is blocked. */
static void retry_blocked(struct sim_qp *qp, struct sim_deferred *blocked)
{
	const uint32_t destination = blocked->work.destination;
	const uint16_t qp_number = blocked->wr.dest_qp;
	bool is_blocked = settle_in_order(qp, blocked, work_execute(qp, &blocked->work, true));

	for (struct sim_deferred *entry = qp->send.behind.first, *next; entry && !is_blocked;
	     entry = next) {
		next = entry->later;
		if (!goes_to(&entry->work, destination, qp_number))
			continue;
		deferred_remove(&qp->send.behind, entry);
		is_blocked = settle_in_order(qp, entry, work_execute(qp, &entry->work, true));
	}
}

static __attribute__((noinline)) bool waits_behind_another(struct sim_qp *qp,
							   const struct sim_work *work)
{
	struct sim_deferred *entry = qp->send.waiting.first;

	while (entry &&
	       !(entry->is_blocked && goes_to(&entry->work, work->destination, work->wr->dest_qp)))
		entry = entry->later;
	if (!entry)
		return false;
	entry = defer_work(qp, work);
	if (entry)
		deferred_insert(qp, &qp->send.behind, entry, 0);
	return true;
}

static void resume_deferred(struct sim_qp *qp, struct sim_deferred_list *list,
			    struct sim_deferred *entry)
{
	deferred_remove(list, entry);
	if (entry->is_blocked) {
		retry_blocked(qp, entry);
	} else if (entry->finished) {
		work_complete(qp, &entry->work, entry->status);
		free(entry);
	} else if (entry->held_by && efasim_fault_count(entry->held_by) >= 0) {
		deferred_insert(qp, list, entry, HOLD_INTERVAL);
	} else {
		settle_attempt(qp, entry,
			       entry->has_arrived ? work_cross_network(qp, &entry->work, true) :
						    work_execute(qp, &entry->work, true));
	}
}

/*
 * Counts a later packet against the held ones, and releases each that has been overtaken enough.
 * The later packet counts even if it is held itself, so none is overtaken more often than allowed.
 */
static void release_overtaken(struct sim_qp *qp, const struct sim_deferred *newcomer)
{
	struct sim_deferred_list *list = &qp->send.overtaken;

	for (struct sim_deferred *entry = list->first, *next; entry; entry = next) {
		next = entry->later;
		if (entry != newcomer && !--entry->passes)
			resume_deferred(qp, list, entry);
	}
}

/* Returns the new entry if a fault defers @work. Sets @taken then, even if there was no memory. */
static struct sim_deferred *apply_timing_faults(struct sim_qp *qp, const struct sim_work *work,
						bool *taken)
{
	struct sim_effect effect;
	const bool held = work_fault_fires(qp, work, SIM_FAULT_HOLD, &effect);
	const bool delayed = held || work_fault_fires(qp, work, SIM_FAULT_DELAY, &effect);
	const int32_t held_by = held ? effect.rule : 0;
	uint64_t delay = delayed ? effect.amount * MICROSECOND : 0;
	const bool on_link = work_fault_fires(qp, work, SIM_FAULT_LINK, &effect);
	struct sim_deferred *entry;
	uint32_t passes = 0;

	if (on_link)
		delay += work_time_on_link(qp, work);
	if (!delayed && work_fault_fires(qp, work, SIM_FAULT_REORDER, &effect))
		passes = (uint32_t)(effect.random % (effect.amount + 1));
	/*
	 * On a link, a packet is overtaken by being delayed for as long as @passes full packets
	 * take.
	 */
	if (on_link)
		delay += passes * qp->device->profile->mtu * 8 / qp->device->profile->gbps;
	*taken = delayed || on_link || passes;
	entry = *taken ? defer_work(qp, work) : NULL;
	if (entry && (delayed || on_link)) {
		entry->held_by = held_by;
		entry->on_link = on_link;
		deferred_insert(qp, &qp->send.waiting, entry, delay);
	} else if (entry) {
		entry->passes = passes;
		deferred_insert(qp, &qp->send.overtaken, entry, LONGEST_HOLD);
	}
	return entry;
}

static void work_run_now(struct sim_qp *qp, struct sim_work *work)
{
	struct sim_deferred *entry;
	enum efa_status status;

	if (unlikely(qp->send.blocked) && waits_behind_another(qp, work))
		return;
	status = work_execute(qp, work, false);
	if (!status && !work->late_by) {
		work_complete(qp, work, status);
		return;
	}
	entry = defer_work(qp, work);
	if (entry)
		settle_in_order(qp, entry, status);
}

static __attribute__((noinline)) void submit_observed(struct sim_qp *qp, struct sim_work *work,
						      const char *call)
{
	const struct sim_wr *wr = work->wr;
	const struct sim_deferred *entry = NULL;
	struct sim_effect late;
	bool taken = false;

	work_note_packet(qp, work);
	if (sim_tracing())
		work->posted_at = sim_clock_peek();
	if (sim_checking_any() && !wr->is_inline)
		work->inflight = inflight_begin(
			qp, wr->sges, wr->sge_count,
			wr->operation == SIM_READ ? INFLIGHT_DESTINATION : INFLIGHT_SOURCE, call);
	work_signal_process(qp, work);
	if (work_fault_fires(qp, work, SIM_FAULT_LATE_COMPLETION, &late))
		work->late_by = late.amount * MICROSECOND;
	if (sim_faults_set(TIMING_FAULTS))
		entry = apply_timing_faults(qp, work, &taken);
	if (!taken)
		work_run_now(qp, work);
	if (qp->send.overtaken.first)
		release_overtaken(qp, entry);
	if (sim_faults_set(1U << SIM_FAULT_QP_REUSE))
		reuse_release(qp);
}

/* A WQE names its AH by number alone, so it goes wherever that number leads now. */
static inline struct sim_work number_work(struct sim_qp *qp, const struct sim_wr *wr)
{
	const struct sim_ah *ah = ah_find(qp->device, wr->ah);
	const bool is_valid = ah && ah->pd == qp->made.pd;

	sim_show(&qp->file->state.sends_posted, (uint32_t)qp->send.posted + 1);
	return (struct sim_work){ .wr = wr,
				  .destination = is_valid ? ah->destination : 0,
				  .ah_key = is_valid ? ah->key : 0,
				  .id = qp->send.posted++ };
}

void schedule_submit(struct sim_qp *qp, const struct sim_wr *wr, const char *call)
{
	struct sim_work work = number_work(qp, wr);

	if (sim_faults_set(UINT32_MAX) || sim_tracing() || sim_checking_any())
		submit_observed(qp, &work, call);
	else
		work_run_now(qp, &work);
}

void schedule_refuse(struct sim_qp *qp, const struct sim_wr *wr, enum efa_status status)
{
	struct sim_work work = number_work(qp, wr);

	if (sim_tracing()) {
		work.posted_at = sim_clock_peek();
		work_trace(qp, &work, status, 0);
	}
	work_complete(qp, &work, status);
}

static void run_due_work(struct sim_event *event, uint64_t now)
{
	struct sim_qp *qp = OWNER_OF(event, struct sim_qp, send.event);
	struct sim_deferred_list *lists[] = { &qp->send.overtaken, &qp->send.waiting };

	/* The lock's holder may be waiting for this event to end, so that it can destroy the QP. */
	if (!engine_try_lock()) {
		efasim_event_schedule(event, larger(now, efasim_now()) + LOCK_DELAY);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		// NOLINTBEGIN(clang-analyzer-unix.Malloc): resume_deferred() takes the entry off
		// the list
		while (lists[i]->first && lists[i]->first->due <= now)
			resume_deferred(qp, lists[i], lists[i]->first);
		// NOLINTEND(clang-analyzer-unix.Malloc)
		if (lists[i]->first)
			efasim_event_schedule(event, lists[i]->first->due);
	}
	landings_check(true);
	engine_unlock();
}

void schedule_init(struct sim_qp *qp)
{
	qp->send.event.run = run_due_work;
}

void schedule_visit(const struct sim_qp *qp,
		    void (*visit)(const struct sim_qp *qp, const struct sim_work *work))
{
	const struct sim_deferred_list *lists[] = { &qp->send.behind, &qp->send.overtaken,
						    &qp->send.waiting };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct sim_deferred *entry = lists[i]->last; entry;
		     entry = entry->earlier)
			if (!entry->finished && !entry->has_arrived)
				visit(qp, &entry->work);
}

void schedule_cancel(struct sim_qp *qp, bool flush)
{
	struct sim_deferred_list *lists[] = { &qp->send.overtaken, &qp->send.waiting,
					      &qp->send.behind };

	qp->send.blocked = 0;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (struct sim_deferred *entry = lists[i]->first, *next; entry; entry = next) {
			next = entry->later;
			deferred_remove(lists[i], entry);
			if (flush)
				work_complete(qp, &entry->work, EFA_FLUSHED);
			else if (entry->work.inflight)
				inflight_abandon(entry->work.inflight);
			free(entry);
		}
	}
}
