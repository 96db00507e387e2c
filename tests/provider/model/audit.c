// SPDX-License-Identifier: BSD-2-Clause
#include "audit.h"

#include "buffers.h"
#include "ends.h"
#include "operations.h"
#include "oracle.h"

#define FOR_EACH_REPORT(name)                         \
	for (struct report * (name) = world->reports; \
	     (name) < world->reports + world->report_count; (name)++)

/*
 * Whether a stock peer may be waiting for a packet that was lost for good. Operations with it then
 * need not end before it closes, and its own need not end at all.
 */
static bool may_wait_for_stock(const struct end *end, const struct end *peer)
{
	if (trouble_between(end, peer) != BROKEN)
		return false;
	return (end->host->is_stock && !end->is_closed) ||
	       (peer->host->is_stock && !peer->is_closed);
}

static bool report_fits(const struct report *report, const struct operation *lost)
{
	if (report->at < lost->posted_at ||
	    (report->peer && report->peer != lost->peer && report->peer != lost->end))
		return false;
	if (report->receive)
		return receive_matches(report->receive, lost);
	if (report->is_endpoint_error)
		return report->end == lost->end || report->end == lost->peer;
	if (lost->flags & FI_REMOTE_CQ_DATA)
		return report->end == lost->peer;
	return lost->is_silent && report->end == lost->end &&
	       (!report->peer || report->peer == lost->peer);
}

/*
 * Finds an error for a lost operation. An endpoint error may stand for many, and any other for one,
 * so this is a search for an augmenting path of a bipartite matching.
 */
static bool assign_report(const struct operation *lost, uint64_t visit)
{
	FOR_EACH_REPORT(report) {
		if (report->visit == visit || !report_fits(report, lost))
			continue;
		if (report->is_endpoint_error)
			return true;
		report->visit = visit;
		if (!report->accounts_for || report->accounts_for->has_arrived ||
		    assign_report(report->accounts_for, visit)) {
			report->accounts_for = lost;
			return true;
		}
	}
	return false;
}

static bool loss_is_accounted_for(const struct operation *lost)
{
	static uint64_t visit;

	if (lost->peer->is_closed)
		return true;
	if (!lost->may_fail)
		return false;
	/* An inject dies with its process, and stock's close reports nothing. */
	if (lost->is_silent && (lost->end->host->is_dead || lost->end->host->is_stock))
		return true;
	/* A stock receiver or sender owes no error for what it has dropped. */
	if (lost->peer->host->is_stock && lost->end->is_closed)
		return true;
	return assign_report(lost, ++visit);
}

static void look_for_write(struct operation *write)
{
	if (!(write->flags & FI_REMOTE_CQ_DATA) && !write->peer->host->is_dead)
		write->has_arrived =
			model_buffer_read_mark(write->peer->host, &write->remote, 0, write->size) ==
			(uint64_t)NUMBER(operations, write);
}

/* A receive that was cancelled goes on if it has matched a message, which a stock peer may hold. */
static bool receive_may_wait(const struct operation *receive)
{
	FOR_EACH_OPERATION(send)
		if (!send->has_arrived && receive_matches(receive, send) &&
		    may_wait_for_stock(send->end, send->peer))
			return true;
	return !receive->was_cancelled;
}

static bool is_awaited(struct operation *operation)
{
	/* A write that arrives after all gives back the error that had accounted for it. */
	if (leaves_mark(operation) && operation->state == SUCCEEDED && !operation->has_arrived)
		look_for_write(operation);
	if (operation->is_written_off || !operation_is_unfinished(operation))
		return false;
	if (is_receive(operation))
		return !receive_may_wait(operation);
	if (may_wait_for_stock(operation->end, operation->peer))
		return false;
	if (operation->state == PENDING)
		return true;
	operation->is_written_off = loss_is_accounted_for(operation);
	return !operation->is_written_off;
}

static const struct operation *find_awaited(void)
{
	const struct operation *first = NULL;

	FOR_EACH_OPERATION(operation)
		if (is_awaited(operation) && !first)
			first = operation;
	return first;
}

static void await_all(void)
{
	const uint64_t deadline = world->now + PATIENCE;
	const struct operation *awaited;

	world->busy_at = world->now;
	for (int ticks = 1; (awaited = find_awaited()); ticks += ticks < 64) {
		if (world->now > deadline) {
			FOR_EACH_OPERATION(operation)
				if (is_awaited(operation))
					note("%s is awaited", operation_describe(operation));
			fail_msg("%s %s", operation_describe(awaited),
				 awaited->state == PENDING ?
					 "never ends" :
					 "succeeded, but never arrives, and no error says so");
		}
		for (int i = 0; i < ticks; i++)
			ends_tick();
	}
}

/* The message of a send that failed gets a receive too, as it may lie at its receiver. */
static void post_missing_receives(void)
{
	const struct operation *const last = world->operations + world->operation_count;

	for (struct operation *send = world->operations; send < last; send++) {
		if (send->kind != SEND || send->state == UNPOSTED || send->has_arrived ||
		    send->peer->is_closed)
			continue;
		send->has_receive = true;
		operation_start(receive_for(send));
	}
}

void audit_settle(void)
{
	note("settling");
	post_missing_receives();
	await_all();
	ends_run_for(MILLISECONDS(1));
	FOR_EACH_OPERATION(receive)
		if (is_receive(receive) && receive->state == PENDING && !receive->was_cancelled)
			operation_cancel(receive);
	await_all();
	note("settled");
}

static void check_sum(const struct end *end)
{
	const uint64_t sum = model_buffer_read_mark(end->host, &end->sum, 0, 8);
	uint64_t successes = 0, attempts = 0;

	FOR_EACH_OPERATION(add) {
		if (add->kind != FETCH_ADD || add->peer != end || add->state == UNPOSTED)
			continue;
		attempts++;
		if (add->state != SUCCEEDED)
			continue;
		successes++;
		assert_true(add->fetched < sum);
		FOR_EACH_OPERATION(other)
			if (other < add && other->kind == FETCH_ADD && other->peer == end &&
			    other->state == SUCCEEDED)
				assert_int_not_equal(other->fetched, add->fetched);
	}
	assert_in_range(sum, successes, attempts);
}

static void check_added_at_most_once(const struct operation *add)
{
	const uint64_t mark = model_buffer_read_mark(add->peer->host, &add->remote, 0, 8);

	if (mark != NO_MARK && mark != (uint64_t)NUMBER(operations, add))
		fail_msg("%s has left a wrong sum", operation_describe(add));
}

void audit_memory(void)
{
	FOR_EACH_END(end)
		if (!end->host->is_dead)
			check_sum(end);
	FOR_EACH_OPERATION(add)
		if (add->kind == ADD && !add->peer->host->is_dead)
			check_added_at_most_once(add);
	FOR_EACH_OPERATION(operation)
		if (operation->is_overwritten && !operation->end->host->is_dead &&
		    model_buffer_read_mark(operation->end->host, &operation->local, 0,
					   operation->size) != OVERWRITTEN)
			fail_msg("%s had its buffer written after it ended",
				 operation_describe(operation));
}
