// SPDX-License-Identifier: BSD-2-Clause
/* An error that belongs to no operation goes to an event queue, or else to standard error. */
#include "provider/delivery/batch.h"
#include "support/nic.h"

#define NAMES_A_PEER "fi_addr_efa://"

/* These are an eager message without the sender's address, and one of protocol version 3. */
static const uint8_t anonymous[] = { 64, 4, 4, 0, 0, 0, 0, 0, 'x' };
static const uint8_t malformed[] = { 64, 3, 4, 0, 0, 0, 0, 0, 'x' };

static struct port raw = { .nic = 1 };

/* An event queue takes the place of standard error. */
static void await_endpoint_error(void)
{
	UNTIL(endpoint_errors(), progress());
	assert_true(variant_has("no-eq") || !lines_printed(""));
}

/* Rank 1 opens a port of plain verbs that sends to its own endpoint. */
static void open_raw_port(bool is_inserted)
{
	struct port_name endpoint = { .qp = node.name[16] | node.name[17] << 8 };
	uint8_t name[sizeof(node.name)] = { 0 };

	port_open(&raw);
	memcpy(&endpoint.gid, node.name, 16);
	memcpy(&endpoint.qkey, node.name + 20, 4);
	port_connect(&raw, &endpoint);
	memcpy(name, &raw.name.gid, 16);
	memcpy(name + 16, &raw.name.qp, 2);
	memcpy(name + 20, &raw.name.qkey, 4);
	if (is_inserted)
		node_insert(&node, name);
}

static void send_raw(const uint8_t *packet, size_t size)
{
	memcpy(raw.memory, packet, size);
	assert_int_equal(port_run(&raw, SEND(.length = size)), 0);
}

static void check_that_messages_still_pass(void)
{
	barrier();
	batch_pass(
		(struct batch){ .kinds = SENDS, .sizes = INLINE | LONG_CTS, .memories = 1 << HOST },
		ALL_SUCCEED);
}

static void a_malformed_packet_is_reported_with_its_sender(void)
{
	connect_and_shake_hands();
	if (rank) {
		open_raw_port(true);
		send_raw(malformed, sizeof(malformed));
		await_endpoint_error();
		assert_int_equal(endpoint_errors(), 1);
		assert_non_null(strstr(last_endpoint_error, NAMES_A_PEER));
	}
	check_that_messages_still_pass();
}

static void a_packet_whose_sender_is_unknown_is_reported(void)
{
	connect_and_shake_hands();
	if (rank) {
		open_raw_port(false);
		send_raw(anonymous, sizeof(anonymous));
		await_endpoint_error();
	}
	check_that_messages_still_pass();
}

static void standard_error_gets_at_most_one_line_a_second(void)
{
	connect_and_shake_hands();
	if (rank) {
		const double start = seconds_now();

		open_raw_port(true);
		for (int i = 0; i < 200; i++) {
			send_raw(malformed, sizeof(malformed));
			progress();
		}
		await_endpoint_error();
		assert_true(endpoint_errors() <= 1 + (size_t)(seconds_now() - start));
	}
	check_that_messages_still_pass();
}

/* Only verbs can say that a poll has failed. */
static void a_poll_that_failed_is_reported(void)
{
	connect_and_shake_hands();
	if (rank) {
		OK(efasim_fault("fail:call=poll_cq,count=1"));
		await_endpoint_error();
	}
	check_that_messages_still_pass();
}

/* The endpoint posts its buffers again as it uses them, and the NIC fails one such post. */
static void a_receive_that_the_nic_failed_is_reported_and_loses_no_message(void)
{
	connect_and_shake_hands();
	if (rank) {
		OK(efasim_fault("fail:call=ibv_post_recv,count=1"));
		post_receives_for_numbers(0, 60);
	}
	for (size_t first = 0; first < 600; first += 60) {
		barrier();
		if (!rank)
			send_numbers(first, 60);
		await_numbers(60);
		if (rank)
			post_receives_for_numbers(first + 60, 60);
	}
	if (rank)
		await_endpoint_error();
	barrier();
}

/* Neither operation awaits an answer, so its initiator has seen a success. */
static void a_refused_write_or_atomic_is_reported_at_its_target(void)
{
	static const uint64_t operand = 1;
	struct buffer window;
	struct remote remote;

	connect_and_shake_hands();
	window = buffer_open(HOST, 8);
	remote = buffer_share(&window);
	for (size_t i = 0; i < 2; i++) {
		if (rank) {
			UNTIL(endpoint_errors() == i + 1, progress());
			assert_non_null(strstr(last_endpoint_error, NAMES_A_PEER));
		} else {
			POST(i ? fi_atomic(node.ep, &operand, 1, NULL, node.peer,
					   remote.address + 8, remote.key, FI_UINT64, FI_SUM,
					   context_for(0)) :
				 fi_write(node.ep, &operand, 8, NULL, node.peer, remote.address,
					  remote.key + 1, context_for(0)));
			await(context_for(0));
		}
		barrier();
	}
	assert_int_equal(*(uint64_t *)window.bytes, 0);
	check_that_messages_still_pass();
}

/* The only reply that a stock writer can take would tell it that its write has succeeded. */
static void a_stock_writer_gets_no_success_for_a_write_that_failed_at_its_target(void)
{
	struct buffer buffer;
	struct remote remote;

	connect_and_shake_hands();
	buffer = buffer_open(HOST, 2 * MIB);
	remote = buffer_share(&buffer);
	OK(rank ? efasim_fault("status:code=2,op=read,count=1") : 0);
	barrier();
	if (rank)
		UNTIL(endpoint_errors(), progress());
	else
		POST(fi_write(node.ep, buffer.bytes, buffer.size, buffer.desc, node.peer,
			      remote.address, remote.key, context_for(0)));
	barrier();
	progress_for(A_WHILE);
	assert_int_equal(completions_pending(), 0);
	check_that_messages_still_pass();
}

/* The second endpoint counts only its receives, so a failed send has nowhere else to go. */
static void an_operation_that_fails_without_a_queue_or_a_counter_is_reported(void)
{
	static struct fid_cntr *counter;
	static struct fid_ep *endpoint;

	connect_and_shake_hands();
	if (rank) {
		OK(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL));
		OK(fi_endpoint(node.domain, node.info, &endpoint, NULL));
		OK(fi_ep_bind(endpoint, &node.av->fid, 0));
		OK(fi_ep_bind(endpoint, &counter->fid, FI_RECV));
		OK(fi_enable(endpoint));
		OK(efasim_fault("status:code=5,op=send,count=1"));
		POST(fi_inject(endpoint, "lost", 4, node.peer));
		UNTIL(endpoint_errors(), fi_cntr_read(counter));
		assert_non_null(strstr(last_endpoint_error, NAMES_A_PEER));
	}
	check_that_messages_still_pass();
}

/* Rank 1 never polls, and has fewer buffers than rank 0 has injects. */
static void what_a_close_could_not_send_is_reported(void)
{
	connect_and_shake_hands();
	barrier_without_polling();
	if (!rank) {
		double start;

		for (size_t i = 0; i < 200; i++)
			(void)fi_inject(node.ep, "owed", 4, node.peer);
		start = seconds_now();
		OK(fi_close(&node.ep->fid));
		assert_true(seconds_now() - start >= 0.19);
		assert_true(endpoint_errors() > 0);
	}
	barrier_without_polling();
}

/* A removal takes effect at the next poll, and the close has detached the CQ by then. */
static void injects_that_a_removal_ends_inside_a_close_are_reported(void)
{
	connect_and_shake_hands();
	barrier_without_polling();
	if (!rank) {
		for (size_t i = 0; i < 200; i++)
			POST(fi_inject(node.ep, "owed", 4, node.peer));
		progress_for(A_WHILE);
		remove_peer();
		OK(fi_close(&node.ep->fid));
		assert_true(endpoint_errors() >= 200 - 64);
	}
	barrier_without_polling();
}

#define SMALL_AND_IMPATIENT "FI_EFA_RX_SIZE=64 FI_EFA_CLOSE_TIMEOUT=200"

static const struct scenario scenarios[] = {
	SCENARIO(a_malformed_packet_is_reported_with_its_sender),
	SCENARIO(a_malformed_packet_is_reported_with_its_sender, VARIANT("domain-eq")),
	SCENARIO(a_malformed_packet_is_reported_with_its_sender, VARIANT("no-eq"),
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_packet_whose_sender_is_unknown_is_reported),
	SCENARIO(standard_error_gets_at_most_one_line_a_second, VARIANT("no-eq")),
	SCENARIO(a_poll_that_failed_is_reported, .environment = "FI_EFA_USE_DATA_PATH_DIRECT=0"),
	SCENARIO(a_receive_that_the_nic_failed_is_reported_and_loses_no_message,
		 .environment = "FI_EFA_RX_SIZE=64"),
	SCENARIO(a_refused_write_or_atomic_is_reported_at_its_target, .profile = "c5n"),
	SCENARIO(a_refused_write_or_atomic_is_reported_at_its_target, .profile = "c5n",
		 STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(a_stock_writer_gets_no_success_for_a_write_that_failed_at_its_target,
		 .profile = "p4d", STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(an_operation_that_fails_without_a_queue_or_a_counter_is_reported,
		 VARIANT("no-eq")),
	SCENARIO(what_a_close_could_not_send_is_reported, .environment = SMALL_AND_IMPATIENT),
	SCENARIO(injects_that_a_removal_ends_inside_a_close_are_reported,
		 .environment = SMALL_AND_IMPATIENT),
	SCENARIO(what_a_close_could_not_send_is_reported, VARIANT("no-eq " SMALL_AND_IMPATIENT),
		 BOTH(LIBFABRIC_2_6)),
};

RUN_SCENARIOS(scenarios)
