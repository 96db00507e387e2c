// SPDX-License-Identifier: BSD-2-Clause
/* Completion queues, counters and event queues; waiting on them; and sharing them among threads. */
#include "support/traffic.h"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#define ANY FI_ADDR_UNSPEC

/* Chooses the efa fabric, or efa-direct if the scenario says so. */
static void choose_fabric(void)
{
	if (scenario->direct) {
		node.fabric_name = "efa-direct";
		node.caps = FI_MSG | FI_RMA | FI_SOURCE;
	}
}

static void post_word(const struct buffer *buffer, size_t index, uint64_t flags)
{
	void *desc = buffer->desc;
	const struct fi_msg message = { &(struct iovec){ buffer->bytes + 8 * index, 8 },
					&desc,
					1,
					rank ? ANY : node.peer,
					context_for(index),
					0 };

	POST(rank ? fi_recvmsg(node.ep, &message, flags) : fi_sendmsg(node.ep, &message, flags));
}

/* Release 0.1.0 granted FI_SOURCE unasked, and gave as much of a name as fitted. */
static void what_the_first_release_gave_unasked_is_still_given(void)
{
	uint8_t start[sizeof(node.name)] = { 0 };
	struct buffer buffer;

	node.caps = FI_MSG;
	node.fabric_name = scenario->direct ? "efa-direct" : NULL;
	connect_nodes();
	assert_int_equal(fi_getname(&node.ep->fid, start, &(size_t){ 8 }), -FI_ETOOSMALL);
	assert_memory_equal(start, node.name, 8);
	assert_int_equal(start[8], 0);
	buffer = buffer_open(HOST, 64);
	post_word(&buffer, 0, FI_COMPLETION);
	assert_int_equal(await_completion(context_for(0)).source,
			 rank ? node.peer : FI_ADDR_NOTAVAIL);
	barrier();
	buffer_close(&buffer);
	node_close(&node);
}

static void each_format_fills_its_own_size_and_no_more(void)
{
	static const size_t entry_sizes[] = { 0, sizeof(struct fi_cq_entry),
					      sizeof(struct fi_cq_msg_entry),
					      sizeof(struct fi_cq_data_entry),
					      sizeof(struct fi_cq_tagged_entry) };

	for (int round = 0; round < 8; round++) {
		const size_t size = entry_sizes[1 + round % 4];
		uint8_t entries[4 * sizeof(struct fi_cq_tagged_entry)];
		struct buffer buffer;

		node = (struct node){ .format = 1 + round % 4,
				      .threading = round < 4 ? FI_THREAD_DOMAIN : FI_THREAD_SAFE };
		choose_fabric();
		connect_nodes();
		while_waiting = NULL;
		buffer = buffer_open(HOST, 64);
		memset(entries, 0xee, sizeof(entries));
		for (size_t i = 0; i < 3; i++)
			post_word(&buffer, i, FI_COMPLETION);
		for (size_t got = 0; got < 3;) {
			const ssize_t count =
				fi_cq_read(node.cq, entries + got * size, smaller(2, 3 - got));

			assert_true(count > 0 || count == -FI_EAGAIN);
			got += count > 0 ? (size_t)count : 0;
		}
		for (size_t i = 0; rank && i < 3; i++) {
			struct fi_cq_tagged_entry entry = { .flags = FI_MSG | FI_RECV,
							    .len = 8,
							    .buf = buffer.bytes + 8 * i };

			memcpy(&entry, entries + i * size, size);
			assert_ptr_equal(entry.op_context, context_for(i));
			assert_true(entry.flags == (FI_MSG | FI_RECV) && entry.len == 8 &&
				    entry.buf == buffer.bytes + 8 * i);
		}
		assert_int_equal(entries[3 * size], 0xee);
		buffer_close(&buffer);
		disconnect_nodes();
	}
}

static void an_error_keeps_its_place_among_the_completions(void)
{
	struct fi_cq_tagged_entry entries[4];
	uint64_t words[3];

	node.threading = FI_THREAD_DOMAIN;
	connect_nodes();
	complete_handshake();
	for (size_t i = 0; rank && i < 3; i++)
		OK(fi_recv(node.ep, &words[i], i == 1 ? 4 : 8, NULL, ANY, context_for(i)));
	while_waiting = NULL;
	barrier();
	for (uint64_t i = 0; !rank && i < 3; i++) {
		OK(fi_send(node.ep, &i, 8, NULL, node.peer, context_for(0)));
		await(context_for(0));
	}
	barrier();
	if (rank) {
		assert_int_equal(fi_cq_read(node.cq, entries, 4), 1);
		assert_int_equal(fi_cq_read(node.cq, entries, 4), -FI_EAVAIL);
		assert_int_equal(await_completion(context_for(1)).entry.err, FI_ETRUNC);
		await(context_for(2));
	}
	disconnect_nodes();
}

/* Nobody reads the CQ until the counter says that all operations are done. */
static void selective_completion_and_a_counter_alone_drive_progress(void)
{
	struct buffer buffer;

	node = (struct node){ .selective = true, .with_counter = true };
	choose_fabric();
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	fill_pattern(buffer.bytes, 80, (uint64_t)rank);
	/* The receives are posted first, as efa-direct loses the order of sends that meet RNR. */
	while_waiting = NULL;
	if (!rank)
		barrier();
	for (size_t i = 0; i < 10; i++)
		post_word(&buffer, i, i == 6 ? FI_COMPLETION : 0);
	if (rank)
		barrier();
	while (rank && fi_cntr_read(node.counter) < 10)
		;
	OK(fi_cntr_wait(node.counter, 10, -1));
	assert_int_equal(completions_pending(), 1);
	await(context_for(6));
	assert_pattern(buffer.bytes, 80, 0);
	assert_int_equal(fi_cntr_wait(node.counter, 11, 5), -FI_ETIMEDOUT);
	barrier();
	/* An error is reported even without FI_COMPLETION. */
	OK(efasim_fault("fail:call=post_send,errno=EIO,count=1"));
	OK(fi_send(node.ep, buffer.bytes, 8, buffer.desc, node.peer, context_for(0)));
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_EIO);
	assert_int_equal(fi_cntr_readerr(node.counter), 1);
	buffer_close(&buffer);
	disconnect_nodes();
}

static double cpu_seconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static void wait_by_descriptor(struct fi_cq_tagged_entry *entry)
{
	struct pollfd ready = { .events = POLLIN };

	OK(fi_control(&node.cq->fid, FI_GETWAIT, &ready.fd));
	while (fi_cq_read(node.cq, entry, 1) != 1)
		if (!fi_trywait(node.fabric, (struct fid *[]){ &node.cq->fid }, 1))
			assert_int_equal(poll(&ready, 1, -1), 1);
}

static void a_blocked_reader_sleeps_until_there_is_a_message(void)
{
	struct fi_cq_tagged_entry entry;
	struct buffer buffer;

	node.wait = FI_WAIT_FD;
	choose_fabric();
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, 10), -FI_EAGAIN);
	OK(fi_cq_signal(node.cq));
	assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	for (size_t i = 0; i < 2; i++) {
		const double before = cpu_seconds();

		if (!rank)
			usleep(300000);
		post_word(&buffer, i, FI_COMPLETION);
		if (i)
			wait_by_descriptor(&entry);
		else
			assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, -1), 1);
		assert_ptr_equal(entry.op_context, context_for(i));
		assert_true(cpu_seconds() - before < 0.15);
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

static void a_wait_ends_at_its_threshold_or_when_the_reader_is_full(void)
{
	static const struct {
		size_t threshold, room, sent;
	} waits[] = { { 3, 8, 3 }, { 100, 2, 2 }, { 0, 8, 1 } };
	struct fi_cq_tagged_entry entries[8];
	struct buffer buffer;

	node.wait = FI_WAIT_UNSPEC;
	node.condition = FI_CQ_COND_THRESHOLD;
	choose_fabric();
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	for (size_t i = 0; i < COUNT_OF(waits); i++) {
		for (size_t word = 0; word < waits[i].sent; word++) {
			/*
			 * The words go one at a time, so a read that did not wait would find fewer.
			 */
			usleep(rank ? 0 : 20000);
			post_word(&buffer, word, FI_COMPLETION);
			if (!rank)
				await(context_for(word));
		}
		if (rank)
			assert_int_equal(fi_cq_sread(node.cq, entries, waits[i].room,
						     &waits[i].threshold, -1),
					 waits[i].sent);
		barrier();
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

/* Only the provider's own timer can end these waits, as the device has given up. */
static void a_blocked_sender_retries_after_rnr(void)
{
	struct fi_cq_tagged_entry entry;
	struct buffer buffer;

	node.wait = FI_WAIT_UNSPEC;
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	OK(efasim_fault("rnr:count=40"));
	post_word(&buffer, 0, FI_COMPLETION);
	assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, -1), 1);
	buffer_close(&buffer);
	disconnect_nodes();
}

/* See libfabric commit fa8852306: writes with CQ data flood a CQ. */
static void writes_with_data_flood_a_small_queue_and_none_is_lost(void)
{
	enum {
		COUNT = 6000
	};
	struct buffer buffer;
	struct remote remote;
	uint64_t sum = 0;

	node = (struct node){ .cq_size = 4, .with_counter = true };
	choose_fabric();
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	remote = buffer_share(&buffer);
	for (uint64_t i = 1; !rank && i <= COUNT; i++) {
		POST(fi_writedata(node.ep, buffer.bytes, 8, buffer.desc, i, node.peer,
				  remote.address, remote.key, context_for(0)));
		await(context_for(0));
	}
	/* The target makes progress, and never reads its queue. */
	while (rank && !peer_is_at_barrier())
		fi_cntr_read(node.counter);
	barrier();
	for (int i = 0; rank && i < COUNT; i++)
		sum += await(NULL).data;
	assert_int_equal(sum, rank ? COUNT * (COUNT + 1) / 2 : 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void writes_with_data_that_overrun_the_nics_queue_are_not_lost_in_silence(void)
{
	const int count = scenario->fault ? 100 : 40000;
	struct completion outcome;
	struct buffer buffer;
	struct remote remote;
	int arrived = 0;

	choose_fabric();
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	remote = buffer_share(&buffer);
	for (int i = 0; !rank && i <= count; i++) {
		POST(fi_writedata(node.ep, buffer.bytes, 8, buffer.desc, 1, node.peer,
				  remote.address, remote.key, context_for(0)));
		await(context_for(0));
		if (!i)
			barrier();
	}
	if (rank) {
		await(NULL);
		while_waiting = NULL;
		barrier();
	}
	barrier();
	while (rank && !(outcome = await_any()).entry.err)
		arrived++;
	assert_true(!rank || (outcome.entry.err == FI_EOVERRUN && arrived < count &&
			      strstr(outcome.text, "was full")));
	while (completions_pending())
		await(NULL);
	buffer_close(&buffer);
	disconnect_nodes();
}

#define THREADS 4
#define ROUNDS 300

static struct worker {
	pthread_t thread;
	struct fid_ep *ep;
	struct fid_cq *cq;
	fi_addr_t peer;
	uint64_t tag;
	_Atomic int done;
} workers[THREADS];

/* Whichever thread reads a completion credits the worker that posted the operation. */
static void work_until(struct worker *worker, int done)
{
	struct fi_cq_tagged_entry entry;

	do {
		const ssize_t count = fi_cq_read(worker->cq, &entry, 1);

		if (count == 1)
			((struct worker *)entry.op_context)->done++;
		else
			sched_yield();
		assert_true(count == 1 || count == -FI_EAGAIN);
	} while (worker->done < done);
}

static void *exchange(void *argument)
{
	struct worker *worker = argument;
	uint8_t *out = malloc(2 * MIB), *in = malloc(2 * MIB);

	for (int i = 0; i < ROUNDS; i++) {
		const size_t size = i % 100 == 99 ? 2 * MIB : i % 10 == 9 ? 100000 : 64;

		fill_pattern(out, size, worker->tag + (uint64_t)i);
		OK(fi_trecv(worker->ep, in, size, NULL, ANY, worker->tag, 0, worker));
		while (fi_tsend(worker->ep, out, size, NULL, worker->peer, worker->tag, worker))
			work_until(worker, 0);
		work_until(worker, 2 * (i + 1));
		assert_pattern(in, size, worker->tag + (uint64_t)i);
	}
	free(out);
	free(in);
	return NULL;
}

static void run_threads(enum fi_threading level, bool own_endpoints, bool own_queues)
{
	node = (struct node){ .threading = level };
	connect_nodes();
	assert_int_equal(node.info->domain_attr->threading, level);
	for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
		uint8_t name[sizeof(node.name)];

		*worker = (struct worker){ .ep = node.ep,
					   .cq = node.cq,
					   .peer = node.peer,
					   .tag = (uint64_t)(worker - workers) << 20 };
		if (own_queues)
			OK(fi_cq_open(node.domain,
				      &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
				      &worker->cq, NULL));
		if (!own_endpoints)
			continue;
		worker->ep = open_sibling_endpoint(&node, worker->cq, name);
		exchange_with_peer(name, sizeof(name));
		worker->peer = node_insert(&node, name);
	}
	while_waiting = NULL;
	barrier();
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&workers[i].thread, NULL, exchange, &workers[i]));
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (int i = 0; own_endpoints && i < THREADS; i++) {
		OK(fi_close(&workers[i].ep->fid));
		OK(own_queues ? fi_close(&workers[i].cq->fid) : 0);
	}
	while_waiting = progress;
	disconnect_nodes();
}

static void threads_share_an_endpoint(void)
{
	run_threads(FI_THREAD_SAFE, false, false);
}

static void threads_have_their_own_endpoints_on_one_queue(void)
{
	run_threads(FI_THREAD_SAFE, true, false);
}

static void threads_share_only_a_domain_and_its_addresses(void)
{
	run_threads(FI_THREAD_COMPLETION, true, true);
}

#define ON_BOTH_FABRICS(function) SCENARIO(function), SCENARIO(function, .direct = true)

static const struct scenario scenarios[] = {
	ON_BOTH_FABRICS(each_format_fills_its_own_size_and_no_more),
	ON_BOTH_FABRICS(what_the_first_release_gave_unasked_is_still_given),
	SCENARIO(an_error_keeps_its_place_among_the_completions),
	ON_BOTH_FABRICS(selective_completion_and_a_counter_alone_drive_progress),
	ON_BOTH_FABRICS(a_blocked_reader_sleeps_until_there_is_a_message),
	ON_BOTH_FABRICS(a_wait_ends_at_its_threshold_or_when_the_reader_is_full),
	SCENARIO(a_wait_ends_at_its_threshold_or_when_the_reader_is_full, BOTH(LIBFABRIC_2_6),
		 .stock = { true, true }),
	SCENARIO(a_blocked_sender_retries_after_rnr),
	ON_BOTH_FABRICS(writes_with_data_flood_a_small_queue_and_none_is_lost),
	ON_BOTH_FABRICS(writes_with_data_that_overrun_the_nics_queue_are_not_lost_in_silence),
	SCENARIO(writes_with_data_that_overrun_the_nics_queue_are_not_lost_in_silence,
		 .fault = "cq-overrun:limit=16,node=1"),
	SCENARIO(writes_with_data_flood_a_small_queue_and_none_is_lost, .profile = "p4d"),
	SCENARIO(writes_with_data_flood_a_small_queue_and_none_is_lost,
		 .environment = "FI_EFA_USE_UNSOLICITED_WRITE_RECV=0"),
	THROUGH_SHM(a_blocked_reader_sleeps_until_there_is_a_message),
	THROUGH_SHM(writes_with_data_flood_a_small_queue_and_none_is_lost),
	THROUGH_SHM(threads_have_their_own_endpoints_on_one_queue),
	SCENARIO(threads_share_an_endpoint),
	SCENARIO(threads_have_their_own_endpoints_on_one_queue),
	SCENARIO(threads_share_only_a_domain_and_its_addresses),
};

RUN_SCENARIOS(scenarios)
