// SPDX-License-Identifier: BSD-2-Clause
/* The data path on the NIC's rings and on verbs: wrapping, batches, completions and failures. */
#include "loop/loop.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>

#define DEVICE_BATCH 16
#define NO_DOORBELL "p5\n[nic]\ncq_doorbell = no"

/* Batches have 37 entries, so sooner or later one straddles the end of each ring. */
static void each_ring_goes_on_past_65536_entries(void)
{
	const size_t batch = 37;

	loop_open();
	for (uint64_t first = 0; first < 70000; first += batch) {
		const uint64_t more = first % 2 ? FI_MORE : 0;

		for (size_t i = 0; i < batch; i++)
			receive_on(target.ep, target_desc, i, i % 5 == 0, i < batch - 1 ? more : 0);
		for (size_t i = 0; i < batch; i++)
			send_word(i, first + i, i < batch - 1 ? more : 0);
		for (size_t i = 0; i < batch; i++)
			await_word(i, first + i);
	}
	loop_close();
}

static void a_batch_keeps_its_order_whatever_its_length(void)
{
	loop_open();
	for (size_t count = 1; count <= 3 * DEVICE_BATCH + 2; count++) {
		for (size_t i = 0; i < count; i++)
			receive_word(i, i < count - 1 ? FI_MORE : 0);
		for (size_t i = 0; i < count; i++)
			send_word(i, count << 8 | i, i < count - 1 ? FI_MORE : 0);
		/* The last send rang the doorbell, so the sender need not make progress. */
		assert_int_equal(read_one_cq(&target, count, 10), count);
		for (size_t i = 0; i < count; i++) {
			assert_int_equal(*word_at(RECEIVED + i), count << 8 | i);
			await(context_for(i));
		}
	}
	loop_close();
}

/* On the rings, the provider must ring the doorbell before a batch exceeds the device's limit. */
static void sends_with_fi_more_wait_for_a_full_batch_or_for_progress(void)
{
	const size_t count = 2 * DEVICE_BATCH + 5, rung = is_on_verbs() ? 0 : 2 * DEVICE_BATCH;

	loop_open();
	for (size_t i = 0; i < count; i++)
		receive_word(i, 0);
	for (size_t i = 0; i < count; i++)
		send_word(i, i, FI_MORE);
	assert_int_equal(read_one_cq(&target, rung, 10), rung);
	assert_int_equal(read_one_cq(&target, 1, 0.05), 0);
	assert_int_equal(read_one_cq(&node, count, 10), count);
	assert_int_equal(read_one_cq(&target, count - rung, 10), count - rung);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(*word_at(RECEIVED + i), i);
	loop_close();
}

static void receives_with_fi_more_wait_for_progress(void)
{
	loop_open();
	for (size_t i = 0; i < 3; i++)
		receive_word(i, FI_MORE);
	send_word(0, 7, 0);
	assert_int_equal(read_one_cq(&node, 1, 0.05), 0);
	await_word(0, 7);
	for (size_t i = 1; i < 3; i++) {
		send_word(i, i, 0);
		await_word(i, i);
	}
	loop_close();
}

static void neither_a_wait_nor_a_removal_nor_a_close_forgets_a_batch(void)
{
	struct fi_cq_tagged_entry entry;
	uint8_t name[sizeof(node.name)];
	struct fid_ep *closed;

	node.wait = FI_WAIT_FD;
	loop_open();
	for (size_t i = 0; i < 3; i++)
		receive_word(i, 0);
	send_word(0, 10, FI_MORE);
	assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, 10000), 1);
	assert_int_equal(read_one_cq(&target, 1, 10), 1);
	closed = open_sibling_endpoint(&node, node.cq, name);
	node_insert(&target, name);
	OK(try_send(closed, node.peer, 1, 11, FI_MORE | FI_INJECT));
	OK(fi_close(&closed->fid));
	assert_int_equal(read_one_cq(&target, 1, 10), 1);
	send_word(2, 12, FI_MORE);
	OK(fi_av_remove(node.av, &node.peer, 1, 0));
	await_word(2, 12);
	assert_int_equal(*word_at(RECEIVED), 10);
	assert_int_equal(*word_at(RECEIVED + 1), 11);
	loop_close();
}

/* The test has ten rounds, as the event count that an arming carries wraps at four. */
static void a_sleeper_is_woken_each_time(void)
{
	int fd;

	node.wait = FI_WAIT_FD;
	node.caps = FI_MSG | FI_RMA | FI_REMOTE_COMM; /* without shm, which a sleeper must poll */
	loop_open();
	OK(fi_control(&target.cq->fid, FI_GETWAIT, &fd));
	for (uint64_t i = 0; i < 10; i++) {
		receive_word(0, 0);
		do
			while (fi_trywait(target.fabric, (struct fid *[]){ &target.cq->fid }, 1))
				;
		while (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 5));
		send_word(0, i, 0);
		assert_int_equal(read_one_cq(&node, 1, 10), 1);
		assert_int_equal(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 10000), 1);
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		assert_int_equal(*word_at(RECEIVED), i);
	}
	loop_close();
}

/*
 * Each endpoint is closed with unread completions, of its own sends and of a write to it. The next
 * endpoint may get the same QP number, and uses the same request ids.
 */
static void an_endpoint_gets_no_completion_of_the_one_before(void)
{
	const size_t count = 8;

	loop_open();
	for (uint64_t round = 0; round < 4; round++) {
		uint8_t name[sizeof(node.name)];
		struct fid_ep *endpoint = open_sibling_endpoint(&node, node.cq, name);
		const fi_addr_t address = node_insert(&target, name);

		/* On efa-direct, the send cannot complete before its receive is posted. */
		if (scenario->direct)
			OK(try_send(endpoint, node.peer, 0, round, 0));
		assert_int_equal(read_one_cq(&node, 1, 0.01), 0);
		if (!scenario->direct)
			OK(try_send(endpoint, node.peer, 0, round, 0));
		receive_word(0, 0);
		await_word(0, round);
		progress_for(0.01); /* for the handshakes */
		assert_int_equal(completions_pending(), 0);
		OK(fi_writedata(target.ep, memory, 8, target_desc, round, address,
				(uintptr_t)word_at(count), fi_mr_key(source_mr),
				context_for(count)));
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		for (size_t i = 0; scenario->direct && i < count; i++) {
			receive_word(i, 0);
			OK(try_send(endpoint, node.peer, i, i, 0));
			assert_int_equal(read_one_cq(&target, 1, 10), 1);
		}
		OK(fi_close(&endpoint->fid));
	}
	loop_close();
}

static void a_sender_that_the_nic_does_not_know_is_found_by_its_gid(void)
{
	const size_t sizes[] = { 8, 2000, scenario->direct ? 8000 : MEMORY_SIZE };
	int fault;

	loop_open();
	fault = efasim_fault_add("unknown-sender");
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct completion outcome;

		fill_pattern(memory, sizes[i], i);
		OK(fi_recv(target.ep, target_memory, sizes[i], target_desc, ANY, context_for(1)));
		OK(fi_send(node.ep, memory, sizes[i], source_desc, node.peer, context_for(0)));
		await(context_for(0));
		outcome = await_completion(context_for(1));
		assert_int_equal(outcome.entry.err, 0);
		assert_int_equal(outcome.source, target.peer);
		assert_pattern(target_memory, sizes[i], i);
	}
	assert_true(efasim_fault_count(fault) >= (int64_t)COUNT_OF(sizes));
	loop_close();
}

static void a_write_that_fails_at_its_target_is_reported_there(void)
{
	struct fi_cq_err_entry entry;

	loop_open();
	OK(efasim_fault("failed-write:code=5,count=1"));
	write_with_data(1000, 1);
	entry = await_completion(NULL).entry;
	assert_int_equal(entry.err, FI_EINVAL);
	assert_int_equal(entry.prov_errno, 5);
	assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	await_completion(context_for(0));
	write_with_data(1000, 2);
	assert_int_equal(await(NULL).data, 2);
	await(context_for(0));
	loop_close();
}

/*
 * A CQE holds a length of over 16 bits in two fields. CQ data with four different bytes reveals a
 * byte swap.
 */
static void a_write_gives_its_length_its_data_and_its_source(void)
{
	static const size_t sizes[] = { 1, 200, 65535, 65536, MEMORY_SIZE };

	loop_open();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct fi_cq_err_entry sent;
		struct completion outcome;

		fill_pattern(memory, sizes[i], i);
		write_with_data(sizes[i], 0x01020304 + i);
		sent = await(context_for(0));
		assert_int_equal(sent.flags, FI_RMA | FI_WRITE);
		assert_int_equal(sent.len, sizes[i]);
		outcome = await_completion(NULL);
		assert_int_equal(outcome.entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		assert_int_equal(outcome.entry.len, sizes[i]);
		assert_int_equal(outcome.entry.data, 0x01020304 + i);
		assert_int_equal(outcome.source, target.peer);
		assert_pattern(target_memory, sizes[i], i);
	}
	loop_close();
}

/* An RDMA on one buffer is one work request and needs no transfer; one on two buffers does. */
static void an_rdma_fails_alike_with_and_without_a_transfer(void)
{
	const struct iovec *halves;
	struct completion outcomes[2];

	node.with_counter = true;
	loop_open();
	halves = (struct iovec[]){ { memory, 500 }, { memory + 500, 500 } };
	for (int is_read = 0; is_read < 2; is_read++) {
		for (size_t count = 1; count <= 2; count++) {
			OK((is_read ? fi_readv : fi_writev)(
				node.ep, halves, (void *[]){ source_desc, source_desc }, count,
				node.peer, (uintptr_t)target_memory, fi_mr_key(target_mr) ^ 0x5555,
				context_for(0)));
			outcomes[count - 1] = await_completion(context_for(0));
		}
		assert_int_equal(outcomes[0].entry.err, FI_EINVAL);
		assert_int_equal(outcomes[0].entry.prov_errno, outcomes[1].entry.prov_errno);
		assert_int_equal(outcomes[0].entry.flags, outcomes[1].entry.flags);
		assert_int_equal(outcomes[0].entry.len, outcomes[1].entry.len);
		assert_string_equal(outcomes[0].text, outcomes[1].text);
	}
	assert_int_equal(fi_cntr_readerr(node.counter), 4);
	pass_word(1);
	loop_close();
}

static void a_request_that_cannot_be_posted_ends_in_an_error_or_leaves_later(void)
{
	loop_open();
	OK(efasim_fault("fail:call=post_send,errno=EIO,count=1"));
	write_with_data(1000, 1);
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_EIO);
	OK(efasim_fault("fail:call=post_send,errno=ENOMEM,count=3"));
	OK(efasim_fault("fail:call=post_recv,errno=ENOMEM,count=3"));
	for (size_t i = 0; i < 2; i++)
		receive_word(i, 0);
	send_word(0, 20, 0);
	await_word(0, 20);
	send_word(1, 21, 0);
	await_word(1, 21);
	loop_close();
}

static void a_cq_that_was_overrun_reports_it_and_goes_on(void)
{
	const size_t count = 40000;
	struct completion outcome;
	size_t arrived = 0;

	loop_open();
	for (size_t i = 0; i < count; i++) {
		write_with_data(8, i);
		assert_int_equal(read_one_cq(&node, 1, 10), 1);
	}
	/* The CQ still holds the newest lap of its ring, in order. */
	for (uint64_t last = 0; !(outcome = await_any()).entry.err; arrived++) {
		assert_true(outcome.entry.data > last);
		last = outcome.entry.data;
	}
	assert_int_equal(outcome.entry.err, FI_EOVERRUN);
	assert_in_range(arrived, 16384, count - 1);
	pass_word(1);
	loop_close();
}

static size_t spin_locks;

/* Spin locks are the only kind of lock on libefa's data path. */
__attribute__((no_sanitize("address", "thread"))) int pthread_spin_lock(pthread_spinlock_t *lock)
{
	Dl_info caller;

	if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libefa") &&
	    !strstr(caller.dli_fname, "libefasim"))
		spin_locks++;
	return ((__typeof__(pthread_spin_lock) *)dlsym(RTLD_NEXT, "pthread_spin_lock"))(lock);
}

static void the_real_libefa_takes_no_lock_for_a_message(void)
{
	loop_open();
	assert_true(spin_locks > 0); /* creating a QP took a lock */
	spin_locks = 0;
	for (uint64_t i = 0; i < 10; i++)
		pass_word(i);
	assert_int_equal(spin_locks, 0);
	loop_close();
}

static const struct scenario scenarios[] = {
	EVERYWHERE(each_ring_goes_on_past_65536_entries),
	ALONE(each_ring_goes_on_past_65536_entries, .direct = true, .profile = NO_DOORBELL),
	EVERYWHERE(a_batch_keeps_its_order_whatever_its_length),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .profile = "p4d"),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .profile = "p4d", .direct = true),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .profile = "p5en",
	      .environment = CHECKED " FI_EFA_TX_QUEUE_SIZE=64"),
	EVERYWHERE(sends_with_fi_more_wait_for_a_full_batch_or_for_progress),
	ON_BOTH_BACK_ENDS(receives_with_fi_more_wait_for_progress, .direct = true),
	EVERYWHERE(neither_a_wait_nor_a_removal_nor_a_close_forgets_a_batch),
	EVERYWHERE(a_sleeper_is_woken_each_time),
	ALONE(a_sleeper_is_woken_each_time, .profile = NO_DOORBELL),
	EVERYWHERE(an_endpoint_gets_no_completion_of_the_one_before),
	EVERYWHERE(a_sender_that_the_nic_does_not_know_is_found_by_its_gid),
	EVERYWHERE(a_write_that_fails_at_its_target_is_reported_there),
	EVERYWHERE(a_write_gives_its_length_its_data_and_its_source),
	ON_BOTH_BACK_ENDS(an_rdma_fails_alike_with_and_without_a_transfer),
	EVERYWHERE(a_request_that_cannot_be_posted_ends_in_an_error_or_leaves_later),
	ALONE(a_cq_that_was_overrun_reports_it_and_goes_on, .profile = NO_DOORBELL),
	ALONE(a_cq_that_was_overrun_reports_it_and_goes_on, .profile = NO_DOORBELL, .direct = true),
	ALONE(the_real_libefa_takes_no_lock_for_a_message, .environment = VERBS,
	      .verbs = NEWEST_VERBS),
	ALONE(the_real_libefa_takes_no_lock_for_a_message, .verbs = NEWEST_VERBS),
	ALONE(each_ring_goes_on_past_65536_entries, .verbs = NEWEST_VERBS, .direct = true),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .verbs = SYSTEM_VERBS),
	ALONE(a_sender_that_the_nic_does_not_know_is_found_by_its_gid, .verbs = SYSTEM_VERBS),
};

RUN_ON_CHOSEN_BACK_ENDS(scenarios)
