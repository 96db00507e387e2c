// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_msg(3). */
#include "messages.h"

#define MIN_MULTI_RECEIVE 64

/* See libfabric commit 38adf06cc: setting this before fi_enable() crashed. */
static void set_min_multi_receive(struct fid_ep *endpoint)
{
	OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &(size_t){ MIN_MULTI_RECEIVE }, sizeof(size_t)));
}

/* The release may come with the last message, or in an entry of its own. */
static void await_multi_receive(size_t size, size_t count, bool has_entries)
{
	size_t messages = 0;

	for (bool is_released = false; !is_released;) {
		const struct fi_cq_err_entry entry = await(context_for(0));
		const size_t place = (size_t)((uint8_t *)entry.buf - memory.bytes) / size;

		is_released = entry.flags & FI_MULTI_RECV;
		if (entry.flags == FI_MULTI_RECV)
			break;
		EXPECT_EQUAL(entry.flags & (FI_MSG | FI_RECV), FI_MSG | FI_RECV);
		EXPECT_EQUAL(entry.len, size);
		EXPECT(place < count && entry.buf == memory.bytes + place * size);
		messages++;
	}
	EXPECT(has_entries ? messages == count : messages <= 1);
	for (size_t i = 0; i < count; i++)
		assert_pattern(memory.bytes + i * size, size, i);
}

static void fill_multi_receives(void)
{
	static const size_t sizes[] = { 100, 20000, 100000 };

	node.before_enabling = set_min_multi_receive;
	link_open();
	for (size_t round = 0; round < 2 * COUNT_OF(sizes); round++) {
		const size_t size = sizes[round / 2];
		const bool is_late = round % 2;

		memset(memory.bytes, 0, 3 * size);
		if (rank && !is_late)
			RECEIVE(.size = 3 * size + MIN_MULTI_RECEIVE - 1, .flags = FI_MULTI_RECV);
		barrier();
		for (size_t i = 0; !rank && i < 3; i++) {
			fill_pattern(memory.bytes + i * size, size, i);
			SEND(.at = i * size, .size = size, .context = i, .flags = FI_COMPLETION);
		}
		barrier();
		if (rank && is_late) {
			progress();
			RECEIVE(.size = 3 * size + MIN_MULTI_RECEIVE - 1, .flags = FI_MULTI_RECV);
		}
		if (rank)
			await_multi_receive(size, 3, !node.selective);
		for (size_t i = 0; !rank && i < 3; i++)
			await(context_for(i));
	}
	link_end();
}

static void a_multi_receive_is_packed_and_released_below_the_minimum(void)
{
	fill_multi_receives();
}

static void a_multi_receive_reports_its_release_without_fi_completion(void)
{
	node.selective = true;
	fill_multi_receives();
}

/* A send to the endpoint itself goes through shm, and is the last call of a batch for the NIC. */
static void a_batch_may_end_with_a_call_that_shm_carries(void)
{
	fi_addr_t self;

	link_open_anew();
	self = node_insert(&node, node.name);
	pass_word();
	pass_word();
	for (int round = 0; round < 2; round++) {
		RECEIVE(.size = 8, .context = 0);
		barrier();
		if (!rank) {
			SEND(.at = 8, .size = 8, .context = 1, .flags = FI_MORE);
			SEND(.at = 8, .size = 8, .context = 2, .address = &self);
		} else {
			await(context_for(0));
		}
		barrier_without_progress();
		for (size_t i = 0; !rank && i < 3; i++)
			await(context_for(i));
	}
	link_end();
}

/* See also libfabric commit ceedd424d, for the inject. */
static void a_prefix_is_counted_in_each_length_and_is_not_sent(void)
{
	size_t prefix;

	node = (struct node){ .datagram = true, .caps = FI_MSG, .fabric_name = "efa" };
	link_open();
	prefix = node.info->ep_attr->msg_prefix_size;
	EXPECT(node.info->mode & FI_MSG_PREFIX && prefix);
	for (int round = 0; round < 3; round++) {
		const size_t size = round < 2 ? node.info->tx_attr->inject_size :
						node.info->ep_attr->max_msg_size;

		fill_pattern(memory.bytes + prefix, size, (uint64_t)rank);
		if (rank)
			RECEIVE(.size = prefix + size);
		barrier();
		if (!rank && !round)
			POST(fi_inject(node.ep, memory.bytes, prefix + size, node.peer));
		else if (!rank)
			SEND(.size = prefix + size);
		if (rank || round)
			EXPECT(await(context_for(0)).len == prefix + size || !rank);
		assert_pattern(memory.bytes + prefix, size, 0);
	}
	link_end();
}

static const struct check checks[] = {
	MESSAGE_CHECKS,
	CHECK(a_batch_may_end_with_a_call_that_shm_carries, .fabrics = EFA,
	      .not_on_stock = "it leaves the batch unposted"),
	CHECK(a_multi_receive_is_packed_and_released_below_the_minimum, .fabrics = EFA),
	CHECK(a_multi_receive_reports_its_release_without_fi_completion, .fabrics = EFA),
	CHECK(a_prefix_is_counted_in_each_length_and_is_not_sent, .fabrics = DIRECT),
};

static void fi_msg(void)
{
	message_kind = FI_MSG;
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	ON_EVERY_PATH(fi_msg),
};

RUN_SCENARIOS(scenarios)
