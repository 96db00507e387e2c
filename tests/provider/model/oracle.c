// SPDX-License-Identifier: BSD-2-Clause
#include "oracle.h"

#include "buffers.h"
#include "operations.h"

/* How long a small send may still succeed after its neighbour has closed, with a margin. */
#define SHM_GRACE SECONDS(1)

#define SHRUNK_ID_BLOCK 16

#define violation(operation, format, ...) \
	fail_msg("%s " format, operation_describe(operation), ##__VA_ARGS__)

enum trouble trouble_between(const struct end *a, const struct end *b)
{
	return world->troubles[NUMBER(ends, a)][NUMBER(ends, b)];
}

static void set_trouble(const struct end *a, const struct end *b, enum trouble trouble)
{
	world->troubles[NUMBER(ends, a)][NUMBER(ends, b)] = trouble;
	world->troubles[NUMBER(ends, b)][NUMBER(ends, a)] = trouble;
}

static bool is_between(const struct operation *operation, const struct end *a, const struct end *b)
{
	return (operation->end == a && operation->peer == b) ||
	       (operation->end == b && operation->peer == a);
}

bool operation_is_unfinished(const struct operation *operation)
{
	const bool must_arrive = operation->kind == SEND || leaves_mark(operation);

	return operation->state == PENDING ||
	       (operation->state == SUCCEEDED && must_arrive && !operation->has_arrived);
}

bool receive_matches(const struct operation *receive, const struct operation *send)
{
	return send->kind == SEND && send->state != UNPOSTED && receive->end == send->peer &&
	       (!receive->peer || receive->peer == send->end) &&
	       receive->is_tagged == send->is_tagged &&
	       (!send->is_tagged || !((receive->tag ^ send->tag) & ~receive->ignore));
}

void oracle_disturb(struct end *a, struct end *b, enum trouble trouble)
{
	bool is_busy = trouble != CALM;

	FOR_EACH_OPERATION(operation) {
		if (!is_between(operation, a, b) || !operation_is_unfinished(operation))
			continue;
		operation->may_fail = true;
		is_busy |= !is_receive(operation);
	}
	/* A stock peer does not recover from the loss of a packet. */
	if (is_busy && involves_stock(a, b))
		trouble = BROKEN;
	if (trouble > trouble_between(a, b))
		set_trouble(a, b, trouble);
	a->may_report |= is_busy;
	b->may_report |= is_busy;
}

void oracle_calm(void)
{
	FOR_EACH_END(a)
		FOR_EACH_END(b)
			if (trouble_between(a, b) == DISTURBED) {
				set_trouble(a, b, CALM);
				world->calmed_at = world->now;
			}
}

void oracle_end_opened(struct end *end)
{
	FOR_EACH_END(other)
		if (other->is_closed)
			set_trouble(end, other, BROKEN);
}

void oracle_address_removed(struct end *end, struct end *peer)
{
	end->has_removed[NUMBER(ends, peer)] = true;
	oracle_disturb(end, peer, CALM);
}

/*
 * A warning through shm may count against a message under way from a sender that is not inserted.
 */
static void note_warning(const struct end *end)
{
	FOR_EACH_OPERATION(send)
		if (send->kind == SEND && send->peer == end && operation_is_unfinished(send))
			send->may_fail |=
				are_neighbours(send->end, end) && !has_inserted(end, send->end);
}

/*
 * When a QP number is reused, stock drops its old peer. It then takes what it was holding back for
 * messages of its next peer, and crashes on an unexpected message that came through shm.
 */
static bool stock_may_mistake(const struct operation *operation)
{
	const struct end *end = operation->end, *peer = operation->peer;

	if (!takes_msg_id(operation) || operation->state == UNPOSTED || operation->has_arrived ||
	    !peer->host->is_stock || peer->is_closed)
		return false;
	return are_neighbours(end, peer) || trouble_between(end, peer) == BROKEN;
}

/* The hosts of a node take their QP numbers from one NIC. */
static void forbid_reopening(int node_number)
{
	FOR_EACH_HOST(host)
		host->may_not_reopen |= host->node == node_number;
}

/* A send that has completed must outlive its sender, unless a stock peer holds it back. */
void oracle_end_closing(struct end *end)
{
	FOR_EACH_OPERATION(operation) {
		const bool is_own = operation->end == end;

		if (is_own && stock_may_mistake(operation))
			forbid_reopening(end->host->node);
		if ((!is_own && operation->peer != end) || !operation_is_unfinished(operation))
			continue;
		if (is_own && operation->state == SUCCEEDED && !operation->is_silent &&
		    !operation->peer->host->is_stock)
			continue;
		operation->may_fail = true;
		if (is_own && !is_receive(operation) && are_neighbours(end, operation->peer))
			note_warning(operation->peer);
		if (!is_receive(operation))
			operation->end->may_report = operation->peer->may_report = true;
	}
	FOR_EACH_END(other)
		set_trouble(end, other, BROKEN);
}

/* Whether the rules promise that nobody uses the buffer of an operation that ended in this way. */
static bool has_given_buffer_back(const struct operation *operation)
{
	if (operation->end->host->is_dead)
		return false;
	if (operation->state == SUCCEEDED)
		return true;
	if (operation->end->host->is_stock)
		return false;
	return operation->state != ABANDONED || !operation->peer ||
	       !are_neighbours(operation->end, operation->peer) || !operation->peer->host->is_stock;
}

static void overwrite_buffer(struct operation *operation)
{
	if (operation->is_overwritten)
		return;
	model_buffer_mark(operation->end->host, &operation->local, OVERWRITTEN);
	operation->is_overwritten = true;
}

static void end_operation(struct operation *operation, enum state state)
{
	operation->state = state;
	operation->may_fail |= state != SUCCEEDED;
	if (has_given_buffer_back(operation))
		overwrite_buffer(operation);
}

void oracle_end_closed(struct end *end)
{
	end->is_closed = true;
	end->closed_at = world->now;
	FOR_EACH_OPERATION(operation)
		if (operation->end == end && operation->state == PENDING)
			end_operation(operation, ABANDONED);
}

static bool must_fail(const struct operation *operation)
{
	const struct end *peer = operation->peer;

	if (is_receive(operation) || !peer->is_closed || operation->is_silent ||
	    operation->end->host->is_stock)
		return false;
	if (!are_neighbours(operation->end, peer))
		return true;
	return operation->posted_at > peer->closed_at + SHM_GRACE &&
	       !(peer->host->is_stock && peer->host->is_dead);
}

bool may_lack_ah(const struct end *end, const struct end *peer)
{
	return !has_inserted(end, peer) && (end->host->has_few_ahs || end->host->may_have_evicted ||
					    end->has_removed[NUMBER(ends, peer)]);
}

/* The NIC accepts RDMA only from a peer that it has an AH for. */
static bool target_may_lack_ah(const struct operation *operation)
{
	return (operation->kind == WRITE || operation->kind == READ) &&
	       may_lack_ah(operation->peer, operation->end);
}

void oracle_ahs_may_be_refused(void)
{
	FOR_EACH_HOST(host)
		host->may_have_evicted = !host->is_stock;
	FOR_EACH_OPERATION(operation) {
		if (operation_is_unfinished(operation) && target_may_lack_ah(operation))
			operation->may_fail = operation->end->may_report = true;
	}
}

/*
 * Messages that failed keep their ids until a probe gets through. If that leaves no id, the next
 * message fails as they did. Only a shrunk id space comes to that here.
 */
static bool ids_may_be_used_up(const struct operation *operation)
{
	int recent = 0;
	bool has_gap = false;

	if ((world->family != SHRUNK && world->family != STOCK_PEERS) || !takes_msg_id(operation) ||
	    world->now >= world->calmed_at + PROBE_TIME)
		return false;
	FOR_EACH_OPERATION(earlier) {
		if (earlier->end != operation->end || earlier->peer != operation->peer ||
		    !takes_msg_id(earlier) || earlier->state == UNPOSTED || earlier == operation)
			continue;
		has_gap |= earlier->may_fail && !earlier->has_arrived;
		recent += has_gap;
	}
	return recent >= SHRUNK_ID_BLOCK;
}

void oracle_posted(struct operation *operation, int error)
{
	struct end *peer = operation->peer;

	operation->state = PENDING;
	operation->may_fail =
		peer && (trouble_between(operation->end, peer) != CALM ||
			 target_may_lack_ah(operation) || ids_may_be_used_up(operation));
	operation->must_fail = peer && must_fail(operation);
	if (operation->may_fail)
		operation->end->may_report = true;
	if (error) {
		note("operation %d is refused: %s", NUMBER(operations, operation),
		     fi_strerror(error));
		if (!operation->may_fail)
			violation(operation, "was refused for no reason: %s", fi_strerror(error));
		end_operation(operation, FAILED);
	} else if (operation->is_silent) {
		end_operation(operation, SUCCEEDED);
	} else if (operation->flags & FI_INJECT) {
		overwrite_buffer(operation);
	}
}

static struct operation *pending_operation(const struct end *end, void *context)
{
	struct operation *operation = context;

	assert_true(operation >= world->operations &&
		    operation < world->operations + world->operation_count);
	if (operation->end != end || operation->state != PENDING)
		violation(operation, "has a completion at end %d that is not due",
			  NUMBER(ends, end));
	return operation;
}

/* An earlier message that the later one's receive also matches must have been matched first. */
static void check_order(const struct operation *earlier, const struct operation *later)
{
	if (receive_matches(later->receive, earlier) &&
	    (earlier->receive > later->receive ||
	     (earlier->receive == later->receive && earlier->offset > later->offset)))
		violation(earlier, "was overtaken by send %d", NUMBER(operations, later));
}

static void judge_message(struct operation *receive, const struct fi_cq_tagged_entry *entry)
{
	const size_t offset = receive->kind == MULTI_RECEIVE ?
				      (size_t)((uint8_t *)entry->buf - receive->local.bytes) :
				      0;
	const uint64_t mark =
		model_buffer_read_mark(receive->end->host, &receive->local, offset, entry->len);
	struct operation *send;

	if (mark >= (uint64_t)world->operation_count)
		violation(receive, "succeeded with %zu wrong bytes%s", entry->len,
			  mark == OVERWRITTEN ? ", read after their send had ended" : "");
	send = &world->operations[mark];
	note("receive %d gets send %d", NUMBER(operations, receive), (int)mark);
	if (!receive_matches(receive, send) || entry->len != send->size ||
	    (send->is_tagged && entry->tag != send->tag))
		violation(receive, "got send %d as %zu bytes with tag %d, which does not match it",
			  (int)mark, entry->len, (int)entry->tag);
	if (send->receive)
		violation(send, "was delivered twice");
	send->receive = receive;
	send->offset = offset;
	send->has_arrived = true;
	FOR_EACH_OPERATION(other)
		if (other->receive && other->end == send->end && other != send)
			check_order(other < send ? other : send, other < send ? send : other);
}

static void check_write_has_landed(struct operation *write)
{
	if (write->peer->host->is_dead)
		return;
	if (model_buffer_read_mark(write->peer->host, &write->remote, 0, write->size) !=
	    (uint64_t)NUMBER(operations, write))
		violation(write, "was reported as delivered, but its target has other bytes");
	write->has_arrived = true;
}

/* The receiver may not have read its completion yet, but a receive must have been there. */
static void check_message_has_landed(const struct operation *send)
{
	if (send->has_arrived || are_neighbours(send->end, send->peer))
		return;
	FOR_EACH_OPERATION(receive)
		if (is_receive(receive) && receive_matches(receive, send) &&
		    receive->state != UNPOSTED && receive->state != SUCCEEDED)
			return;
	violation(send, "was reported as delivered before it had a receive");
}

static void judge_success(struct operation *operation)
{
	struct host *host = operation->end->host;
	const bool was_delivered = operation->flags & FI_DELIVERY_COMPLETE;

	note("operation %d succeeds", NUMBER(operations, operation));
	if (operation->must_fail)
		violation(operation, "succeeded, though its peer had closed");
	if (operation->kind == SEND && was_delivered)
		check_message_has_landed(operation);
	if (leaves_mark(operation) && was_delivered)
		check_write_has_landed(operation);
	if (operation->kind == FETCH_ADD)
		operation->fetched = model_buffer_read_mark(host, &operation->local, 0, 8);
	if (operation->kind == READ &&
	    model_buffer_read_mark(host, &operation->local, 0, operation->size) !=
		    (uint64_t)NUMBER(operations, operation))
		violation(operation, "succeeded with wrong bytes");
}

static void judge_cq_data(const struct end *end, uint64_t data)
{
	struct operation *write;

	assert_true(data < (uint64_t)world->operation_count);
	write = &world->operations[data];
	note("write %d reports at its target", (int)data);
	if (write->peer != end || !(write->flags & FI_REMOTE_CQ_DATA) || write->has_receive)
		violation(write, "has CQ data at end %d that is not due", NUMBER(ends, end));
	write->has_receive = true;
	check_write_has_landed(write);
}

void oracle_completion(struct end *end, const struct fi_cq_tagged_entry *entry)
{
	struct operation *operation;

	if (entry->flags & FI_REMOTE_WRITE) {
		judge_cq_data(end, entry->data);
		return;
	}
	/* Stock completes a send that has already failed, if its receipt comes after all. */
	if (end->host->is_stock && ((struct operation *)entry->op_context)->state == FAILED)
		return;
	operation = pending_operation(end, entry->op_context);
	if (is_receive(operation))
		judge_message(operation, entry);
	else
		judge_success(operation);
	if (operation->kind != MULTI_RECEIVE || entry->flags & FI_MULTI_RECV)
		end_operation(operation, SUCCEEDED);
}

static const struct end *end_named_in(const char *text)
{
	FOR_EACH_END(end) {
		char ending[16];
		uint32_t qkey;

		memcpy(&qkey, end->name + 20, sizeof(qkey));
		snprintf(ending, sizeof(ending), ":%u)", qkey);
		if (strstr(text, ending))
			return end;
	}
	return NULL;
}

static void add_report(struct end *end, struct operation *receive, bool is_endpoint_error,
		       const char *text)
{
	assert_true(world->report_count < MAX_REPORTS);
	world->reports[world->report_count++] =
		(struct report){ .end = end,
				 .receive = receive,
				 .is_endpoint_error = is_endpoint_error,
				 .peer = end_named_in(text),
				 .at = world->now };
}

static bool receive_may_fail(const struct operation *receive)
{
	FOR_EACH_OPERATION(send)
		if (send->may_fail && !send->has_arrived && receive_matches(receive, send))
			return true;
	return receive->may_fail;
}

void oracle_error(struct end *end, const struct fi_cq_err_entry *entry, const char *text)
{
	struct operation *operation;

	/* Neither an inject nor the target of a write has a context. */
	if (!entry->op_context || entry->flags & FI_REMOTE_WRITE) {
		note("end %d has an error with no context: %s", NUMBER(ends, end), text);
		if (!end->may_report)
			fail_msg("end %d has an error for no reason: %s", NUMBER(ends, end), text);
		add_report(end, NULL, false, text);
		return;
	}
	/* Stock fails a receive that has already succeeded, if its reply cannot be sent. */
	if (end->host->is_stock && end->may_report &&
	    ((struct operation *)entry->op_context)->state != PENDING)
		return;
	operation = pending_operation(end, entry->op_context);
	note("operation %d fails: %s", NUMBER(operations, operation), text);
	if (is_receive(operation) && receive_may_fail(operation))
		add_report(end, operation, false, text);
	else if (!operation->may_fail && !(operation->was_cancelled && entry->err == FI_ECANCELED))
		violation(operation, "failed for no reason: %s", text);
	if (operation->kind != MULTI_RECEIVE || entry->flags & FI_MULTI_RECV)
		end_operation(operation, FAILED);
}

void oracle_endpoint_error(struct end *end, int error, const char *text)
{
	note("end %d has an endpoint error: %s", NUMBER(ends, end), text);
	/*
	 * Without an event queue, stock would have aborted here. Only the network may cause that.
	 */
	if (end->host->is_stock && error != FI_ECONNABORTED && error != FI_ENOTCONN &&
	    error != FI_EHOSTUNREACH)
		fail_msg("stock's end %d was sent what it cannot take: %s", NUMBER(ends, end),
			 fi_strerror(error));
	if (!end->may_report)
		fail_msg("end %d has an endpoint error for no reason: %s", NUMBER(ends, end), text);
	add_report(end, NULL, true, text);
}
