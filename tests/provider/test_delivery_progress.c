// SPDX-License-Identifier: BSD-2-Clause
/*
 * Delivery rules 3 and 5: what was accepted leaves without further calls, and one peer cannot
 * starve another.
 */
#include "provider/delivery/batch.h"

#define HINTED_DEPTH 700
#define MTU 8928
#define RNR_ATTEMPTS 4 /* the NIC tries a packet this often before it reports RNR */

static void set_receive_hints(struct fi_info *hints)
{
	if (variant_has("hinted"))
		hints->rx_attr->size = HINTED_DEPTH;
	if (variant_has("unmanaged"))
		hints->domain_attr->resource_mgmt = FI_RM_DISABLED;
}

/* The variant says what first shows that rank 1 is in use. Returns the number of messages sent. */
static size_t put_the_receiver_in_use(void)
{
	if (!rank || variant_has("inserted"))
		insert_peer();
	if (rank && variant_has("posted"))
		POST(fi_trecv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, context_for(0)));
	if (!variant_has("arrived"))
		return 0;
	if (!rank) {
		send_numbers(0, 1);
		await_numbers(1);
	}
	barrier_without_polling();
	/* The two handshakes pass now, as each takes a buffer too. */
	barrier();
	progress_for(0.05);
	barrier();
	progress();
	return 1;
}

static void a_receiver_that_is_not_polled_takes_as_many_packets_as_it_offers(void)
{
	size_t sent, depth;

	node.change_hints = set_receive_hints;
	open_and_learn_name();
	depth = node.info->rx_attr->size;
	assert_true(variant_has("hinted") ? depth >= HINTED_DEPTH : depth >= 1000);
	sent = put_the_receiver_in_use();
	barrier_without_polling();
	if (!rank) {
		send_numbers(sent, depth);
		await_numbers(depth);
		assert_int_equal(efasim_counter("nic.rnr"), 0);
	}
	barrier_without_polling();
	for (size_t first = 0; rank && first < sent + depth; first++) {
		post_receives_for_numbers(first, 1);
		await_numbers(1);
	}
	barrier();
}

static void an_endpoint_registers_little_until_it_is_in_use_and_then_what_it_offers(void)
{
	node.change_hints = set_receive_hints;
	open_and_learn_name();
	assert_true(efasim_counter("mr.bytes") <= (int64_t)MIB);
	insert_peer();
	assert_true(node.info->rx_attr->size <= 1024);
	assert_in_range(efasim_counter("mr.bytes"), node.info->rx_attr->size * MTU,
			node.info->rx_attr->size * MTU + 4 * MIB);
}

static void an_endpoint_works_within_a_memlock_limit_and_leaves_half_of_it(void)
{
	struct buffer own;

	connect_and_shake_hands();
	assert_true(lines_printed("memlock") > 0);
	own = buffer_open(HOST, 3 * MIB + 512 * KIB);
	buffer_close(&own);
	for (unsigned int kind = SENDS; kind <= FETCHING_ADDS; kind <<= 1)
		batch_pass((struct batch){ .kinds = kind, .memories = 1 << UNREGISTERED },
			   ALL_SUCCEED);
	if (rank)
		post_receives_for_numbers(0, 3000);
	else
		send_numbers(0, 3000);
	await_numbers(3000);
	barrier();
}

/* Rank 0 makes no call from the acceptance of its last operation until rank 1 has them all. */
static void pass_without_further_calls(struct batch batch)
{
	batch_open(&batch);
	batch_receive(&batch);
	batch_start(&batch);
	UNTIL(!rank || batch_ended_with(&batch, 0) == batch_size(&batch), collect());
	barrier_without_polling();
	batch_finish(&batch, ALL_SUCCEED);
}

static void an_operation_that_was_accepted_leaves_without_further_calls(void)
{
	open_and_insert();
	/* Stock posts its receive buffers when it is first polled. */
	if (scenario->stock[rank])
		progress();
	pass_without_further_calls(
		(struct batch){ .kinds = SENDS, .sizes = INLINE, .memories = 1 << UNREGISTERED });
	batch_pass((struct batch){ .kinds = DELIVERED_SENDS, .sizes = INLINE }, ALL_SUCCEED);
	pass_without_further_calls(
		(struct batch){ .kinds = MESSAGES, .sizes = INLINE | EAGER | MEDIUM });
	pass_without_further_calls(
		(struct batch){ .kinds = MESSAGES, .sizes = LONG_READ, .memories = 1 << HOST });
	pass_without_further_calls(
		(struct batch){ .kinds = WRITES_WITH_DATA, .memories = 1 << HOST });
}

/* More injects than a send queue holds: those that are accepted must not wait in the provider. */
static void a_burst_that_was_accepted_arrives_while_its_sender_makes_no_call(void)
{
	const size_t count = 6000;

	connect_and_shake_hands();
	if (rank)
		post_receives_for_numbers(0, count);
	barrier_without_polling();
	if (rank) {
		usleep(100000);
		await_numbers(count);
	} else {
		inject_numbers(0, count);
	}
	barrier_without_polling();
}

/* The receiver has fewer buffers than there are injects, and starts to poll during the close. */
static void a_close_sends_the_injects_that_were_accepted(void)
{
	const size_t count = scenario->one_node ? 1500 : 100;
	static const uint64_t one = 1;
	struct buffer window;
	struct remote remote;
	volatile const uint64_t *words;

	connect_and_shake_hands();
	window = buffer_open(HOST, 8 * (count + 1));
	words = (uint64_t *)window.bytes;
	remote = buffer_share(&window);
	barrier_without_polling();
	if (!rank) {
		for (uint64_t i = 1; i <= count; i++) {
			inject_numbers(i, 1);
			POST(fi_inject_write(node.ep, &i, 8, node.peer, remote.address + 8 * i,
					     remote.key));
			POST(fi_inject_atomic(node.ep, &one, 1, node.peer, remote.address,
					      remote.key, FI_UINT64, FI_SUM));
		}
		OK(fi_close(&node.ep->fid));
		assert_int_equal(endpoint_errors(), 0);
		barrier_without_polling();
		return;
	}
	usleep(variant_has("slow") ? 1300000 : 100000);
	for (size_t i = 1; i <= count; i++) {
		post_receives_for_numbers(i, 1);
		await_numbers(1);
	}
	UNTIL(words[0] == count, progress());
	for (size_t i = 1; i <= count; i++)
		UNTIL(words[i] == i, progress());
	barrier();
}

/* aws-ofi-nccl closes right after a write that its peer waits for. */
static void a_close_sends_a_write_that_awaits_the_handshake(void)
{
	const bool target_polls = !variant_has("silent");
	static const uint64_t word = 42;
	struct buffer window;
	struct remote remote;

	open_and_insert();
	window = buffer_open(HOST, sizeof(word));
	remote = buffer_share(&window);
	barrier_without_polling();
	if (!rank) {
		POST(fi_write(node.ep, &word, sizeof(word), NULL, node.peer, remote.address,
			      remote.key, context_for(0)));
		OK(fi_close(&node.ep->fid));
		assert_int_equal(endpoint_errors(), !target_polls);
	} else if (target_polls) {
		UNTIL(*(volatile const uint64_t *)window.bytes == word, progress());
	}
	barrier_without_polling();
}

/* The receiver closes as soon as it has its messages, while its replies are still being refused. */
static void a_close_sends_the_replies_that_it_owes(void)
{
	struct batch batch = { .kinds = DELIVERED_SENDS };

	connect_and_shake_hands();
	batch_open(&batch);
	batch_start(&batch);
	if (rank) {
		OK(efasim_fault("rnr:packet=RECEIPT,count=60"));
		OK(efasim_fault("rnr:packet=EOR,count=30"));
		batch_receive(&batch);
	}
	UNTIL(!batch_pending(&batch), collect());
	assert_int_equal(batch_failures(&batch), 0);
	OK(fi_close(&node.ep->fid));
	barrier_without_polling();
}

/* Each read of rank 0 finds the completion of its last send, and must still make progress. */
static void a_read_that_finds_a_completion_still_makes_progress(void)
{
	struct fi_cq_tagged_entry entry = { 0 };
	char word[8];

	connect_and_shake_hands();
	if (!rank)
		POST(fi_trecv(node.ep, word, sizeof(word), NULL, FI_ADDR_UNSPEC, 1, 0, word));
	barrier_without_polling();
	if (rank) {
		POST(fi_tsend(node.ep, "stop", 5, NULL, node.peer, 1, context_for(0)));
		await(context_for(0));
	}
	barrier_without_polling();
	for (size_t sent = 0; !rank && entry.op_context != word; sent++) {
		assert_true(sent < 200);
		OK(fi_send(node.ep, "x", 1, NULL, node.peer, context_for(0)));
		UNTIL(fi_cq_read(node.cq, &entry, 1) == 1, (void)0);
	}
	barrier_without_polling();
}

static void a_receiver_that_is_not_ready_is_tried_with_one_packet_at_a_time(void)
{
	const size_t wanted = 1000;
	size_t count = 0;

	connect_and_shake_hands();
	barrier_without_polling();
	if (!rank) {
		int64_t before;
		double start;

		while (count < wanted && !fi_inject(node.ep, &(uint64_t){ count }, 8, node.peer))
			count++;
		UNTIL(efasim_counter("nic.errors") >= (int64_t)count - 64, progress());
		progress_for(A_WHILE);
		before = efasim_counter("nic.rnr");
		start = seconds_now();
		progress_for(2 * A_WHILE);
		/* By now the retries have backed off to well over a millisecond apart. */
		assert_in_range(efasim_counter("nic.rnr") - before, 0,
				(size_t)((seconds_now() - start) * 1000) * RNR_ATTEMPTS);
	}
	exchange_without_polling(&count, sizeof(count));
	for (size_t i = 0; rank && i < count; i++) {
		post_receives_for_numbers(i, 1);
		await_numbers(1);
	}
	barrier();
}

static void complete_by_default(struct fi_info *hints)
{
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
}

#define MOST_STALLED 8

/* Rank 1 opens an endpoint that greets rank 0 and is never polled again. Returns its address. */
static fi_addr_t open_a_peer_that_stalls(void)
{
	static struct fid_ep *endpoints[MOST_STALLED];
	static struct fid_cq *queues[MOST_STALLED];
	static size_t opened;
	uint8_t name[sizeof(node.name)] = { 0 };
	struct fid_cq **cq = &queues[opened];
	struct fi_cq_entry entry;
	fi_addr_t address;

	if (rank) {
		OK(fi_cq_open(node.domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT },
			      cq, NULL));
		endpoints[opened] = open_sibling_endpoint(&node, *cq, name);
		OK(fi_recv(endpoints[opened++], NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(0)));
	}
	exchange_with_peer(name, sizeof(name));
	if (rank) {
		while (!peer_is_at_barrier())
			fi_cq_read(*cq, &entry, 1);
		barrier();
		return FI_ADDR_NOTAVAIL;
	}
	address = node_insert(&node, name);
	POST(fi_sendmsg(node.ep, &(struct fi_msg){ .addr = address, .context = context_for(0) },
			FI_COMPLETION | FI_DELIVERY_COMPLETE));
	await(context_for(0));
	barrier();
	return address;
}

/* Sends, without completions, until sends have been refused for a while. Returns their number. */
static size_t flood(fi_addr_t peer, const struct buffer *buffer)
{
	const struct fi_msg message = { &(struct iovec){ buffer->bytes, buffer->size },
					(void *[]){ buffer->desc },
					1,
					peer,
					NULL,
					0 };
	size_t accepted = 0;

	for (int refusals = 0; refusals < 20; progress()) {
		const ssize_t status = fi_sendmsg(node.ep, &message, 0);

		assert_true(!status || status == -FI_EAGAIN);
		assert_true(accepted < 100000);
		accepted += !status;
		refusals = status ? refusals + 1 : 0;
		if (status)
			usleep(1000);
	}
	return accepted;
}

/*
 * Small sends wait behind RNR, large ones for their receives, and "held" ones in the send queue.
 * Each stalled peer could use up what the endpoint shares among its peers.
 */
static void peers_that_have_stalled_do_not_starve_another(void)
{
	const size_t size = variant_has("large") ? 100000 : 3000;
	const size_t count = variant_has("many") ? MOST_STALLED : 2;
	fi_addr_t stalled[MOST_STALLED];
	struct buffer buffer;

	node.selective = true;
	node.change_hints = complete_by_default;
	connect_and_shake_hands();
	for (size_t i = 0; i < count; i++)
		stalled[i] = open_a_peer_that_stalls();
	buffer = buffer_open(variant_has("large") ? HOST : UNREGISTERED, size);
	if (!rank && variant_has("held"))
		OK(efasim_fault("hold:op=send,size=3000-3100"));
	for (size_t i = 0; i < count && !rank; i++) {
		const size_t accepted = flood(stalled[i], &buffer);

		/* Our handshake takes one of the peer's packets, if it came after the last poll. */
		if (variant_has("large") && !scenario->one_node)
			assert_in_range(node.info->rx_attr->size + node.info->tx_attr->size -
						accepted,
					0, 1);
	}
	barrier();
	for (unsigned int kind = SENDS; kind <= FETCHING_ADDS; kind <<= 1)
		batch_pass((struct batch){ .kinds = kind,
					   .sizes = INLINE | MEDIUM | LONG_CTS,
					   .memories = 1 << UNREGISTERED },
			   ALL_SUCCEED);
	pass_marker(1);
}

static void a_burst_under_a_memlock_limit_leaves_room_for_the_application(void)
{
	struct buffer buffer = buffer_open(UNREGISTERED, 8000);

	node.selective = true;
	node.change_hints = complete_by_default;
	connect_and_shake_hands();
	barrier_without_polling();
	if (!rank) {
		assert_true(flood(node.peer, &buffer) > 100);
		buffer = buffer_open(HOST, 2 * MIB);
		assert_non_null(buffer.mr);
	}
	barrier_without_polling();
}

#define SHALLOW "FI_EFA_RX_SIZE=64"
#define MEMLOCK .fault = "memlock:bytes=8M"

static const struct scenario scenarios[] = {
	SCENARIO(a_receiver_that_is_not_polled_takes_as_many_packets_as_it_offers,
		 VARIANT("inserted")),
	SCENARIO(a_receiver_that_is_not_polled_takes_as_many_packets_as_it_offers,
		 VARIANT("posted,hinted,unmanaged")),
	SCENARIO(a_receiver_that_is_not_polled_takes_as_many_packets_as_it_offers,
		 VARIANT("arrived FI_EFA_RX_SIZE=1000")),
	SCENARIO(a_receiver_that_is_not_polled_takes_as_many_packets_as_it_offers,
		 VARIANT("inserted"), STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(an_endpoint_registers_little_until_it_is_in_use_and_then_what_it_offers,
		 VARIANT("hinted")),
	SCENARIO(an_endpoint_registers_little_until_it_is_in_use_and_then_what_it_offers,
		 .environment = "FI_EFA_RX_SIZE=300", BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_close_sends_a_write_that_awaits_the_handshake),
	SCENARIO(a_close_sends_a_write_that_awaits_the_handshake, .profile = "p4d"),
	SCENARIO(a_close_sends_a_write_that_awaits_the_handshake,
		 VARIANT("silent FI_EFA_CLOSE_TIMEOUT=50")),
	SCENARIO(an_endpoint_works_within_a_memlock_limit_and_leaves_half_of_it, MEMLOCK),
	SCENARIO(an_operation_that_was_accepted_leaves_without_further_calls),
	SCENARIO(an_operation_that_was_accepted_leaves_without_further_calls,
		 STOCK_AT(1, LIBFABRIC_2_6)),
	THROUGH_SHM(an_operation_that_was_accepted_leaves_without_further_calls),
	SCENARIO(a_burst_that_was_accepted_arrives_while_its_sender_makes_no_call),
	THROUGH_SHM(a_burst_that_was_accepted_arrives_while_its_sender_makes_no_call),
	SCENARIO(a_close_sends_the_injects_that_were_accepted, .profile = "c5n",
		 .environment = SHALLOW),
	SCENARIO(a_close_sends_the_injects_that_were_accepted, VARIANT("slow " SHALLOW),
		 STOCK_AT(1, LIBFABRIC_2_6)),
	THROUGH_SHM(a_close_sends_the_injects_that_were_accepted),
	SCENARIO(a_close_sends_the_replies_that_it_owes, VARIANT("gpu")),
	SCENARIO(a_close_sends_the_replies_that_it_owes, STOCK_AT(0, LIBFABRIC_2_6)),
	THROUGH_SHM(a_read_that_finds_a_completion_still_makes_progress),
	SCENARIO(a_receiver_that_is_not_ready_is_tried_with_one_packet_at_a_time,
		 .environment = SHALLOW),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, .environment = SHALLOW),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, VARIANT("large")),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, VARIANT("held " SHALLOW)),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, MEMLOCK, .environment = SHALLOW),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, VARIANT("many " SHALLOW),
		 .fault = "memlock:node=0,bytes=8M"),
	SCENARIO(a_burst_under_a_memlock_limit_leaves_room_for_the_application, MEMLOCK),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, SHM(LIBFABRIC_2_6)),
	SCENARIO(peers_that_have_stalled_do_not_starve_another, VARIANT("large"),
		 SHM(LIBFABRIC_2_6)),
};

RUN_SCENARIOS(scenarios)
