// SPDX-License-Identifier: BSD-2-Clause
/* What faults of the network and of whole processes do, and how the provider handles them. */
#include "support/nic.h"
#include "support/traffic.h"

#include <signal.h>

#define SHORT_TIMEOUT "p5\n[timing]\ntimeout_ms = 20"

static struct port a, b;

static void a_partition_times_out_and_reads_differently_in_mid_job(void)
{
	int fault = efasim_fault_add("partition:node=0,peer=1");

	port_open_to_peer(&a);
	assert_int_equal(port_run(&a, READ(.length = 8)), 15);
	OK(efasim_fault_remove(fault));
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	fault = efasim_fault_add("partition:node=0,peer=2");
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	assert_int_equal(efasim_fault_count(fault), 0);
	OK(efasim_fault("partition"));
	assert_int_equal(port_run(&a, READ(.length = 8)), 13);
	barrier();
}

static void a_partition_that_heals_in_time_only_delays(void)
{
	const double start = seconds_now();

	port_open_to_peer(&a);
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	assert_true(seconds_now() - start >= 0.1);
	barrier();
}

static void against_a_one_way_partition_a_send_arrives_once_and_times_out(void)
{
	struct ibv_wc arrivals[2];

	port_open_to_peer(&a);
	port_receive(&a, 0, 8);
	port_receive(&a, 0, 8);
	barrier();
	assert_int_equal(rank ? port_run(&a, SEND(.length = 8)) : 15, 15);
	barrier();
	assert_int_equal(ibv_poll_cq(a.cq, 2, arrivals), !rank);
	assert_int_equal(rank ? 15 : port_run(&a, SEND(.length = 8)), 15);
	barrier();
	assert_int_equal(ibv_poll_cq(a.cq, 2, arrivals), 0);
}

/* The status would tell the sender that it may safely send the message again. */
static void a_status_fault_spares_a_send_that_has_arrived(void)
{
	port_open_to_peer(&a);
	port_receive(&a, 0, 8);
	barrier();
	if (!rank) {
		OK(efasim_fault("partition:node=1,one-way=yes"));
		OK(port_post(&a, SEND(.length = 8)));
	} else {
		assert_int_equal(port_await(&a).status, IBV_WC_SUCCESS);
	}
	barrier();
	if (!rank) {
		OK(efasim_fault("status:code=5"));
		assert_int_equal(port_await(&a).vendor_err, 15);
	}
	barrier();
}

static void one_nic_goes_down_and_comes_back(void)
{
	static struct port c = { .nic = 2 };
	int fault;

	port_open_pair(&a, &b);
	port_open(&c);
	port_connect(&c, &c.name);
	fault = efasim_fault_add("nic-down:nic=1");
	assert_int_equal(port_run(&a, READ(.length = 8)), 15);
	assert_int_equal(port_run(&b, READ(.length = 8)), 15);
	assert_int_equal(port_run(&c, READ(.length = 8)), 0);
	OK(efasim_fault_remove(fault));
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
}

static void a_status_fault_fails_only_the_requests_that_it_selects(void)
{
	port_open_pair(&a, &b);
	OK(efasim_fault("status:code=12,op=write,size=4K-8K"));
	OK(efasim_fault("status:code=8,packet=cts"));
	OK(efasim_fault("status:code=2,peer=1"));
	assert_int_equal(port_run(&a, WRITE(.length = 4095)), 0);
	assert_int_equal(port_run(&a, WRITE(.length = 4096)), 12);
	assert_int_equal(port_run(&a, WRITE(.length = 8193)), 0);
	assert_int_equal(port_run(&a, READ(.length = 4096)), 0);
	for (uint8_t type = 3; type <= 4; type++) {
		memcpy(a.memory, (uint8_t[]){ type, 4 }, 2);
		port_receive(&b, 0, 64);
		assert_int_equal(port_run(&a, SEND(.length = 24)), type == 3 ? 8 : 0);
	}
	assert_true(efasim_fault("status:code=19") < 0 && efasim_fault("hold:size=8K-4K") < 0 &&
		    efasim_fault("hold:packet=CTX") < 0);
}

static void a_datagram_is_lost_and_its_sender_does_not_know(void)
{
	a.datagram = b.datagram = true;
	port_open_pair(&a, &b);
	port_receive(&b, 0, 100);
	OK(efasim_fault("drop:size=1"));
	assert_int_equal(port_run(&a, SEND(.length = 1)), 0);
	assert_int_equal(port_run(&a, SEND(.length = 2)), 0);
	assert_int_equal(port_await(&b).byte_len, 42);
}

static void a_request_under_a_hold_fault_waits_until_that_fault_is_removed(void)
{
	const int hold = efasim_fault_add("hold:op=read"), other = efasim_fault_add("hold:op=send");

	port_open_pair(&a, &b);
	assert_int_equal(efasim_fault_wait(hold, 1, 1), -ETIMEDOUT);
	OK(port_post(&a, READ(.length = 8, .id = 1)));
	OK(efasim_fault_wait(hold, 1, -1));
	OK(efasim_fault_remove(other));
	usleep(5000);
	OK(port_post(&a, WRITE(.length = 8, .id = 2)));
	assert_int_equal(port_await(&a).wr_id, 2);
	assert_int_equal(efasim_fault_count(hold), 1);
	OK(efasim_fault_remove(hold));
	assert_int_equal(port_await(&a).wr_id, 1);
	assert_true(efasim_fault_count(hold) == -ENOENT && efasim_fault_remove(hold) == -ENOENT);
}

static struct completion pass_long_message(void)
{
	struct buffer buffer = buffer_open(HOST, 900000);
	struct completion outcome;

	buffer_fill(&buffer, 0, buffer.size, (uint64_t)rank);
	POST(rank ? fi_recv(node.ep, buffer.bytes, buffer.size, buffer.desc, node.peer,
			    context_for(0)) :
		    fi_send(node.ep, buffer.bytes, buffer.size, buffer.desc, node.peer,
			    context_for(0)));
	outcome = await_completion(context_for(0));
	if (!outcome.entry.err)
		buffer_check(&buffer, 0, buffer.size, 0);
	buffer_close(&buffer);
	return outcome;
}

/* See awsome-distributed-ai issue 312: the peer is killed in mid-transfer. */
static void a_peer_that_is_killed_in_mid_transfer_is_noticed(void)
{
	struct completion outcome;

	connect_nodes();
	outcome = pass_long_message();
	assert_int_equal(outcome.entry.err, FI_ENOTCONN);
	assert_non_null(strstr(outcome.text, "(peer fi_addr_efa://"));
	node_close(&node);
}

static void a_peer_that_is_only_paused_is_waited_for(void)
{
	const double start = seconds_now();

	connect_nodes();
	assert_int_equal(pass_long_message().entry.err, 0);
	assert_true(seconds_now() - start >= 2.5);
	disconnect_nodes();
}

static void after_a_partition_has_healed_no_message_waits(void)
{
	struct completion outcome;

	connect_nodes();
	OK(efasim_fault("partition:packet=CTSDATA,after=40"));
	outcome = rank ? (struct completion){ 0 } : pass_long_message();
	if (!rank) {
		assert_int_equal(outcome.entry.err, FI_ECONNABORTED);
		assert_non_null(strstr(outcome.text, "stopped answering"));
		OK(efasim_fault("partition"));
		POST(fi_inject(node.ep, "lost", 4, node.peer));
		assert_int_equal(await_completion(NULL).entry.err, FI_ECONNABORTED);
		efasim_fault_clear();
	} else {
		assert_int_not_equal(pass_long_message().entry.err, 0);
	}
	barrier();
	assert_int_equal(pass_long_message().entry.err, 0);
	disconnect_nodes();
}

/* Nobody posts anything after the healing, so the provider has to find out by itself. */
static void a_message_behind_a_lost_one_arrives_once_a_silent_partition_heals(void)
{
	char text[8] = "";

	connect_nodes();
	complete_handshake();
	if (rank) {
		POST(fi_recv(node.ep, text, sizeof(text), NULL, node.peer, context_for(0)));
		assert_int_equal(await(context_for(0)).len, 6);
		assert_string_equal(text, "later");
	} else {
		OK(efasim_fault("partition:size=100-"));
		POST(fi_send(node.ep, (char[200]){ 0 }, 200, NULL, node.peer, context_for(0)));
		POST(fi_send(node.ep, "later", 6, NULL, node.peer, context_for(1)));
		await(context_for(1));
		OK(efasim_fault("partition"));
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_ECONNABORTED);
		efasim_fault_clear();
	}
	disconnect_nodes();
}

/* See aws-ofi-nccl issue 156: every packet is dropped. */
static void a_job_whose_packets_are_all_dropped_is_told_of_the_security_group(void)
{
	struct completion outcome;

	connect_nodes();
	POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
	outcome = await_completion(context_for(0));
	assert_int_equal(outcome.entry.err, FI_EHOSTUNREACH);
	assert_non_null(strstr(outcome.text, "security group"));
	disconnect_nodes();
}

/* The target has yet to learn whether the initiator can take an error packet. */
static void a_write_whose_data_could_not_be_fetched_does_not_succeed(void)
{
	const int fault =
		efasim_fault_add(rank ? "status:code=13,op=read" : "hold:packet=HANDSHAKE");
	struct buffer buffer;
	struct remote remote;

	connect_nodes();
	buffer = buffer_open(HOST, MIB);
	remote = buffer_share(&buffer);
	if (!rank)
		POST(fi_write(node.ep, buffer.bytes, MIB, buffer.desc, node.peer, remote.address,
			      remote.key, context_for(0)));
	while (!efasim_fault_count(fault))
		progress();
	progress_for(0.01);
	barrier();
	OK(efasim_fault_remove(fault));
	if (!rank)
		assert_int_not_equal(await_completion(context_for(0)).entry.err, 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

/* A stock peer that lacked the first message could be sent no other. */
static void a_peer_whose_handshake_is_lost_is_not_taken_for_stock(void)
{
	const int fault = efasim_fault_add(rank ? "partition:packet=HANDSHAKE" : "partition");

	connect_nodes();
	if (rank) {
		POST(fi_recv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(1)));
	} else {
		POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_EHOSTUNREACH);
		OK(efasim_fault_remove(fault));
		POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(1)));
	}
	while (rank && !efasim_fault_count(fault))
		progress();
	if (rank) {
		progress_for(0.2);
		OK(efasim_fault_remove(fault));
	}
	assert_int_equal(await_completion(context_for(1)).entry.err, 0);
	disconnect_nodes();
}

/* The outage takes the first message and the queries that follow it. */
static void a_message_after_an_outage_does_not_wait_for_the_next_probe(void)
{
	connect_nodes();
	if (rank) {
		POST(fi_recv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(0)));
	} else {
		const int fault = efasim_fault_add("status:code=13,op=send");
		int64_t sends;

		POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
		assert_int_not_equal(await_completion(context_for(0)).entry.err, 0);
		progress_for(0.02);
		OK(efasim_fault_remove(fault));
		sends = efasim_counter("nic.sends");
		POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
		progress();
		assert_true(efasim_counter("nic.sends") > sends);
	}
	await(context_for(0));
	disconnect_nodes();
}

static const struct scenario scenarios[] = {
	SCENARIO(a_message_after_an_outage_does_not_wait_for_the_next_probe),
	SCENARIO(a_write_whose_data_could_not_be_fetched_does_not_succeed, .profile = "p4d"),
	SCENARIO(a_partition_times_out_and_reads_differently_in_mid_job, .profile = SHORT_TIMEOUT),
	SCENARIO(a_partition_that_heals_in_time_only_delays, .fault = "partition:us=100000",
		 .profile = "p5\n[timing]\ntimeout_ms = 4000"),
	SCENARIO(against_a_one_way_partition_a_send_arrives_once_and_times_out,
		 .fault = "partition:node=0,one-way=yes", .profile = SHORT_TIMEOUT),
	SCENARIO(a_status_fault_spares_a_send_that_has_arrived,
		 .profile = "p5\n[timing]\ntimeout_ms = 500"),
	ALONE(one_nic_goes_down_and_comes_back, .profile = SHORT_TIMEOUT),
	ALONE(a_status_fault_fails_only_the_requests_that_it_selects),
	ALONE(a_datagram_is_lost_and_its_sender_does_not_know),
	ALONE(a_request_under_a_hold_fault_waits_until_that_fault_is_removed),
	SCENARIO(a_peer_that_is_killed_in_mid_transfer_is_noticed,
		 .fault = "kill:node=0,packet=CTSDATA,after=40", .ends_by_signal[0] = SIGKILL),
	SCENARIO(a_peer_that_is_killed_in_mid_transfer_is_noticed,
		 .fault = "kill:node=1,packet=CTS,after=1", .ends_by_signal[1] = SIGKILL),
	SCENARIO(a_peer_that_is_only_paused_is_waited_for,
		 .fault = "pause:node=1,packet=CTS,count=1,us=2500000"),
	SCENARIO(a_peer_that_is_only_paused_is_waited_for,
		 .fault = "pause:node=1,packet=CTS,count=1,us=2500000", .stock[1] = true,
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(after_a_partition_has_healed_no_message_waits, .profile = SHORT_TIMEOUT),
	SCENARIO(a_message_behind_a_lost_one_arrives_once_a_silent_partition_heals,
		 .profile = SHORT_TIMEOUT),
	SCENARIO(a_peer_whose_handshake_is_lost_is_not_taken_for_stock, .profile = SHORT_TIMEOUT),
	SCENARIO(a_job_whose_packets_are_all_dropped_is_told_of_the_security_group,
		 .fault = "partition", .profile = SHORT_TIMEOUT),
};

RUN_SCENARIOS(scenarios)
