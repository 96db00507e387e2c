// SPDX-License-Identifier: BSD-2-Clause
/*
 * Delivery rules 1 and 4: an operation that has ended has given its buffer back, no id is reused
 * while a peer may hold it, and a stock peer is sent nothing that it cannot take.
 */
#include "provider/delivery/batch.h"

#include <pthread.h>

/* Cuts rank 0 off until a probe has timed out. Sends to a stock peer may outlast that. */
static void suffer_an_outage(const struct batch *batch)
{
	const int64_t errors = efasim_counter("nic.errors");
	const int fault = efasim_fault_add("partition");

	UNTIL(efasim_counter("nic.errors") > errors, collect());
	if (has_stock_rank())
		collect_for(A_WHILE);
	else
		UNTIL(!batch_pending(batch), collect());
	OK(efasim_fault_remove(fault));
}

static void sends_that_an_outage_ended_are_not_received_with_other_bytes(void)
{
	struct batch batch = { .kinds = MESSAGES };

	connect_and_shake_hands();
	batch_start_unexpected(&batch);
	if (!rank)
		suffer_an_outage(&batch);
	barrier();
	batch_receive(&batch);
	batch_finish(&batch, SOME_MAY_FAIL);
	check_that_later_traffic_works();
}

static void sends_that_a_removal_ended_are_not_received_with_other_bytes(void)
{
	connect_and_shake_hands();
	keep_the_address_handle();
	for (int reinserts_first = 0; reinserts_first < 2; reinserts_first++) {
		struct batch batch = { .kinds = MESSAGES };

		batch_start_unexpected(&batch);
		if (!rank) {
			remove_peer();
			if (reinserts_first)
				insert_peer();
			collect_for(A_WHILE);
		}
		barrier();
		batch_receive(&batch);
		batch_finish(&batch, SOME_MAY_FAIL);
		if (!rank && !reinserts_first)
			insert_peer();
		check_that_later_traffic_works();
	}
}

/* The domain and its regions stay open, and so every key stays valid. */
static void close_and_replace_the_endpoint(struct batch *batch)
{
	OK(fi_close(&node.ep->fid));
	batch_abandon(batch);
	node.ep = open_sibling_endpoint(&node, node.cq, node.name);
}

static void insert_the_replacement_of(int replaced)
{
	exchange_with_peer(memcpy(peer_name, node.name, sizeof(peer_name)), sizeof(peer_name));
	if (rank != replaced)
		insert_peer();
	barrier();
}

static void sends_that_a_close_ended_are_not_received_with_other_bytes(void)
{
	struct batch batch = { .kinds = shm_completes_in_order() ? SENDS : MESSAGES };

	connect_and_shake_hands();
	if (variant_has("unseen")) {
		batch_open(&batch);
		barrier_without_polling();
		batch_start(&batch);
	} else {
		batch_start_unexpected(&batch);
	}
	if (!rank)
		close_and_replace_the_endpoint(&batch);
	barrier_without_polling();
	batch_receive(&batch);
	batch_finish(&batch, SOME_MAY_FAIL);
	insert_the_replacement_of(0);
	check_that_later_traffic_works();
}

/*
 * The fault keeps work requests of rank @holder inside its NIC, which touches their buffers only
 * after rank @remover has given up. A hold on large reads lets the guard be read long before the
 * data.
 */
static void remove_while_the_nic_holds(const char *fault, int holder, int remover)
{
	struct batch batch = { 0 };
	int hold = 0;

	batch_open(&batch);
	batch_receive(&batch);
	if (rank == holder)
		hold = efasim_fault_add(fault);
	barrier();
	batch_start(&batch);
	if (rank == holder)
		UNTIL(efasim_fault_count(hold), collect());
	barrier();
	if (rank == remover) {
		remove_peer();
		collect_for(A_WHILE / 2);
	}
	barrier();
	if (rank == holder)
		OK(efasim_fault_remove(hold));
	batch_finish(&batch, SOME_MAY_FAIL);
	if (rank == remover)
		insert_peer();
	barrier();
}

static void work_that_the_nic_runs_late_touches_no_buffer_that_was_given_back(void)
{
	connect_and_shake_hands();
	keep_the_address_handle();
	remove_while_the_nic_holds("hold:op=read,size=1K-", 1, 0);
	remove_while_the_nic_holds("hold:op=read", 1, 0);
	remove_while_the_nic_holds("hold:packet=CTS", 1, 0);
	remove_while_the_nic_holds("hold:packet=CTSDATA", 0, 0);
	remove_while_the_nic_holds("hold:op=read,size=1K-", 0, 0);
	remove_while_the_nic_holds("hold:packet=ATOMRSP", 1, 0);
	if (!has_stock_rank()) {
		remove_while_the_nic_holds("hold:op=read,size=1K-", 1, 1);
		remove_while_the_nic_holds("hold:packet=CTSDATA", 0, 1);
	}
	check_that_later_traffic_works();
}

/* The variant names the rank whose packets are lost, from the middle of the batch on. */
static void every_operation_ends_rightly_after_an_outage_in_mid_transfer(void)
{
	const int victim = variant_has("target");
	struct batch batch = { 0 };
	int fault = 0;

	connect_and_shake_hands();
	batch_open(&batch);
	batch_receive(&batch);
	if (rank == victim)
		fault = efasim_fault_add(victim ? "partition:after=10,us=100000" :
						  "partition:after=60,us=100000");
	barrier();
	batch_start(&batch);
	batch_settle(&batch, SOME_MAY_FAIL);
	if (rank == victim) {
		assert_true(efasim_fault_count(fault) > 0);
		OK(efasim_fault_remove(fault));
		collect_for(A_WHILE);
	}
	barrier();
	batch_close(&batch);
	check_that_later_traffic_works();
}

static void pass_other_transfers(size_t count)
{
	static char bytes[10000];

	for (size_t i = 0; i < count; i++) {
		POST(rank ? fi_recv(node.ep, bytes, sizeof(bytes), NULL, FI_ADDR_UNSPEC,
				    context_for(0)) :
			    fi_send(node.ep, bytes, sizeof(bytes), NULL, node.peer,
				    context_for(0)));
		await(context_for(0));
	}
}

/* The reply to a send that was given up must not be taken for the reply to a later send. */
static void answer_a_stale_send(struct batch stale, size_t between)
{
	struct batch live = stale;

	batch_start_unexpected(&stale);
	if (!rank) {
		remove_peer();
		insert_peer();
		if (!has_stock_rank())
			UNTIL(!batch_pending(&stale), collect());
	}
	barrier();
	pass_other_transfers(between);
	batch_start_unexpected(&live);
	batch_receive(&stale);
	UNTIL(!batch_pending(&stale), collect());
	batch_finish(&stale, SOME_MAY_FAIL);
	pass_marker(1);
	assert_true(rank || batch_pending(&live) == batch_size(&live));
	barrier();
	batch_receive(&live);
	batch_finish(&live, ALL_SUCCEED);
}

static void an_id_that_a_peer_holds_is_not_reused(void)
{
	connect_and_shake_hands();
	keep_the_address_handle();
	if (!getenv("FI_EFA_SHRINK")) {
		answer_a_stale_send(
			(struct batch){ .kinds = SENDS, .sizes = LONG_READ, .memories = 1 << HOST },
			4095);
		return;
	}
	for (size_t between = 0; between < 8; between += 3)
		answer_a_stale_send((struct batch){ .kinds = MESSAGES,
						    .sizes = LONG_CTS | LONG_READ,
						    .memories = 1 << HOST },
				    between);
}

/* The packets arrive, and their sender hears only of time-outs. */
static void packets_whose_acknowledgements_were_lost_count_once(void)
{
	struct batch batch = { .kinds = SENDS | ATOMICS, .sizes = INLINE | EAGER | MEDIUM };

	connect_and_shake_hands();
	batch_open(&batch);
	batch_receive(&batch);
	if (!rank)
		OK(efasim_fault("partition:node=1,peer=0,one-way=yes"));
	batch_start(&batch);
	UNTIL(!batch_pending(&batch), collect());
	assert_true(rank ? !batch_failures(&batch) : batch_failures(&batch));
	efasim_fault_clear();
	batch_finish(&batch, SOME_MAY_FAIL);
	check_that_later_traffic_works();
}

/* A reply that timed out may have arrived, so only a peer that keeps the rules gets it again. */
static void time_out_the_replies(const char *packet, struct batch batch)
{
	const int64_t errors = efasim_counter("nic.errors");
	char spec[96];

	snprintf(spec, sizeof(spec), "partition:%spacket=%s",
		 variant_has("arriving") ? "node=0,peer=1,one-way=yes," : "", packet);
	batch_open(&batch);
	if (rank)
		OK(efasim_fault(spec));
	barrier();
	batch_start(&batch);
	batch_receive(&batch);
	if (rank) {
		UNTIL(efasim_counter("nic.errors") > errors, collect());
		efasim_fault_clear();
	}
	batch_finish(&batch, ALL_SUCCEED);
}

static void a_reply_that_timed_out_ends_its_send_once(void)
{
	connect_and_shake_hands();
	time_out_the_replies(
		"EOR", (struct batch){ .kinds = SENDS, .sizes = LONG_READ, .memories = 1 << HOST });
	time_out_the_replies("RECEIPT", (struct batch){ .kinds = DELIVERED_SENDS | DELIVERED_ADDS,
							.sizes = INLINE | MEDIUM,
							.memories = 1 << HOST });
	check_that_later_traffic_works();
}

/* These replies carry state or data, so their operations may fail, but they must end. */
static void no_operation_waits_for_a_reply_that_was_lost(void)
{
	static const char *const losses[] = { "partition:packet=CTS", "partition:packet=ATOMRSP",
					      "partition:packet=READRSP",
					      "partition:packet=CTSDATA" };

	connect_and_shake_hands();
	for (size_t i = 0; i < COUNT_OF(losses); i++) {
		const int64_t errors = efasim_counter("nic.errors");
		struct batch batch = { .sizes = INLINE | LONG_CTS, .memories = 1 << HOST };

		batch_open(&batch);
		if (rank)
			OK(efasim_fault(losses[i]));
		barrier();
		batch_start(&batch);
		batch_receive(&batch);
		if (rank) {
			UNTIL(efasim_counter("nic.errors") > errors, collect());
			efasim_fault_clear();
		}
		batch_finish(&batch, SOME_MAY_FAIL);
	}
	check_that_later_traffic_works();
}

/* A stock receiver reads no guard, so only its answer or its end can end such a send. */
static void a_send_that_a_stock_peer_may_fetch_stays_pending_until_that_peer_closes(void)
{
	struct batch batch = { .kinds = SENDS, .sizes = LONG_CTS | LONG_READ };

	connect_and_shake_hands();
	batch_start_unexpected(&batch);
	if (!rank) {
		OK(efasim_fault("partition"));
		UNTIL(endpoint_errors(), collect());
		efasim_fault_clear();
		remove_peer();
		collect_for(A_WHILE);
		assert_int_equal(batch_pending(&batch), batch_size(&batch));
	}
	barrier();
	if (rank) {
		leave();
		return;
	}
	await_departure();
	UNTIL(!batch_pending(&batch), collect());
	assert_int_equal(batch_failures(&batch), batch_size(&batch));
}

/* A local error shows that the packet never left. */
static void a_message_that_never_left_holds_up_no_later_one(void)
{
	connect_and_shake_hands();
	for (unsigned int kind = SENDS; kind <= FETCHING_ADDS; kind <<= 1) {
		if (!(kind & (MESSAGES | ATOMICS)))
			continue;
		if (!rank)
			OK(efasim_fault("status:code=5,op=send,count=1"));
		batch_pass((struct batch){ .kinds = kind, .sizes = INLINE, .memories = 1 << HOST },
			   SOME_MAY_FAIL);
		pass_marker(0);
	}
	assert_true(rank || efasim_counter("faults.fired") == 4);
	check_that_later_traffic_works();
}

/* The short path for small messages and the general path must agree. */
static void a_receive_whose_region_was_closed_is_cancelled_at_every_size(void)
{
	static const size_t sizes[] = { 8, 5000, 30000, 400000, MIB };

	connect_and_shake_hands();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer buffer = buffer_open(HOST, sizes[i]);
		int error;

		buffer_fill(&buffer, 0, buffer.size, (uint64_t)rank);
		if (rank) {
			POST(fi_recv(node.ep, buffer.bytes, buffer.size, buffer.desc,
				     FI_ADDR_UNSPEC, context_for(0)));
			OK(fi_close(&buffer.mr->fid));
			buffer.mr = NULL;
		}
		barrier();
		if (!rank)
			POST(fi_send(node.ep, buffer.bytes, buffer.size, buffer.desc, node.peer,
				     context_for(0)));
		error = await_completion(context_for(0)).entry.err;
		assert_true(!rank || error == FI_ECANCELED);
		barrier();
		buffer_check(&buffer, 0, buffer.size, (uint64_t)rank);
		buffer_close(&buffer);
	}
	check_that_later_traffic_works();
}

static void the_log_level_does_not_change_how_a_message_is_sent(void)
{
	struct buffer buffer;
	int64_t sends;

	connect_and_shake_hands();
	buffer = buffer_open(GPU, 2000);
	sends = efasim_counter("nic.sends");
	POST(rank ? fi_recv(node.ep, buffer.bytes, buffer.size, buffer.desc, FI_ADDR_UNSPEC,
			    context_for(0)) :
		    fi_send(node.ep, buffer.bytes, buffer.size, buffer.desc, node.peer,
			    context_for(0)));
	await(context_for(0));
	assert_int_equal(efasim_counter("nic.sends") - sends, !rank);
	assert_true(rank || efasim_counter("nic.gpu_bytes") == (int64_t)buffer.size);
	barrier();
}

static void *close_the_endpoint(void *unused)
{
	OK(fi_close(&node.ep->fid));
	return NULL;
}

/* An inject that the NIC holds keeps rank 1's close making progress while the region is closed. */
static void a_closing_endpoint_does_not_write_to_a_region_that_was_closed(void)
{
	struct buffer buffer;
	pthread_t closer;

	node.threading = FI_THREAD_SAFE;
	connect_and_shake_hands();
	buffer = buffer_open(HOST, 30000);
	buffer_fill(&buffer, 0, buffer.size, (uint64_t)rank);
	if (!rank) {
		barrier();
		POST(fi_send(node.ep, buffer.bytes, 8, buffer.desc, node.peer, context_for(0)));
		POST(fi_send(node.ep, buffer.bytes, buffer.size, buffer.desc, node.peer,
			     context_for(1)));
		await_completion(context_for(0));
		await_completion(context_for(1));
		barrier();
		return;
	}
	for (size_t i = 0; i < 2; i++)
		POST(fi_recv(node.ep, buffer.bytes, buffer.size, buffer.desc, FI_ADDR_UNSPEC,
			     context_for(i)));
	OK(efasim_fault("hold:op=send"));
	POST(fi_inject(node.ep, "owed", 4, node.peer));
	OK(pthread_create(&closer, NULL, close_the_endpoint, NULL));
	usleep(20000);
	OK(fi_close(&buffer.mr->fid));
	barrier_without_polling();
	barrier_without_polling();
	usleep(20000);
	efasim_fault_clear();
	OK(pthread_join(closer, NULL));
	buffer_check(&buffer, 0, buffer.size, 1);
}

static const struct scenario scenarios[] = {
	SCENARIO(sends_that_an_outage_ended_are_not_received_with_other_bytes, VARIANT("gpu"),
		 .profile = SHORT_TIMEOUT("p5")),
	SCENARIO(sends_that_an_outage_ended_are_not_received_with_other_bytes, VARIANT("gpu"),
		 STOCK_AT(1, LIBFABRIC_2_6), .profile = SHORT_TIMEOUT("p5")),
	SCENARIO(sends_that_a_removal_ended_are_not_received_with_other_bytes, VARIANT("gpu")),
	SCENARIO(sends_that_a_removal_ended_are_not_received_with_other_bytes, SHM(LIBFABRIC_2_6)),
	AGAINST_STOCK(sends_that_a_removal_ended_are_not_received_with_other_bytes),
	SCENARIO(sends_that_a_close_ended_are_not_received_with_other_bytes, VARIANT("gpu")),
	SCENARIO(sends_that_a_close_ended_are_not_received_with_other_bytes, .fault = "qp-reuse",
		 VARIANT("unseen"), BOTH(LIBFABRIC_2_6)),
	SCENARIO(sends_that_a_close_ended_are_not_received_with_other_bytes, SHM(LIBFABRIC_1_22)),
	SCENARIO(sends_that_a_close_ended_are_not_received_with_other_bytes, SHM(LIBFABRIC_2_6),
		 VARIANT("gpu")),
	SCENARIO(sends_that_a_close_ended_are_not_received_with_other_bytes, SHM(LIBFABRIC_2_6),
		 VARIANT("unseen")),
	SCENARIO(work_that_the_nic_runs_late_touches_no_buffer_that_was_given_back, VARIANT("gpu")),
	SCENARIO(work_that_the_nic_runs_late_touches_no_buffer_that_was_given_back,
		 .profile = "p4d", BOTH(LIBFABRIC_2_6)),
	SCENARIO(work_that_the_nic_runs_late_touches_no_buffer_that_was_given_back,
		 .profile = "p4d", STOCK_AT(1, LIBFABRIC_2_6)),
	SCENARIO(every_operation_ends_rightly_after_an_outage_in_mid_transfer,
		 VARIANT("initiator,gpu"), .profile = SHORT_TIMEOUT("p5")),
	SCENARIO(every_operation_ends_rightly_after_an_outage_in_mid_transfer,
		 VARIANT("target,gpu"), .profile = SHORT_TIMEOUT("p4d"), BOTH(LIBFABRIC_2_6)),
	SCENARIO(every_operation_ends_rightly_after_an_outage_in_mid_transfer, VARIANT("target"),
		 .profile = SHORT_TIMEOUT("c5n"), BOTH(LIBFABRIC_2_6)),
	SCENARIO(an_id_that_a_peer_holds_is_not_reused),
	SCENARIO(an_id_that_a_peer_holds_is_not_reused, .environment = "FI_EFA_SHRINK=1"),
	SCENARIO(an_id_that_a_peer_holds_is_not_reused, STOCK_AT(1, LIBFABRIC_2_6),
		 .environment = "FI_EFA_SHRINK=1"),
	SCENARIO(packets_whose_acknowledgements_were_lost_count_once,
		 .profile = SHORT_TIMEOUT("p5")),
	AGAINST_STOCK(packets_whose_acknowledgements_were_lost_count_once,
		      .profile = SHORT_TIMEOUT("p5")),
	SCENARIO(a_reply_that_timed_out_ends_its_send_once, .profile = SHORT_TIMEOUT("p5")),
	SCENARIO(a_reply_that_timed_out_ends_its_send_once, VARIANT("arriving"),
		 .profile = SHORT_TIMEOUT("p5"), BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_reply_that_timed_out_ends_its_send_once, VARIANT("arriving"),
		 .profile = SHORT_TIMEOUT("p5"), STOCK_AT(0, LIBFABRIC_2_6)),
	SCENARIO(no_operation_waits_for_a_reply_that_was_lost, .profile = SHORT_TIMEOUT("c5n")),
	SCENARIO(a_send_that_a_stock_peer_may_fetch_stays_pending_until_that_peer_closes,
		 .profile = SHORT_TIMEOUT("p5"), STOCK_AT(1, LIBFABRIC_2_6)),
	SCENARIO(a_message_that_never_left_holds_up_no_later_one),
	AGAINST_STOCK(a_message_that_never_left_holds_up_no_later_one),
	SCENARIO(a_receive_whose_region_was_closed_is_cancelled_at_every_size),
	SCENARIO(the_log_level_does_not_change_how_a_message_is_sent, VARIANT("gpu")),
	SCENARIO(the_log_level_does_not_change_how_a_message_is_sent,
		 VARIANT("gpu FI_LOG_LEVEL=info FI_LOG_PROV=efa")),
	SCENARIO(a_closing_endpoint_does_not_write_to_a_region_that_was_closed),
};

RUN_SCENARIOS(scenarios)
