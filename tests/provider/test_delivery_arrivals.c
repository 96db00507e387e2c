// SPDX-License-Identifier: BSD-2-Clause
/* Delivery rule 2: what the NIC has acknowledged is delivered, or an error says that it was not. */
#include "provider/delivery/batch.h"
#include "provider/sweep/alloc_faults.h"

#include <limits.h>

#define CLIENTS 6

static void packets_whose_sender_the_nic_does_not_name_are_delivered(void)
{
	int fault = 0;

	open_and_learn_name();
	if (!rank || !variant_has("never-inserted"))
		insert_peer();
	if (!scenario->stock[rank])
		fault = efasim_fault_add("unknown-sender:p=0.5");
	barrier();
	/* The receipt follows a handshake, after which packets no longer carry their address. */
	batch_pass((struct batch){ .kinds = DELIVERED_SENDS, .sizes = INLINE }, ALL_SUCCEED);
	batch_pass((struct batch){ 0 }, ALL_SUCCEED);
	assert_true(!fault || efasim_fault_count(fault) > 0);
	assert_true(!fault || !endpoint_errors());
}

static void receiving_needs_no_address_handle(void)
{
	struct batch needs_replies = { .kinds = MESSAGES };
	int fault = 0;

	open_and_learn_name();
	if (rank)
		fault = efasim_fault_add(variant_has("eio") ?
						 "fail:call=ibv_create_ah" :
						 "fail:call=ibv_create_ah,errno=ENOMEM");
	else
		insert_peer();
	barrier();
	batch_pass((struct batch){ .kinds = SENDS, .sizes = INLINE | EAGER | MEDIUM }, ALL_SUCCEED);
	if (rank) {
		UNTIL(efasim_fault_count(fault), progress());
		OK(efasim_fault_remove(fault));
	}
	barrier();
	batch_pass(needs_replies, ALL_SUCCEED);
}

/* Rank 0 has a client on each of several NICs, and rank 1 has room for fewer address handles. */
static void open_clients(struct node *clients)
{
	if (rank) {
		OK(efasim_fault("exhaust:resource=ah,limit=3"));
		node_open(&node);
	}
	exchange_with_peer(memcpy(peer_name, node.name, sizeof(peer_name)), sizeof(peer_name));
	for (int i = 0; i < CLIENTS && !rank; i++) {
		clients[i].nic = i;
		node_open(&clients[i]);
		clients[i].peer = node_insert(&clients[i], peer_name);
	}
}

static void pass_from(const struct node *client, struct batch batch, enum verdict verdict)
{
	if (!rank)
		node = *client;
	batch.memories = 1 << HOST;
	batch_pass(batch, verdict);
}

static void senders_that_were_never_inserted_share_few_address_handles(void)
{
	static struct node clients[CLIENTS];

	open_clients(clients);
	for (int i = 0; i < 2 * CLIENTS; i++) {
		const struct node *client = &clients[i % CLIENTS];

		/* A client that has lost its handle may be refused RDMA until it gets a packet. */
		pass_from(client, (struct batch){ .kinds = READS, .sizes = EAGER }, SOME_MAY_FAIL);
		pass_from(client, (struct batch){ .kinds = DELIVERED_SENDS, .sizes = INLINE },
			  ALL_SUCCEED);
		pass_from(client, (struct batch){ .sizes = INLINE | LONG_READ }, ALL_SUCCEED);
	}
	/* An address that the application inserts takes the handle of an idle sender. */
	exchange_with_peer(memcpy(peer_name, clients[0].name, sizeof(peer_name)),
			   sizeof(peer_name));
	if (rank)
		insert_peer();
	pass_from(&clients[0], (struct batch){ .initiator = 1, .sizes = INLINE }, ALL_SUCCEED);
}

/* Every client's message waits at the server, and each needs a handle when it is received. */
static void more_senders_than_address_handles_may_wait_at_once(void)
{
	static struct node clients[CLIENTS];
	static struct batch batches[CLIENTS];

	open_clients(clients);
	for (int i = 0; i < CLIENTS; i++) {
		if (!rank)
			node = clients[i];
		batches[i] = (struct batch){ .kinds = MESSAGES,
					     .sizes = EAGER | LONG_CTS | LONG_READ,
					     .memories = 1 << HOST };
		batch_start_unexpected(&batches[i]);
	}
	for (int i = 0; i < CLIENTS; i++)
		batch_receive(&batches[i]);
	for (int i = 0; i < CLIENTS; i++)
		batch_finish(&batches[i], ALL_SUCCEED);
}

/* Each bit of @ranks names a rank that removes its peer and inserts it again. */
static void reinsert_at(unsigned int ranks)
{
	progress_for(0.01);
	barrier();
	if (ranks & 1U << rank) {
		remove_peer();
		progress();
		insert_peer();
	}
	barrier();
}

static void pass_some_of_each_kind(int initiator)
{
	batch_pass((struct batch){ .initiator = initiator,
				   .sizes = INLINE | MEDIUM | LONG_READ,
				   .memories = 1 << HOST | 1 << GPU },
		   ALL_SUCCEED);
}

static void either_end_or_both_may_remove_the_other_and_insert_it_again(void)
{
	connect_and_shake_hands();
	for (unsigned int ranks = 1; ranks <= 3; ranks++) {
		if (scenario->stock[1] && !scenario->one_node && ranks == 2)
			continue;
		for (int first = 0; first < 2; first++) {
			reinsert_at(ranks);
			pass_some_of_each_kind(first);
			pass_some_of_each_kind(!first);
		}
	}
	assert_true(scenario->stock[rank] || !endpoint_errors());
}

static void a_peer_that_was_removed_is_still_heard(void)
{
	struct batch waiting = { .initiator = 1, .kinds = SENDS, .sizes = INLINE | EAGER | MEDIUM };

	/* shm completes a larger send only when it is received. */
	if (scenario->one_node)
		waiting.sizes = INLINE;
	connect_and_shake_hands();
	batch_start_unexpected(&waiting);
	UNTIL(!batch_pending(&waiting), collect());
	barrier();
	if (!rank)
		remove_peer();
	barrier();
	batch_receive(&waiting);
	batch_finish(&waiting, ALL_SUCCEED);
	batch_pass((struct batch){ .initiator = 1, .kinds = MESSAGES | ATOMICS }, ALL_SUCCEED);
}

static void what_a_removed_peer_sent_is_its_own_once_it_is_inserted_again(void)
{
	const uint64_t sent = 7;
	uint64_t received = 0;

	open_and_insert();
	progress_for(A_WHILE);
	if (!rank)
		remove_peer();
	progress_for(A_WHILE);
	barrier();
	if (rank)
		POST(fi_tinject(node.ep, &sent, sizeof(sent), node.peer, 1));
	barrier();
	progress_for(A_WHILE);
	if (!rank) {
		insert_peer();
		POST(fi_trecv(node.ep, &received, sizeof(received), NULL, node.peer, 1, 0,
			      context_for(0)));
		assert_int_equal(await_completion(context_for(0)).entry.err, 0);
		assert_int_equal(received, sent);
	}
	barrier();
}

static void a_removal_cancels_the_operations_with_that_peer_and_no_others(void)
{
	struct batch waiting = { .kinds = MESSAGES, .sizes = LONG_CTS | LONG_READ };
	uint64_t words[3] = { 0 };

	connect_and_shake_hands();
	if (!rank) {
		POST(fi_recv(node.ep, &words[0], 8, NULL, node.peer, context_for(0)));
		POST(fi_trecv(node.ep, &words[1], 8, NULL, node.peer, 0, 0, context_for(1)));
		POST(fi_recv(node.ep, &words[2], 8, NULL, FI_ADDR_UNSPEC, context_for(2)));
		remove_peer();
		UNTIL(completions_pending() == 2, (void)0);
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_ECANCELED);
		assert_int_equal(await_completion(context_for(1)).entry.err, FI_ECANCELED);
		insert_peer();
	}
	barrier();
	if (rank) {
		inject_numbers(7, 1);
	} else {
		UNTIL(completions_pending(), (void)0);
		await(context_for(2));
		assert_int_equal(words[2], 7);
	}
	batch_start_unexpected(&waiting);
	if (!rank) {
		remove_peer();
		UNTIL(!batch_pending(&waiting), collect());
		assert_int_equal(batch_ended_with(&waiting, FI_ECANCELED), batch_size(&waiting));
	}
	barrier();
}

/* The NIC holds the first message for as long as its sender lives. */
static void messages_behind_a_missing_one_arrive_when_their_sender_has_gone(void)
{
	static char missing[2000];

	connect_and_shake_hands();
	if (rank) {
		post_receives_for_numbers(0, 20);
		await_departure();
		await_numbers(20);
		return;
	}
	OK(efasim_fault("hold:size=1K-"));
	for (size_t first = 0; first < 20; first += 10) {
		POST(fi_tsend(node.ep, missing, sizeof(missing), NULL, node.peer, 1,
			      context_for(first)));
		send_numbers(first, 10);
	}
	await_numbers(20);
	leave();
}

/* The large send comes before the handshake, which it may wait for. */
static void a_close_does_not_strand_a_message_whose_send_succeeded(void)
{
	struct buffer large;

	open_and_insert();
	if (rank) {
		post_receives_for_numbers(0, 3);
		/* Stock posts its receive buffers when it is first polled. */
		if (scenario->stock[rank])
			progress();
		barrier_without_polling();
		await_departure();
		await_numbers(3);
		return;
	}
	barrier_without_polling();
	large = buffer_open(variant_has("gpu") ? GPU : UNREGISTERED, MIB);
	for (size_t i = 0; i < 3; i++) {
		const ssize_t status = fi_tsend(node.ep, large.bytes, large.size, large.desc,
						node.peer, 1, context_for(i));

		assert_true(!status || status == -FI_EAGAIN);
		send_numbers(i, 1);
	}
	await_numbers(3);
	leave();
}

static void ask_for_delivery_complete(struct fi_info *hints)
{
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
}

/* The target does not poll until it has compared its word with the initiator's count. */
static void check_when_an_inject_is_counted(const struct buffer *window, struct remote remote,
					    bool is_atomic)
{
	volatile const uint64_t *word = (uint64_t *)window->bytes;
	const uint64_t before = fi_cntr_read(node.counter), old = *word, operand = 1 + is_atomic;
	const uint64_t expected = is_atomic ? old + operand : operand;
	bool is_counted = false;

	barrier();
	barrier_without_polling();
	if (!rank) {
		POST(is_atomic ? fi_inject_atomic(node.ep, &operand, 1, node.peer, remote.address,
						  remote.key, FI_UINT64, FI_SUM) :
				 fi_inject_write(node.ep, &operand, 8, node.peer, remote.address,
						 remote.key));
		progress_for(A_WHILE / 2);
		is_counted = fi_cntr_read(node.counter) > before;
	}
	exchange_without_polling(&is_counted, sizeof(is_counted));
	assert_true(!rank || !is_counted || *word == expected);
	UNTIL(rank || fi_cntr_read(node.counter) == before + 1, progress());
	barrier();
	assert_true(!rank || *word == expected);
}

static void an_injected_write_or_atomic_is_counted_only_when_its_target_has_it(void)
{
	struct buffer window;
	struct remote remote;
	uint64_t before;

	node.with_counter = true;
	node.change_hints = rank ? NULL : ask_for_delivery_complete;
	connect_and_shake_hands();
	window = buffer_open(HOST, 8);
	remote = buffer_share(&window);
	check_when_an_inject_is_counted(&window, remote, false);
	check_when_an_inject_is_counted(&window, remote, true);
	/* An injected message is counted although its target has posted no receive. */
	before = fi_cntr_read(node.counter);
	if (!rank) {
		inject_numbers(0, 1);
		UNTIL(fi_cntr_read(node.counter) == before + 1, progress());
	}
	barrier();
	assert_int_equal(completions_pending(), 0);
}

static void check_that_only_rma_goes_on_until_the_peer_is_replaced(void)
{
	struct batch ordered = { .kinds = MESSAGES | ATOMICS };

	UNTIL(rank || endpoint_errors(), progress());
	barrier();
	batch_open(&ordered);
	batch_start(&ordered);
	batch_finish(&ordered, SOME_MAY_FAIL);
	assert_true(rank || batch_ended_with(&ordered, FI_ECONNRESET) == batch_size(&ordered));
	batch_pass((struct batch){ .kinds = DELIVERED_WRITES | READS, .sizes = EAGER },
		   ALL_SUCCEED);
	if (rank) {
		/* Stock 1.22 cannot use an address vector or a CQ for a second endpoint. */
		OK(fi_close(&node.ep->fid));
		OK(fi_close(&node.av->fid));
		OK(fi_close(&node.cq->fid));
		OK(fi_cq_open(node.domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
			      &node.cq, NULL));
		OK(fi_av_open(node.domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &node.av,
			      NULL));
		node.ep = open_sibling_endpoint(&node, node.cq, node.name);
	}
	exchange_with_peer(memcpy(peer_name, node.name, sizeof(peer_name)), sizeof(peer_name));
	insert_peer();
	check_that_later_traffic_works();
}

static void a_stock_peer_that_lacks_a_message_is_reported_and_can_be_replaced(void)
{
	struct batch lost = { .kinds = SENDS, .sizes = EAGER, .memories = 1 << HOST };

	connect_and_shake_hands();
	batch_open(&lost);
	if (!rank)
		OK(efasim_fault("partition:size=1K-"));
	batch_start(&lost);
	UNTIL(!batch_pending(&lost), collect());
	efasim_fault_clear();
	batch_finish(&lost, SOME_MAY_FAIL);
	/* A message that waits while the peer is asked must fail, and may not vanish. */
	batch_pass((struct batch){ .kinds = SENDS, .sizes = INLINE }, SOME_MAY_FAIL);
	check_that_only_rma_goes_on_until_the_peer_is_replaced();
}

static void a_stock_peer_that_alone_forgot_us_is_in_step_again_if_it_speaks_first(void)
{
	connect_and_shake_hands();
	reinsert_at(2);
	batch_pass((struct batch){ .initiator = 1, .kinds = SENDS }, ALL_SUCCEED);
	check_that_later_traffic_works();
	assert_true(rank || !endpoint_errors());
}

/* The id of the peer's first message is the one that we expect, and so shows nothing. */
static void a_stock_peer_that_forgot_us_before_its_first_message_is_in_step_again(void)
{
	open_and_insert();
	batch_pass((struct batch){ .kinds = SENDS, .sizes = INLINE }, ALL_SUCCEED);
	reinsert_at(2);
	batch_pass((struct batch){ .initiator = 1, .kinds = SENDS, .sizes = INLINE }, ALL_SUCCEED);
	progress_for(0.1);
	barrier();
	check_that_later_traffic_works();
	assert_true(rank || !endpoint_errors());
}

static void a_stock_peer_that_alone_forgot_us_is_reported_if_we_speak_first(void)
{
	connect_and_shake_hands();
	reinsert_at(2);
	batch_pass((struct batch){ .kinds = SENDS, .sizes = INLINE }, SOME_MAY_BE_LOST);
	check_that_only_rma_goes_on_until_the_peer_is_replaced();
}

/* Reads completions until the buffer has been given back. Returns the number of messages. */
static size_t await_multi_receive(size_t *errors)
{
	size_t taken = 0;

	for (bool is_released = false; !is_released;) {
		const struct completion outcome = await_any();

		assert_true(!outcome.entry.err || outcome.entry.err == FI_ENOMEM);
		*errors += outcome.entry.err != 0;
		taken += !outcome.entry.err;
		is_released = outcome.entry.flags & FI_MULTI_RECV;
	}
	return taken;
}

static ssize_t post_multi_receive(const struct buffer *buffer, size_t offset)
{
	return fi_recvmsg(
		node.ep,
		&(struct fi_msg){ &(struct iovec){ buffer->bytes + offset, buffer->size - offset },
				  (void *[]){ buffer->desc }, 1, FI_ADDR_UNSPEC, context_for(0),
				  0 },
		FI_MULTI_RECV | FI_COMPLETION);
}

/* Each part of a multi-receive buffer that waits for its data takes memory of the provider. */
static void a_multi_receive_that_runs_out_of_memory_ends_and_skips_no_message(void)
{
	const size_t count = 300, size = 70000;
	struct buffer buffer;

	alloc_faults_install();
	connect_and_shake_hands();
	buffer = buffer_open(HOST, count * size);
	for (size_t i = 0; i < count && !rank; i++) {
		buffer_fill(&buffer, i * size, size, i);
		POST(fi_send(node.ep, buffer.bytes + i * size, size, buffer.desc, node.peer,
			     context_for(0)));
	}
	POST(rank ? fi_trecv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, context_for(1)) :
		    fi_tsend(node.ep, NULL, 0, NULL, node.peer, 1, context_for(1)));
	await(context_for(1));
	if (rank) {
		size_t taken, errors = 0;

		/* This leaves a spare receive, so that the next call gets as far as matching. */
		POST(fi_trecv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 2, 0, context_for(2)));
		OK(fi_cancel(&node.ep->fid, context_for(2)));
		await_completion(context_for(2));
		alloc_faults_arm(0, LONG_MAX);
		OK(post_multi_receive(&buffer, 0));
		assert_true(alloc_faults_have_fired());
		alloc_faults_arm(0, 0);
		taken = await_multi_receive(&errors);
		POST(post_multi_receive(&buffer, taken * size));
		assert_int_equal(taken + await_multi_receive(&errors), count);
		assert_int_equal(errors, 1);
	}
	for (size_t i = 0; i < count && !rank; i++)
		await(context_for(0));
	for (size_t i = 0; i < count; i++)
		buffer_check(&buffer, i * size, size, i);
	barrier();
}

static void operations_with_a_peer_that_has_gone_end_and_new_ones_fail(void)
{
	const bool in_order = shm_completes_in_order();
	struct batch seen = { .kinds = in_order ? SENDS : MESSAGES },
		     unseen = { .kinds = in_order ? SENDS : 0, .sizes = INLINE | LONG_READ },
		     late = { .sizes = INLINE | MEDIUM | LONG_READ, .memories = 1 << HOST };

	connect_and_shake_hands();
	batch_start_unexpected(&seen);
	batch_open(&unseen);
	batch_open(&late);
	barrier_without_polling();
	batch_start(&unseen);
	barrier_without_polling();
	if (rank) {
		leave();
		return;
	}
	await_departure();
	if (variant_has("removed"))
		remove_peer();
	UNTIL(!batch_pending(&seen) && !batch_pending(&unseen), collect());
	/* An older shm may copy an unexpected message of any size, which completes its send. */
	assert_true(batch_failures(in_order ? &unseen : &seen) > 0);
	if (variant_has("removed"))
		return;
	batch_start(&late);
	UNTIL(!batch_pending(&late), collect());
	assert_int_equal(batch_failures(&late), batch_size(&late));
}

static void receives_from_a_peer_that_has_gone_end(void)
{
	struct batch batch = { .kinds = MESSAGES };

	connect_and_shake_hands();
	batch_start_unexpected(&batch);
	if (!rank) {
		leave();
		return;
	}
	await_departure();
	batch_receive(&batch);
	UNTIL(!batch_pending(&batch), collect());
}

/* No operation waits for the neighbour, so nothing but a new send can prompt a look for it. */
static void sends_to_a_neighbour_that_left_long_ago_fail(void)
{
	struct batch batch = { .kinds = SENDS, .sizes = INLINE | EAGER };

	connect_and_shake_hands();
	batch_open(&batch);
	if (rank) {
		leave();
		return;
	}
	await_departure();
	usleep(1200000);
	collect();
	batch_start(&batch);
	UNTIL(!batch_pending(&batch), collect());
	assert_int_equal(batch_failures(&batch), batch_size(&batch));
}

/* shm's queue holds 1,024 commands. The sends must not go on succeeding, or be refused for ever. */
static void sends_to_a_stock_neighbour_that_was_killed_fail_once_its_queue_is_full(void)
{
	size_t successes = 0;
	int error = 0;

	connect_and_shake_hands();
	if (rank)
		leave();
	await_departure();
	while (!error) {
		ssize_t status;

		assert_true(successes++ <= 4096);
		UNTIL((status = fi_send(node.ep, "x", 1, NULL, node.peer, context_for(0))) !=
			      -FI_EAGAIN,
		      progress());
		error = status ? (int)-status : await_completion(context_for(0)).entry.err;
	}
}

#define FEW_BUFFERS .environment = "FI_EFA_RX_SIZE=128"

static const struct scenario scenarios[] = {
	SCENARIO(packets_whose_sender_the_nic_does_not_name_are_delivered, VARIANT("gpu")),
	SCENARIO(packets_whose_sender_the_nic_does_not_name_are_delivered,
		 VARIANT("never-inserted"), .profile = "p4d"),
	SCENARIO(packets_whose_sender_the_nic_does_not_name_are_delivered,
		 VARIANT("never-inserted"), STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(receiving_needs_no_address_handle),
	SCENARIO(receiving_needs_no_address_handle, VARIANT("eio"), BOTH(LIBFABRIC_2_6)),
	SCENARIO(senders_that_were_never_inserted_share_few_address_handles, FEW_BUFFERS),
	SCENARIO(more_senders_than_address_handles_may_wait_at_once, FEW_BUFFERS),
	SCENARIO(either_end_or_both_may_remove_the_other_and_insert_it_again, VARIANT("gpu")),
	SCENARIO(either_end_or_both_may_remove_the_other_and_insert_it_again, .profile = "c5n",
		 BOTH(LIBFABRIC_2_6)),
	THROUGH_SHM(either_end_or_both_may_remove_the_other_and_insert_it_again),
	AGAINST_STOCK(either_end_or_both_may_remove_the_other_and_insert_it_again),
	SCENARIO(either_end_or_both_may_remove_the_other_and_insert_it_again, .profile = "c5n",
		 .stock[1] = true),
	SCENARIO(a_peer_that_was_removed_is_still_heard),
	SCENARIO(a_peer_that_was_removed_is_still_heard, STOCK_AT(1, LIBFABRIC_2_6)),
	SCENARIO(a_peer_that_was_removed_is_still_heard, SHM(LIBFABRIC_2_6)),
	SCENARIO(what_a_removed_peer_sent_is_its_own_once_it_is_inserted_again),
	THROUGH_SHM(what_a_removed_peer_sent_is_its_own_once_it_is_inserted_again),
	SCENARIO(a_removal_cancels_the_operations_with_that_peer_and_no_others, VARIANT("gpu")),
	SCENARIO(messages_behind_a_missing_one_arrive_when_their_sender_has_gone, VARIANT("killed"),
		 KILLED(0)),
	SCENARIO(messages_behind_a_missing_one_arrive_when_their_sender_has_gone,
		 .environment = "FI_EFA_CLOSE_TIMEOUT=50", BOTH(LIBFABRIC_2_6)),
	SCENARIO(messages_behind_a_missing_one_arrive_when_their_sender_has_gone, VARIANT("killed"),
		 KILLED(0), STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(a_close_does_not_strand_a_message_whose_send_succeeded),
	SCENARIO(a_close_does_not_strand_a_message_whose_send_succeeded, VARIANT("gpu"),
		 STOCK_AT(1, LIBFABRIC_2_6)),
	SCENARIO(an_injected_write_or_atomic_is_counted_only_when_its_target_has_it,
		 .profile = "c5n"),
	SCENARIO(an_injected_write_or_atomic_is_counted_only_when_its_target_has_it,
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(an_injected_write_or_atomic_is_counted_only_when_its_target_has_it,
		 .profile = "c5n", STOCK_AT(1, LIBFABRIC_2_6)),
	THROUGH_SHM(an_injected_write_or_atomic_is_counted_only_when_its_target_has_it),
	AGAINST_STOCK(a_stock_peer_that_lacks_a_message_is_reported_and_can_be_replaced,
		      .profile = SHORT_TIMEOUT("p5")),
	SCENARIO(a_stock_peer_that_lacks_a_message_is_reported_and_can_be_replaced,
		 .profile = SHORT_TIMEOUT("c5n"), .stock[1] = true),
	AGAINST_STOCK(a_stock_peer_that_alone_forgot_us_is_in_step_again_if_it_speaks_first),
	AGAINST_STOCK(a_stock_peer_that_forgot_us_before_its_first_message_is_in_step_again),
	AGAINST_STOCK(a_stock_peer_that_alone_forgot_us_is_reported_if_we_speak_first),
	SCENARIO(a_multi_receive_that_runs_out_of_memory_ends_and_skips_no_message),
	SCENARIO(operations_with_a_peer_that_has_gone_end_and_new_ones_fail, VARIANT("killed,gpu"),
		 KILLED(1)),
	SCENARIO(operations_with_a_peer_that_has_gone_end_and_new_ones_fail, VARIANT("removed"),
		 STOCK_AT(1, LIBFABRIC_2_6)),
	SCENARIO(operations_with_a_peer_that_has_gone_end_and_new_ones_fail, VARIANT("killed"),
		 KILLED(1), SHM(LIBFABRIC_2_6)),
	SCENARIO(operations_with_a_peer_that_has_gone_end_and_new_ones_fail, VARIANT("removed"),
		 SHM(LIBFABRIC_2_6)),
	SCENARIO(operations_with_a_peer_that_has_gone_end_and_new_ones_fail, .one_node = true,
		 STOCK_AT(1, LIBFABRIC_1_22)),
	SCENARIO(receives_from_a_peer_that_has_gone_end, VARIANT("killed"), KILLED(0),
		 STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(receives_from_a_peer_that_has_gone_end, VARIANT("killed"), KILLED(0),
		 SHM(LIBFABRIC_2_6)),
	SCENARIO(receives_from_a_peer_that_has_gone_end, VARIANT("killed FI_SHM_DISABLE_CMA=1"),
		 KILLED(0), SHM(LIBFABRIC_2_6)),
	SCENARIO(sends_to_a_neighbour_that_left_long_ago_fail, SHM(LIBFABRIC_2_6)),
	SCENARIO(sends_to_a_neighbour_that_left_long_ago_fail, VARIANT("killed"), KILLED(1),
		 SHM(LIBFABRIC_1_22)),
	SCENARIO(sends_to_a_stock_neighbour_that_was_killed_fail_once_its_queue_is_full,
		 VARIANT("killed"), KILLED(1), .one_node = true, STOCK_AT(1, LIBFABRIC_2_6)),
};

RUN_SCENARIOS(scenarios)
