// SPDX-License-Identifier: BSD-2-Clause
#include "provider/delivery/batch.h"

#define MOST_OPERATIONS 4096
#define ATOMIC_ROOM 16 /* an operand and a result */

/* An operation's buffer holds one of these patterns. */
enum pattern {
	PAYLOAD,
	BLANK,
	REUSED,
	PATTERNS
};

struct operation {
	struct fi_context2 context;
	enum kinds kind;
	enum memory memory;
	const struct buffer *buffer;
	size_t offset, size;
	bool initiates, posted, ended;
	int error;
};

/* Both ranks take operations in step, so an operation's place here serves as its tag. */
static struct operation operations[MOST_OPERATIONS], *next_operation = operations;
static int open_batches;
static size_t errors_without_context;

static uint64_t tag_of(const struct operation *operation)
{
	return 1 + (uint64_t)(operation - operations);
}

static uint64_t seed_of(const struct operation *operation, enum pattern pattern)
{
	return tag_of(operation) * PATTERNS + pattern;
}

static void describe(const struct operation *operation, const char *what)
{
	printf("rank %d: operation %d (kind %#x, %zu bytes, memory %d) at its %s %s\n", rank,
	       (int)tag_of(operation), operation->kind, operation->size, operation->memory,
	       operation->initiates ? "initiator" : "target", what);
}

static void list_unfinished_operations(void)
{
	for (const struct operation *operation = operations; operation < next_operation;
	     operation++)
		if (operation->posted && !operation->ended)
			describe(operation, "has not ended");
}

static void fill(const struct operation *operation, enum pattern pattern)
{
	buffer_fill(operation->buffer, operation->offset, operation->size,
		    seed_of(operation, pattern));
}

static void check(const struct operation *operation, enum pattern pattern)
{
	buffer_check(operation->buffer, operation->offset, operation->size,
		     seed_of(operation, pattern));
}

static uint64_t first_word_of(const struct operation *operation, enum pattern pattern)
{
	uint64_t word;

	fill_pattern(&word, sizeof(word), seed_of(operation, pattern));
	return word;
}

static uint64_t load_word(const struct operation *operation, size_t index)
{
	const uint8_t *from = operation->buffer->bytes + operation->offset + 8 * index;
	uint64_t word;

	if (operation->buffer->memory > HOST)
		copy_bytes(&word, from, sizeof(word));
	else
		memcpy(&word, from, sizeof(word));
	return word;
}

/* Whether the operation's buffer was lent to it. A window for RMA is not. */
static bool borrows_buffer(const struct operation *operation)
{
	return operation->initiates || operation->kind & MESSAGES;
}

static void end_operation(struct operation *operation, int error)
{
	assert_false(operation->ended);
	operation->ended = true;
	operation->error = error;
	if (!error && operation->initiates == (operation->kind == READS))
		check(operation, PAYLOAD);
	if (!error && operation->kind == FETCHING_ADDS)
		assert_int_equal(load_word(operation, 1), first_word_of(operation, BLANK));
	if (borrows_buffer(operation))
		fill(operation, REUSED);
}

static void judge_completion(const struct completion *outcome)
{
	const struct fi_cq_err_entry *entry = &outcome->entry;
	struct operation *operation = entry->op_context;

	if (!operation && entry->err) {
		printf("rank %d: error with no context: %s\n", rank, outcome->text);
		errors_without_context++;
		return;
	}
	if (!operation) {
		assert_true(entry->flags & FI_REMOTE_CQ_DATA);
		operation = &operations[entry->data - 1];
	}
	assert_true(operation >= operations && operation < next_operation);
	if (!entry->err && !operation->initiates)
		assert_int_equal(entry->len, operation->size);
	if (operation->buffer)
		end_operation(operation, entry->err);
}

void collect(void)
{
	for (size_t count = completions_pending(); count; count--) {
		const struct completion outcome = await_any();

		judge_completion(&outcome);
	}
}

void collect_for(double seconds)
{
	for (const double end = seconds_now() + seconds; seconds_now() < end;)
		collect();
}

static bool selects(unsigned int mask, unsigned int bit)
{
	return !mask || mask & bit;
}

/* Adds the operations on one kind of memory, and opens the buffers that this rank needs. */
static void add_operations(struct batch *batch, enum memory memory)
{
	static const size_t sizes[] = { 8, 5000, 30000, 400000, MIB + 8 };
	const enum memory own = scenario->stock[rank] && memory > HOST ? HOST : memory;
	const bool initiates = rank == batch->initiator;
	size_t used[2] = { 0 };

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		for (enum kinds kind = SENDS; kind <= FETCHING_ADDS; kind <<= 1) {
			const bool is_window = !(kind & MESSAGES);
			const size_t size = kind & ATOMICS ? ATOMIC_ROOM : sizes[i];

			if (!selects(batch->kinds, kind) || !selects(batch->sizes, 1U << i) ||
			    (kind & ATOMICS && i))
				continue;
			assert_true(next_operation < operations + MOST_OPERATIONS);
			*next_operation++ = (struct operation){
				.kind = kind,
				.memory = memory,
				.buffer = is_window ? &batch->windows[memory] :
						      &batch->buffers[memory],
				.offset = used[is_window],
				.size = size,
				.initiates = initiates,
			};
			used[is_window] += size;
		}
	}
	if (used[0])
		batch->buffers[memory] = buffer_open(own, used[0]);
	if (!used[1])
		return;
	batch->windows[memory] = buffer_open(own || initiates ? own : HOST, used[1]);
	if (!initiates)
		batch->remotes[memory] = (struct remote){ (uintptr_t)batch->windows[memory].bytes,
							  fi_mr_key(batch->windows[memory].mr) };
}

void batch_open(struct batch *batch)
{
	static const enum memory memories[] = { UNREGISTERED, HOST, GPU, GPU_UNREACHABLE };

	batch->first = next_operation;
	for (size_t i = 0; i < COUNT_OF(memories); i++)
		if (selects(batch->memories, 1U << memories[i]) &&
		    (memories[i] <= HOST || variant_has("gpu")))
			add_operations(batch, memories[i]);
	batch->end = next_operation;
	for (struct operation *operation = batch->first; operation < batch->end; operation++)
		fill(operation,
		     operation->initiates == (operation->kind == READS) ? BLANK : PAYLOAD);
	open_batches++;
	on_impatience = list_unfinished_operations;
	while_waiting = collect;
	exchange_with_peer(batch->remotes, sizeof(batch->remotes));
}

static ssize_t try_to_start(const struct batch *batch, struct operation *operation)
{
	const struct remote remote = batch->remotes[operation->memory];
	const uint64_t address = remote.address + operation->offset, tag = tag_of(operation);
	uint8_t *bytes = operation->buffer->bytes + operation->offset;
	const struct iovec local = { bytes, operation->size };
	void *desc = operation->buffer->desc;
	const struct fi_msg_tagged message = { &local, &desc, 1, node.peer, tag, 0, operation, 0 };
	const struct fi_rma_iov window = { address, operation->size, remote.key };
	const struct fi_msg_rma rma = { &local, &desc, 1, node.peer, &window, 1, operation, tag };
	const struct fi_msg_atomic add = { .msg_iov = &(struct fi_ioc){ bytes, 1 },
					   .desc = &desc,
					   .iov_count = 1,
					   .addr = node.peer,
					   .rma_iov =
						   &(struct fi_rma_ioc){ address, 1, remote.key },
					   .rma_iov_count = 1,
					   .datatype = FI_UINT64,
					   .op = FI_SUM,
					   .context = operation };

	switch (operation->kind) {
	case SENDS:
		return fi_tsendmsg(node.ep, &message, FI_COMPLETION);
	case DELIVERED_SENDS:
		return fi_tsendmsg(node.ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	case DELIVERED_WRITES:
		return fi_writemsg(node.ep, &rma, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	case WRITES_WITH_DATA:
		return fi_writemsg(node.ep, &rma, FI_COMPLETION | FI_REMOTE_CQ_DATA);
	case READS:
		return fi_readmsg(node.ep, &rma, FI_COMPLETION);
	case DELIVERED_ADDS:
		return fi_atomicmsg(node.ep, &add, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	default:
		return fi_fetch_atomicmsg(node.ep, &add, &(struct fi_ioc){ bytes + 8, 1 }, &desc, 1,
					  FI_COMPLETION);
	}
}

void batch_start(struct batch *batch)
{
	for (struct operation *operation = batch->first; operation < batch->end; operation++) {
		ssize_t status;

		if (!operation->initiates)
			continue;
		UNTIL((status = try_to_start(batch, operation)) != -FI_EAGAIN, collect());
		operation->posted = true;
		if (status)
			end_operation(operation, (int)-status);
	}
}

void batch_receive(struct batch *batch)
{
	for (struct operation *operation = batch->first; operation < batch->end; operation++) {
		if (operation->initiates || !(operation->kind & MESSAGES))
			continue;
		POST(fi_trecv(node.ep, operation->buffer->bytes + operation->offset,
			      operation->size, operation->buffer->desc, FI_ADDR_UNSPEC,
			      tag_of(operation), 0, operation));
		operation->posted = true;
	}
}

size_t batch_pending(const struct batch *batch)
{
	size_t count = 0;

	for (struct operation *operation = batch->first; operation < batch->end; operation++)
		count += operation->posted && !operation->ended;
	return count;
}

size_t batch_failures(const struct batch *batch)
{
	size_t count = 0;

	for (struct operation *operation = batch->first; operation < batch->end; operation++)
		count += operation->error != 0;
	return count;
}

size_t batch_ended_with(const struct batch *batch, int error)
{
	size_t count = 0;

	for (struct operation *operation = batch->first; operation < batch->end; operation++)
		count += operation->ended && operation->error == error;
	return count;
}

size_t batch_size(const struct batch *batch)
{
	return (size_t)(batch->end - batch->first);
}

void batch_abandon(struct batch *batch)
{
	collect();
	for (struct operation *operation = batch->first; operation < batch->end; operation++)
		if (operation->posted && !operation->ended)
			end_operation(operation, FI_ECANCELED);
}

/* Whether the target has yet to hear of an operation that succeeded at its initiator. */
static bool is_owed_a_completion(const struct batch *batch, const int *errors)
{
	for (struct operation *operation = batch->first; operation < batch->end; operation++) {
		const bool is_expected =
			operation->kind & MESSAGES ||
			(operation->kind == WRITES_WITH_DATA && !errors_without_context);

		if (is_expected && !errors[operation - batch->first] && !operation->ended)
			return true;
	}
	return false;
}

/* A failed write may have left anything, and a failed atomic was applied once or not at all. */
static void check_target(const struct operation *operation, int initiators_error)
{
	const uint64_t before = first_word_of(operation, BLANK);

	if (operation->kind == DELIVERED_WRITES && !initiators_error)
		check(operation, PAYLOAD);
	if (operation->kind & ATOMICS && (!initiators_error || load_word(operation, 0) != before))
		assert_int_equal(load_word(operation, 0),
				 before + first_word_of(operation, PAYLOAD));
}

static void settle_target(struct batch *batch, const int *errors)
{
	UNTIL(!is_owed_a_completion(batch, errors) || peer_is_at_barrier(), collect());
	barrier();
	for (struct operation *operation = batch->first; operation < batch->end; operation++) {
		check_target(operation, errors[operation - batch->first]);
		if (operation->posted && !operation->ended)
			fi_cancel(&node.ep->fid, operation);
	}
	UNTIL(!batch_pending(batch), collect());
}

void batch_settle(struct batch *batch, enum verdict verdict)
{
	const bool initiates = rank == batch->initiator;
	const size_t count = batch_size(batch);
	int errors[256];

	assert_true(count && count <= COUNT_OF(errors));
	UNTIL(!initiates || !batch_pending(batch), collect());
	for (size_t i = 0; i < count; i++)
		errors[i] = batch->first[i].error;
	exchange_with_peer(errors, count * sizeof(*errors));
	if (initiates) {
		while (!peer_is_at_barrier() && !(verdict == SOME_MAY_BE_LOST && endpoint_errors()))
			collect();
		barrier();
	} else {
		settle_target(batch, errors);
	}
	for (struct operation *operation = batch->first; operation < batch->end; operation++) {
		if (verdict != ALL_SUCCEED)
			break;
		if (operation->error)
			describe(operation, fi_strerror(operation->error));
		if (!initiates && operation->kind == WRITES_WITH_DATA)
			UNTIL(operation->ended, collect());
	}
	if (verdict == ALL_SUCCEED)
		assert_int_equal(batch_failures(batch), 0);
	barrier();
}

void batch_close(struct batch *batch)
{
	for (struct operation *operation = batch->first; operation < batch->end; operation++) {
		/* Nothing may have written to a buffer since its operation ended. */
		if (operation->ended && borrows_buffer(operation))
			check(operation, REUSED);
		operation->buffer = NULL;
	}
	for (size_t i = 0; i < COUNT_OF(batch->buffers); i++) {
		if (batch->buffers[i].size)
			buffer_close(&batch->buffers[i]);
		if (batch->windows[i].size)
			buffer_close(&batch->windows[i]);
	}
	if (!--open_batches)
		while_waiting = progress;
}

void batch_finish(struct batch *batch, enum verdict verdict)
{
	batch_settle(batch, verdict);
	batch_close(batch);
}

void batch_pass(struct batch batch, enum verdict verdict)
{
	batch_open(&batch);
	batch_start(&batch);
	batch_receive(&batch);
	batch_finish(&batch, verdict);
}

void pass_marker(int initiator)
{
	batch_pass((struct batch){ .initiator = initiator,
				   .kinds = SENDS,
				   .sizes = INLINE,
				   .memories = 1 << UNREGISTERED },
		   ALL_SUCCEED);
}

void batch_start_unexpected(struct batch *batch)
{
	batch_open(batch);
	batch_start(batch);
	pass_marker(batch->initiator);
}

void check_that_later_traffic_works(void)
{
	batch_pass((struct batch){ .initiator = 0 }, ALL_SUCCEED);
	batch_pass((struct batch){ .initiator = 1, .kinds = SENDS, .memories = 1 << HOST },
		   ALL_SUCCEED);
}
