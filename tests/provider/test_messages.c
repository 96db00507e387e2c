// SPDX-License-Identifier: BSD-2-Clause
/* Messages between two of our endpoints arrive whole and in order, whatever the network does. */
#include "support/nic.h"
#include "support/traffic.h"

#include <signal.h>
#include <sys/syscall.h>

#define HUGE_SIZE (64 * MIB)

static void pass_every_size(enum memory memory)
{
	struct buffer buffer = buffer_open(memory, HUGE_SIZE + GUARD);

	FOR_EACH_SIZE(size) {
		pass_message(&buffer, size, false, 0, false);
		pass_message(&buffer, size, true, FI_REMOTE_CQ_DATA, true);
	}
	pass_message(&buffer, HUGE_SIZE, true, 0, false);
	buffer_close(&buffer);
}

static void host_messages_of_0_bytes_to_64_mib_arrive(void)
{
	connect_nodes();
	pass_every_size(UNREGISTERED);
	pass_every_size(HOST);
	disconnect_nodes();
	assert_int_equal(efasim_counter("mr.bytes"), 0);
}

static void gpu_messages_of_0_bytes_to_64_mib_arrive(void)
{
	node.caps = ALL_CAPS | FI_HMEM;
	connect_nodes();
	pass_every_size(GPU);
	if (!efasim_counter("mr.gpu_registered"))
		assert_int_equal(efasim_counter("nic.gpu_bytes"), 0);
	else if (!scenario->fault)
		assert_true(efasim_counter("nic.gpu_bytes") >=
			    (int64_t)(rank ? HUGE_SIZE - MIB : 1));
	disconnect_nodes();
}

static void floods_arrive_in_order(void)
{
	node.caps = ALL_CAPS | FI_HMEM;
	connect_nodes();
	pass_a_flood(UNREGISTERED, 120);
	pass_a_flood(HOST, 60);
	pass_a_flood(GPU, 60);
	assert_int_equal(efasim_counter("faults.fired") > 0, scenario->fault != NULL);
	disconnect_nodes();
}

static void large_messages_arrive_where_process_vm_readv_is_forbidden(void)
{
	forbid_system_call(SYS_process_vm_readv);
	forbid_system_call(SYS_process_vm_writev);
	floods_arrive_in_order();
	assert_true(efasim_counter("nic.relayed") > 0);
}

static void host_memory_is_read_by_rdma_with_or_without_a_descriptor(void)
{
	count_probes();
	connect_nodes();
	for (enum memory memory = UNREGISTERED; memory <= HOST; memory++) {
		struct buffer buffer = buffer_open(memory, 4 * MIB + GUARD);
		const int64_t reads = efasim_counter("nic.reads"),
			      sends = efasim_counter("nic.sends");

		pass_message(&buffer, 4 * MIB, true, 0, false);
		assert_one_long_read(efasim_counter("nic.reads") - reads);
		assert_in_range(efasim_counter("nic.sends") - sends, 1, 3 + probes_posted());
		buffer_close(&buffer);
	}
	disconnect_nodes();
}

/* See libfabric issue 9345: a p4d sends to a p5. */
static void large_messages_arrive_without_rdma_read(void)
{
	host_messages_of_0_bytes_to_64_mib_arrive();
	assert_int_equal(efasim_counter("nic.reads"), 0);
}

static void ask_for_128_sends(struct fi_info *hints)
{
	hints->tx_attr->size = 128;
}

/* See libfabric commit 974c86adb: sends get RNR while the send queue is tiny. */
static void sends_that_got_rnr_complete_once_the_receiver_is_ready(void)
{
	enum {
		COUNT = 100
	};
	uint64_t values[COUNT];

	node.change_hints = ask_for_128_sends;
	connect_nodes();
	assert_int_equal(efasim_fault("rnr"), 0);
	for (uint64_t i = 0; i < COUNT; i++) {
		values[i] = rank ? 0 : i;
		if (rank)
			POST(fi_recv(node.ep, &values[i], 8, NULL, FI_ADDR_UNSPEC, context_for(i)));
		else
			POST(fi_send(node.ep, &values[i], 8, NULL, node.peer, context_for(i)));
	}
	while (!rank && efasim_counter("nic.rnr") < 8L * COUNT)
		assert_int_equal(completions_pending(), 0);
	barrier();
	efasim_fault_clear();
	for (uint64_t i = 0; i < COUNT; i++) {
		await(context_for(i));
		assert_int_equal(values[i], i);
	}
	disconnect_nodes();
}

/* See libfabric commit be2d9f0e6: thousands of messages overtake a delayed one. */
static void a_delayed_message_is_overtaken_by_thousands_and_all_keep_their_order(void)
{
	enum {
		COUNT = 20000
	};

	connect_nodes();
	complete_handshake();
	assert_int_equal(efasim_fault("delay:us=300000,count=1"), 0);
	for (uint64_t i = 0; i < COUNT; i++) {
		uint64_t value = i;

		if (rank) {
			POST(fi_recv(node.ep, &value, 8, NULL, FI_ADDR_UNSPEC, context_for(0)));
			await(context_for(0));
			assert_int_equal(value, i);
		} else {
			POST(fi_inject(node.ep, &value, 8, node.peer));
		}
	}
	disconnect_nodes();
}

static void a_send_that_fails_blocks_no_later_one(void)
{
	static const size_t sizes[] = { 8, 30000, 200000, 2 * MIB };
	struct buffer buffer;

	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, 2 * MIB + GUARD);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		barrier();
		if (!rank) {
			assert_int_equal(efasim_fault("fail:call=post_send,errno=EIO,count=1"), 0);
			POST(fi_tsend(node.ep, buffer.bytes, sizes[i], buffer.desc, node.peer, 0,
				      context_for(1)));
			assert_int_equal(await_completion(context_for(1)).entry.err, FI_EIO);
		}
		pass_message(&buffer, sizes[i], true, 0, false);
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

static void each_operation_on_a_killed_peer_ends_in_an_error_that_names_it(void)
{
	struct buffer buffer;

	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, 4 * MIB);
	if (rank) {
		POST(fi_tsend(node.ep, buffer.bytes, 500000, buffer.desc, node.peer, 2,
			      context_for(0)));
		barrier();
		raise(SIGKILL);
	}
	POST(fi_tsend(node.ep, buffer.bytes, 500000, buffer.desc, node.peer, 1, context_for(0)));
	POST(fi_tsend(node.ep, buffer.bytes, 2 * MIB, buffer.desc, node.peer, 1, context_for(1)));
	progress_for(0.05);
	barrier();
	for (size_t i = 0; i < 3; i++) {
		struct completion outcome;

		if (i == 2)
			POST(fi_trecv(node.ep, buffer.bytes, 500000, buffer.desc, node.peer, 2, 0,
				      context_for(2)));
		outcome = await_completion(context_for(i));
		assert_int_equal(outcome.entry.err, FI_ENOTCONN);
		assert_non_null(
			strstr(outcome.text, "(peer fi_addr_efa://[fe80::efa:ff:fe00:1]:0:"));
	}
	assert_int_equal(completions_pending(), 0);
	buffer_close(&buffer);
	node_close(&node);
}

static void an_endpoint_in_use_registers_its_receive_buffers_and_under_2_mib_more(void)
{
	struct buffer buffer = buffer_open(UNREGISTERED, MIB);

	connect_nodes();
	for (size_t size = 8; size <= 64 * KIB; size *= 2)
		pass_message(&buffer, size, true, 0, false);
	assert_in_range(efasim_counter("mr.bytes") - node.info->rx_attr->size * MTU, 1, 2 * MIB);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void any_size_arrives_within_the_usual_memlock_limit(void)
{
	connect_nodes();
	pass_every_size(UNREGISTERED);
	pass_a_flood(UNREGISTERED, 240);
	disconnect_nodes();
}

#define SEND_QUEUE_OF_8 "p5\n[limits]\nsend_queue = 8"

static const struct scenario scenarios[] = {
	SCENARIO(host_messages_of_0_bytes_to_64_mib_arrive),
	SCENARIO(host_messages_of_0_bytes_to_64_mib_arrive, BOTH(LIBFABRIC_1_22),
		 .fault = "no-p2p"),
	SCENARIO(gpu_messages_of_0_bytes_to_64_mib_arrive),
	SCENARIO(gpu_messages_of_0_bytes_to_64_mib_arrive, .fault = "no-p2p"),
	SCENARIO(gpu_messages_of_0_bytes_to_64_mib_arrive, BOTH(LIBFABRIC_2_6),
		 .fault = "no-p2p:node=0"),
	SCENARIO(gpu_messages_of_0_bytes_to_64_mib_arrive, .fault = "no-p2p:node=1"),
	SCENARIO(gpu_messages_of_0_bytes_to_64_mib_arrive, .profile = "g4dn"),
	SCENARIO(floods_arrive_in_order),
	SCENARIO(floods_arrive_in_order, .fault = "delay:us=300"),
	SCENARIO(floods_arrive_in_order, .fault = "delay:us=2000,p=0.05"),
	SCENARIO(floods_arrive_in_order, .fault = "late-completion:us=1000"),
	SCENARIO(floods_arrive_in_order, .fault = "reorder:depth=32"),
	SCENARIO(floods_arrive_in_order, .fault = "rnr:p=0.5"),
	SCENARIO(floods_arrive_in_order, .profile = SEND_QUEUE_OF_8),
	SCENARIO(floods_arrive_in_order, .environment = "FI_EFA_TX_QUEUE_SIZE=8"),
	SCENARIO(
		floods_arrive_in_order,
		.profile =
			"p5\n[limits]\nsend_queue = 8\nreceive_queue = 16\nmtu = 1024\nrdma_size = 64K"),
	SCENARIO(
		floods_arrive_in_order, .profile = SEND_QUEUE_OF_8,
		.fault =
			"no-p2p;no-gdrcopy;delay:us=100,p=0.2;late-completion:us=200,p=0.2;reorder:depth=8;rnr:p=0.3"),
	SCENARIO(large_messages_arrive_where_process_vm_readv_is_forbidden),
	SCENARIO(host_memory_is_read_by_rdma_with_or_without_a_descriptor, .fault = "no-p2p"),
	SCENARIO(large_messages_arrive_without_rdma_read, .profile = "c5n"),
	SCENARIO(large_messages_arrive_without_rdma_read, .profile = "p4d,p5"),
	SCENARIO(sends_that_got_rnr_complete_once_the_receiver_is_ready,
		 .profile = SEND_QUEUE_OF_8),
	SCENARIO(a_delayed_message_is_overtaken_by_thousands_and_all_keep_their_order),
	SCENARIO(a_send_that_fails_blocks_no_later_one),
	SCENARIO(each_operation_on_a_killed_peer_ends_in_an_error_that_names_it,
		 .ends_by_signal[1] = SIGKILL),
	SCENARIO(an_endpoint_in_use_registers_its_receive_buffers_and_under_2_mib_more),
	SCENARIO(any_size_arrives_within_the_usual_memlock_limit, .fault = "memlock:bytes=8M"),
};

RUN_SCENARIOS(scenarios)
