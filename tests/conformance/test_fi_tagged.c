// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_tagged(3). */
#include "messages.h"

#define TOP_BIT (1ULL << 63)

static void ignored_bits_count_at_neither_end(void)
{
	link_open();
	for (int is_late = 0; is_late < 2; is_late++) {
		for (size_t i = 0; !rank && is_late && i < 3; i++)
			SEND(.size = i, .tag = (i ? 0x15 : 0x1f) | (i == 1 ? TOP_BIT : 0),
			     .context = i);
		pass_word();
		if (rank) {
			RECEIVE(.size = 8, .tag = 0x15, .context = 2);
			RECEIVE(.size = 8, .tag = 0x13 | TOP_BIT, .ignore = 0xf, .context = 1);
			RECEIVE(.size = 8, .tag = 0, .ignore = ~0ULL, .context = 0);
		}
		barrier();
		for (size_t i = 0; !rank && !is_late && i < 3; i++)
			SEND(.size = i, .tag = (i ? 0x15 : 0x1f) | (i == 1 ? TOP_BIT : 0),
			     .context = i);
		for (size_t i = 0; i < 3; i++) {
			const struct fi_cq_err_entry entry = await(context_for(i));

			EXPECT(!rank || (entry.len == i && entry.tag == ((i ? 0x15 : 0x1f) |
									 (i == 1 ? TOP_BIT : 0))));
		}
	}
	link_end();
}

static void a_tagged_receive_takes_no_untagged_message(void)
{
	link_open();
	if (rank)
		RECEIVE(.size = 8, .ignore = ~0ULL);
	barrier();
	pass_word();
	if (!rank)
		SEND(.size = 3);
	EXPECT(await(context_for(0)).len == 3 || !rank);
	link_end();
}

/* Peeks until the message has come. */
static struct completion peek(uint64_t tag, uint64_t flags, size_t context)
{
	struct completion outcome;

	do {
		RECEIVE(.tag = tag, .ignore = 0xff, .flags = FI_PEEK | flags, .context = context);
		outcome = await_completion(context_for(context));
	} while (outcome.entry.err == FI_ENOMSG);
	EXPECT_EQUAL(outcome.entry.err, 0);
	return outcome;
}

static void expect_no_message(uint64_t tag)
{
	RECEIVE(.tag = tag, .ignore = 0xff, .flags = FI_PEEK, .context = 9);
	EXPECT_EQUAL(await_completion(context_for(9)).entry.err, FI_ENOMSG);
}

static void a_peek_describes_the_message_and_leaves_it(void)
{
	link_open();
	for_each_size(size)
	{
		struct completion found;

		if (rank)
			expect_no_message(0x100);
		barrier();
		fill_pattern(memory.bytes, size, (uint64_t)rank);
		if (!rank) {
			SEND(.size = size, .tag = 0x142, .flags = FI_REMOTE_CQ_DATA);
		} else {
			found = peek(0x100, 0, 1);
			EXPECT_EQUAL(found.entry.flags & ~FI_COMPLETION,
				     FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
			EXPECT_EQUAL(found.entry.len, size);
			EXPECT_EQUAL(found.entry.tag, 0x142);
			EXPECT_EQUAL(found.entry.data, CQ_DATA);
			/* Stock leaves the source of an earlier entry in its place. */
			EXPECT(found.source == node.peer || on_stock());
			RECEIVE(.size = size, .tag = 0x142);
		}
		await(context_for(0));
		assert_pattern(memory.bytes, size, 0);
	}
	link_end();
}

static void a_claimed_message_goes_only_to_the_paired_receive(void)
{
	link_open();
	for_each_size(size)
	{
		fill_pattern(memory.bytes, size, (uint64_t)rank);
		if (!rank) {
			SEND(.size = size, .tag = 0x142, .context = 1);
			SEND(.size = 0, .tag = 0x142, .context = 2);
		} else {
			EXPECT_EQUAL(peek(0x100, FI_CLAIM, 1).entry.len, size);
			RECEIVE(.size = size, .tag = 0x142, .context = 2);
		}
		EXPECT(await(context_for(2)).len == 0 || !rank);
		if (rank) {
			expect_no_message(0x100);
			RECEIVE(.size = size, .tag = 0x142, .flags = FI_CLAIM, .context = 1);
		}
		EXPECT(await(context_for(1)).len == size || !rank);
		assert_pattern(memory.bytes, size, 0);
		barrier();
	}
	link_end();
}

static void discard(size_t size, uint64_t send_flags, bool is_claimed_first)
{
	memory.bytes[0] = (uint8_t)rank;
	if (!rank) {
		SEND(.size = size, .tag = 0x142, .flags = send_flags);
		await(context_for(0));
	} else {
		peek(0x100, is_claimed_first ? FI_CLAIM : FI_DISCARD, 1);
		if (is_claimed_first) {
			RECEIVE(.size = size, .flags = FI_CLAIM | FI_DISCARD, .context = 1);
			await(context_for(1));
		}
		expect_no_message(0x100);
		EXPECT_EQUAL(memory.bytes[0], 1);
	}
	barrier();
}

static void a_discarded_message_is_gone_and_touches_no_buffer(void)
{
	link_open();
	discard(100, 0, false);
	discard(100, 0, true);
	link_end();
}

static void the_sender_of_a_discarded_message_gets_its_completion(void)
{
	link_open();
	for_each_size(size) discard(size, FI_MATCH_COMPLETE, size % 2);
	link_end();
}

/*
 * The word that follows has been through the same queues, so the first send could have completed.
 * shm completes a small send once its receiver has a copy, and has no way to say more.
 */
static void a_match_complete_send_waits_for_its_receive(void)
{
	link_open();
	if (!rank)
		SEND(.size = 100, .flags = FI_MATCH_COMPLETE);
	pass_word();
	barrier();
	if (!rank)
		EXPECT_BUT_STOCK(completions_pending(), through_shm(), 1);
	barrier();
	if (rank)
		RECEIVE(.size = 100);
	await(context_for(0));
	link_end();
}

/* The first message cannot complete until its receive is posted. Stock ignores FI_FENCE. */
static void a_fence_holds_back_its_operation_and_all_later_ones(void)
{
	link_open();
	if (!rank) {
		SEND(.size = MIB, .tag = 0, .context = 0);
		SEND(.size = 8, .tag = 1, .context = 1, .flags = FI_FENCE);
		SEND(.size = 8, .tag = 2, .context = 2);
		POST(fi_writedata(node.ep, memory.bytes, 64, memory.desc, 1, node.peer,
				  remote.address + 2 * MIB, remote.key, context_for(3)));
	} else {
		RECEIVE(.at = MIB, .size = 8, .tag = 1, .context = 1);
		RECEIVE(.at = MIB + 8, .size = 8, .tag = 2, .context = 2);
	}
	barrier();
	if (rank && on_stock()) {
		while (completions_pending() < 3)
			;
	} else if (rank) {
		progress_for(0.02);
		EXPECT_EQUAL(completions_pending(), 0);
	}
	if (rank)
		RECEIVE(.size = MIB, .tag = 0, .context = 0);
	for (size_t i = 0; i < 4; i++)
		await(rank && i == 3 ? NULL : context_for(i));
	link_end();
}

static void operations_behind_a_fence_end_when_their_peer_is_removed(void)
{
	link_open();
	if (!rank) {
		SEND(.size = MIB, .context = 0);
		SEND(.size = 8, .context = 1, .flags = FI_FENCE);
		SEND(.size = 8, .context = 2);
		OK(fi_av_remove(node.av, &node.peer, 1, 0));
		for (size_t i = 1; i < 3; i++)
			EXPECT_EQUAL(await_completion(context_for(i)).entry.err, FI_ECANCELED);
	}
	barrier();
	if (rank)
		RECEIVE(.size = MIB);
	await_completion(context_for(0));
	link_end();
	link_open_anew();
}

/* The flag applies only with FI_TAGGED_MULTI_RECV, which neither provider offers. */
static void fi_multi_recv_is_ignored(void)
{
	link_open();
	if (rank)
		RECEIVE(.size = 100000, .flags = FI_MULTI_RECV);
	else
		SEND(.size = 8);
	EXPECT(await(context_for(0)).len == 8 || !rank);
	link_end();
}

static const struct check checks[] = {
	CHECK(ignored_bits_count_at_neither_end),
	CHECK(a_tagged_receive_takes_no_untagged_message),
	CHECK(a_peek_describes_the_message_and_leaves_it),
	CHECK(a_claimed_message_goes_only_to_the_paired_receive),
	CHECK(a_discarded_message_is_gone_and_touches_no_buffer),
	CHECK(the_sender_of_a_discarded_message_gets_its_completion,
	      .not_on_stock = "it leaves the sender of a large message waiting"),
	CHECK(a_match_complete_send_waits_for_its_receive),
	CHECK(a_fence_holds_back_its_operation_and_all_later_ones),
	CHECK(operations_behind_a_fence_end_when_their_peer_is_removed,
	      .not_on_stock = "it drops them without a completion"),
	CHECK(fi_multi_recv_is_ignored),
	MESSAGE_CHECKS,
};

static void fi_tagged(void)
{
	message_kind = FI_TAGGED;
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	THROUGH_THE_NIC(fi_tagged),
	ON_ONE_NODE(fi_tagged),
};

RUN_SCENARIOS(scenarios)
