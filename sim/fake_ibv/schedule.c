// SPDX-License-Identifier: BSD-2-Clause
/*
 * When a work request runs, and when it completes.
 *
 * Ordinarily both happen inside the call that posts it. A request that is delayed, overtaken or
 * retried is copied to a list, where the event thread finds it.
 */
#include "core/clock.h"
#include "core/efasim.h"
#include "core/trace.h"
#include "fake_ibv/cq.h"
#include "fake_ibv/qp.h"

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
	uint64_t due;
	uint32_t retries;
	uint64_t gives_up_at; /* set once it has been lost */
	bool has_arrived;     /* though no answer has */
	int32_t held_by;
	bool on_link;	 /* so its acknowledgement takes time too */
	uint32_t passes; /* packets that may still overtake it */
	bool finished;	 /* only its completion is still to come */
	enum efa_status status;
	struct sim_deferred *earlier, *later;
};

static __attribute__((cold)) void note_failure(const struct sim_qp *qp, const struct sim_work *work,
					       enum efa_status status)
{
	sim_count(SIM_COUNT_ERRORS, 1);
	efasim_process_note_failure((struct sim_failure){ .node = nic_node(qp->context->nic_id),
							  .nic = nic_index(qp->context->nic_id),
							  .qp = qp->number,
							  .peer_node = nic_node(work->destination),
							  .peer_nic = nic_index(work->destination),
							  .peer_qp = work->qp_number,
							  .operation = work->operation,
							  .packet = work->packet,
							  .status = (uint8_t)status });
}

static void complete(struct sim_qp *qp, const struct sim_work *work, enum efa_status status)
{
	struct sim_send_queue *send = &qp->send;
	const uint32_t completed = atomic_load_explicit(&send->completed, memory_order_relaxed);

	if (unlikely(status))
		note_failure(qp, work, status);
	send->sent[completed & (send->depth - 1)] =
		(struct sim_sent){ work->wr_id, work->loan, (uint8_t)status, work->operation };
	sim_show(&qp_shown(qp)->sends_completed, completed + 1);
	atomic_store_explicit(&send->completed, completed + 1, memory_order_release);
	if (qp->verbs.qp_base.send_cq->channel)
		cq_notify(cq_of(qp->verbs.qp_base.send_cq));
}

static void take_out(struct sim_deferred_list *list, const struct sim_deferred *entry)
{
	*(entry->earlier ? &entry->earlier->later : &list->first) = entry->later;
	*(entry->later ? &entry->later->earlier : &list->last) = entry->earlier;
}

static void put_in(struct sim_qp *qp, struct sim_deferred_list *list, struct sim_deferred *entry,
		   uint64_t delay)
{
	struct sim_deferred *earlier = list->last;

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

/* Returns NULL, having failed the request, if there is no memory to keep it in. */
static struct sim_deferred *defer(struct sim_qp *qp, const struct sim_work *work)
{
	struct sim_deferred *entry = malloc(sizeof(*entry));

	if (entry)
		*entry = (struct sim_deferred){ .work = *work };
	else
		complete(qp, work, EFA_INTERNAL_ERROR);
	return entry;
}

/* The NIC sends again until its time-out. Returns the wait, or 0 with the final *@status. */
static uint64_t retransmit(const struct sim_qp *qp, struct sim_deferred *entry,
			   enum efa_status *status)
{
	const uint64_t now = efasim_now(), timeout = qp->context->profile->timeout_ms * MILLISECOND;

	entry->has_arrived |= *status == SIM_UNANSWERED;
	if (!entry->gives_up_at)
		entry->gives_up_at = now + timeout;
	if (now < entry->gives_up_at)
		return smaller(entry->gives_up_at - now, timeout / RETRANSMISSIONS + 1);
	*status = links_have_reached(&qp->send.links, entry->work.destination) ? EFA_UNRESPONSIVE :
										 EFA_UNREACHABLE;
	if (sim_tracing())
		work_trace(qp, &entry->work, *status, 0);
	return 0;
}

/* Decides what follows an attempt, and takes over @entry. */
static void settle(struct sim_qp *qp, struct sim_deferred *entry, enum efa_status status)
{
	const struct sim_profile *profile = qp->context->profile;
	struct sim_effect late;
	const bool is_lost = status == SIM_LOST || status == SIM_UNANSWERED;
	uint64_t delay = is_lost ? retransmit(qp, entry, &status) : 0;

	if (delay || status == SIM_BUSY) {
		delay = larger(delay, BUSY_DELAY);
	} else if (status == EFA_REMOTE_NOT_READY &&
		   (qp->rnr_retry == EFA_RETRY_FOR_EVER || entry->retries < qp->rnr_retry)) {
		delay = profile->rnr_delay_us * MICROSECOND
			<< smaller(entry->retries++, LONGEST_BACKOFF);
	} else {
		entry->finished = true;
		entry->status = status;
		if (status == EFA_UNREACHABLE && !is_lost)
			delay = profile->timeout_ms * MILLISECOND;
		if (entry->on_link && entry->work.operation != SIM_READ)
			delay += profile->latency_us * MICROSECOND;
		if (work_meets(qp, &entry->work, SIM_FAULT_LATE_COMPLETION, &late))
			delay += late.amount * MICROSECOND;
	}
	if (delay) {
		put_in(qp, &qp->send.waiting, entry, delay);
		return;
	}
	complete(qp, &entry->work, status);
	free(entry);
}

static void resume(struct sim_qp *qp, struct sim_deferred_list *list, struct sim_deferred *entry)
{
	take_out(list, entry);
	if (entry->finished) {
		complete(qp, &entry->work, entry->status);
		free(entry);
	} else if (entry->held_by && efasim_fault_count(entry->held_by) >= 0) {
		put_in(qp, list, entry, HOLD_INTERVAL);
	} else {
		settle(qp, entry,
		       entry->has_arrived ? work_cross_network(qp, &entry->work) :
					    execute(qp, &entry->work, true));
	}
}

/*
 * Counts a later packet against those that are held, and lets go of each that has been passed
 * enough. It is counted even if it is held itself, so none is passed more often than it may be.
 */
static void release_overtaken(struct sim_qp *qp, const struct sim_deferred *newcomer)
{
	struct sim_deferred_list *list = &qp->send.overtaken;

	for (struct sim_deferred *entry = list->first, *next; entry; entry = next) {
		next = entry->later;
		if (entry != newcomer && !--entry->passes)
			resume(qp, list, entry);
	}
}

/* Returns the entry if a fault put the request off. Sets @taken even if it was lost instead. */
static struct sim_deferred *put_off(struct sim_qp *qp, const struct sim_work *work, bool *taken)
{
	struct sim_effect effect;
	const bool held = work_meets(qp, work, SIM_FAULT_HOLD, &effect);
	const bool delayed = held || work_meets(qp, work, SIM_FAULT_DELAY, &effect);
	const int32_t held_by = held ? effect.rule : 0;
	uint64_t delay = delayed ? effect.amount * MICROSECOND : 0;
	const bool on_link = work_meets(qp, work, SIM_FAULT_LINK, &effect);
	struct sim_deferred *entry;
	uint32_t passes = 0;

	if (on_link)
		delay += work_time_on_link(qp, work);
	if (!delayed && work_meets(qp, work, SIM_FAULT_REORDER, &effect))
		passes = (uint32_t)(effect.random % (effect.amount + 1));
	/* On a link, a packet is overtaken by being as late as that many full ones are long. */
	if (on_link)
		delay += passes * qp->context->profile->mtu * 8 / qp->context->profile->gbps;
	*taken = delayed || on_link || passes;
	entry = *taken ? defer(qp, work) : NULL;
	if (entry && (delayed || on_link)) {
		entry->held_by = held_by;
		entry->on_link = on_link;
		put_in(qp, &qp->send.waiting, entry, delay);
	} else if (entry) {
		entry->passes = passes;
		put_in(qp, &qp->send.overtaken, entry, LONGEST_HOLD);
	}
	return entry;
}

static void run_now(struct sim_qp *qp, struct sim_work *work)
{
	const enum efa_status status = execute(qp, work, false);
	struct sim_deferred *entry;

	if (!status && !sim_faults_set(1U << SIM_FAULT_LATE_COMPLETION)) {
		complete(qp, work, status);
		return;
	}
	entry = defer(qp, work);
	if (entry)
		settle(qp, entry, status);
}

static __attribute__((noinline)) void submit_observed(struct sim_qp *qp, struct sim_work *work,
						      const char *call)
{
	const struct sim_deferred *entry = NULL;
	bool taken = false;

	work_note_packet(qp, work);
	if (sim_tracing())
		work->posted_at = sim_clock_peek();
	if (sim_checking_any() && !work->is_inline)
		work->loan = loan_open(qp, work->sges, work->sge_count, work->operation != SIM_READ,
				       call);
	work_strike_process(qp, work);
	if (sim_faults_set(TIMING_FAULTS))
		entry = put_off(qp, work, &taken);
	if (!taken)
		run_now(qp, work);
	if (qp->send.overtaken.first)
		release_overtaken(qp, entry);
	if (sim_faults_set(1U << SIM_FAULT_QP_REUSE))
		reuse_release(qp);
}

void schedule_submit(struct sim_qp *qp, struct sim_work *work, const char *call)
{
	if (sim_faults_set(UINT32_MAX) || sim_tracing() || sim_checking_any())
		submit_observed(qp, work, call);
	else
		run_now(qp, work);
}

static void run_due(struct sim_event *event, uint64_t now)
{
	struct sim_qp *qp = OWNER_OF(event, struct sim_qp, send.event);
	struct sim_deferred_list *lists[] = { &qp->send.overtaken, &qp->send.waiting };

	/* The holder may be this very thread, polling in the middle of a batch. */
	if (!sim_try_lock(&qp->send.lock)) {
		efasim_event_schedule(event, larger(now, efasim_now()) + LOCK_DELAY);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		// NOLINTBEGIN(clang-analyzer-unix.Malloc): resume() takes the entry off the list
		while (lists[i]->first && lists[i]->first->due <= now)
			resume(qp, lists[i], lists[i]->first);
		// NOLINTEND(clang-analyzer-unix.Malloc)
		if (lists[i]->first)
			efasim_event_schedule(event, lists[i]->first->due);
	}
	sim_unlock(&qp->send.lock);
}

void schedule_init(struct sim_qp *qp)
{
	qp->send.event.run = run_due;
}

void schedule_visit(const struct sim_qp *qp,
		    void (*visit)(const struct sim_qp *qp, const struct sim_work *work))
{
	const struct sim_deferred_list *lists[] = { &qp->send.overtaken, &qp->send.waiting };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct sim_deferred *entry = lists[i]->last; entry;
		     entry = entry->earlier)
			if (!entry->finished && !entry->has_arrived)
				visit(qp, &entry->work);
}

void schedule_cancel(struct sim_qp *qp, bool flush)
{
	struct sim_deferred_list *lists[] = { &qp->send.overtaken, &qp->send.waiting };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (struct sim_deferred *entry = lists[i]->first, *next; entry; entry = next) {
			next = entry->later;
			if (flush)
				complete(qp, &entry->work, EFA_FLUSHED);
			free(entry);
		}
		*lists[i] = (struct sim_deferred_list){ 0 };
	}
}
