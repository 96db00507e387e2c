// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_cntr(3). The one rank sends to itself. */
#include "link.h"
#include "sleeper.h"

#include <poll.h>

#define EVENTS_BYTES 1 /* FI_CNTR_EVENTS_BYTES, which older headers lack */

enum {
	SENDS,
	RECEIVES,
	READS,
	WRITES,
	KINDS
};

static struct fid_cntr *counters[KINDS], *lone;

static struct fid_cntr *open_counter(struct fi_cntr_attr attr)
{
	struct fid_cntr *counter;

	OK(fi_cntr_open(node.domain, &attr, &counter, counters));
	return counter;
}

static void bind_counters(struct fid_ep *endpoint, struct fi_cntr_attr attr)
{
	static const uint64_t flags[KINDS] = { FI_SEND, FI_RECV, FI_READ, FI_WRITE };

	for (int i = 0; i < KINDS; i++) {
		counters[i] = open_counter(attr);
		OK(fi_ep_bind(endpoint, &counters[i]->fid, flags[i]));
	}
}

/* Until the next link_open(), the node's endpoint is a new one with a counter of each kind. */
static void open_counted_endpoint(struct fi_cntr_attr attr)
{
	uint8_t name[sizeof(node.name)];

	/* Stock's shm crashes once an endpoint that is in its address vector has closed. */
	(on_stock() && through_shm() ? link_open_anew : link_open)();
	OK(fi_endpoint(node.domain, node.info, &node.ep, NULL));
	OK(fi_ep_bind(node.ep, &node.av->fid, 0));
	OK(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV));
	bind_counters(node.ep, attr);
	OK(fi_enable(node.ep));
	OK(fi_getname(&node.ep->fid, name, &(size_t){ sizeof(name) }));
	node.peer = node_insert(&node, name);
}

static void close_counted_endpoint(void)
{
	link_end();
	OK(fi_close(&node.ep->fid));
	for (int i = 0; i < KINDS; i++)
		EXPECT_EQUAL(fi_close(&counters[i]->fid), 0);
}

/* Only reads of the counter make progress here. */
static void expect_count(int kind, uint64_t count)
{
	while (fi_cntr_read(counters[kind]) < count)
		;
	EXPECT_EQUAL(fi_cntr_read(counters[kind]), count);
}

static void a_counter_is_set_and_added_to(void)
{
	uint64_t flags = 1;

	link_open();
	lone = open_counter((struct fi_cntr_attr){ 0 });
	EXPECT(lone->fid.context == counters && !fi_cntr_read(lone) && !fi_cntr_readerr(lone));
	EXPECT(!fi_cntr_add(lone, 3) && !fi_cntr_adderr(lone, 5) && !fi_cntr_add(lone, 4));
	EXPECT(fi_cntr_read(lone) == 7 && fi_cntr_readerr(lone) == 5);
	EXPECT(!fi_cntr_set(lone, UINT64_MAX - 1) && !fi_cntr_add(lone, 1) &&
	       !fi_cntr_seterr(lone, 1));
	EXPECT(fi_cntr_read(lone) == UINT64_MAX && fi_cntr_readerr(lone) == 1);
	EXPECT_BUT_STOCK(fi_control(&lone->fid, FI_GETOPSFLAG, &flags), 0, -FI_ENOSYS);
	EXPECT_BUT_STOCK(fi_control(&lone->fid, FI_SETOPSFLAG, &flags), 0, -FI_ENOSYS);
	OK(fi_close(&lone->fid));
	EXPECT_EQUAL(
		fi_cntr_open(node.domain, &(struct fi_cntr_attr){ .flags = FI_SEND }, &lone, NULL),
		-FI_EINVAL);
	link_end();
}

/* Sends and receives 100 bytes, reads 30 and writes 20. */
static void make_traffic(void)
{
	OK(fi_recv(node.ep, memory.bytes + 1000, 200, memory.desc, ANY, context_for(0)));
	POST(fi_send(node.ep, memory.bytes, 100, memory.desc, node.peer, context_for(1)));
	POST(fi_read(node.ep, memory.bytes + 2000, 30, memory.desc, node.peer, remote.address,
		     remote.key, context_for(2)));
	POST(fi_write(node.ep, memory.bytes, 20, memory.desc, node.peer, remote.address + 3000,
		      remote.key, context_for(3)));
	for (size_t i = 0; i < 4; i++)
		await(context_for(i));
}

/* See also libfabric commits b1ecc7853 and cefee50fd. */
static void each_kind_of_operation_has_its_counter_with_or_without_an_entry(void)
{
	open_counted_endpoint((struct fi_cntr_attr){ 0 });
	make_traffic();
	for (int i = 0; i < KINDS; i++)
		expect_count(i, 1);
	OK(fi_recv(node.ep, memory.bytes, 8, memory.desc, ANY, context_for(0)));
	POST(fi_inject(node.ep, "12345678", 8, node.peer));
	POST(fi_inject_write(node.ep, NULL, 0, node.peer, remote.address, remote.key));
	expect_count(RECEIVES, 2);
	/* Stock 2.6 counts an inject only through shm. */
	if (!on_stock() || through_shm()) {
		expect_count(SENDS, 2);
		expect_count(WRITES, 2);
	}
	await(context_for(0));
	for (int i = 0; i < KINDS; i++)
		EXPECT_EQUAL(fi_cntr_readerr(counters[i]), 0);
	close_counted_endpoint();
}

/* An atomic that returns data counts as a read. */
static void atomics_count_as_writes_and_reads(void)
{
	open_counted_endpoint((struct fi_cntr_attr){ 0 });
	POST(fi_atomic(node.ep, memory.bytes + 64, 2, memory.desc, node.peer, remote.address,
		       remote.key, FI_UINT32, FI_SUM, context_for(0)));
	POST(fi_fetch_atomic(node.ep, memory.bytes + 64, 2, memory.desc, memory.bytes + 128,
			     memory.desc, node.peer, remote.address, remote.key, FI_UINT32, FI_SUM,
			     context_for(1)));
	await(context_for(0));
	await(context_for(1));
	expect_count(WRITES, 1);
	expect_count(READS, 1);
	close_counted_endpoint();
}

/* Stock takes FI_CNTR_EVENTS_BYTES, and counts completions all the same. */
static void a_counter_of_bytes_adds_each_length_and_one_for_an_error(void)
{
	static const uint64_t lengths[KINDS] = { 100, 100, 30, 20 };

	open_counted_endpoint((struct fi_cntr_attr){ .events = EVENTS_BYTES });
	make_traffic();
	for (int i = 0; i < KINDS; i++)
		EXPECT_BUT_STOCK(fi_cntr_read(counters[i]), lengths[i], 1);
	provoke_error(context_for(0));
	await_completion(context_for(0));
	EXPECT_BUT_STOCK(fi_cntr_readerr(counters[through_shm() ? RECEIVES : READS]), 1,
			 !through_shm());
	close_counted_endpoint();
}

static void a_counter_that_is_bound_stays_open(void)
{
	open_counted_endpoint((struct fi_cntr_attr){ 0 });
	EXPECT_EQUAL(fi_close(&counters[SENDS]->fid), -FI_EBUSY);
	make_traffic();
	expect_count(SENDS, 1);
	close_counted_endpoint();
}

/* Where stock needs locks, its fi_cntr_wait() takes one twice and never returns. */
static void allow_waits(void)
{
	node.threading = on_stock() ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
}

/* Beside shm, stock has no wait object but FI_WAIT_UNSPEC. */
static bool has_descriptors(void)
{
	return !on_stock() || !through_shm();
}

static long wait_for_five(void)
{
	return fi_cntr_wait(lone, 5, -1);
}

static void a_wait_ends_at_its_threshold_an_error_or_its_time_out(void)
{
	struct sleeper sleepers[2];

	allow_waits();
	link_open();
	lone = open_counter((struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC });
	EXPECT_EQUAL(fi_cntr_wait(lone, 0, 0), 0);
	EXPECT_EQUAL(fi_cntr_wait(lone, 1, 0), -FI_ETIMEDOUT);
	EXPECT_EQUAL(fi_cntr_wait(lone, 1, 3), -FI_ETIMEDOUT);
	EXPECT_EQUAL(fi_cntr_readerr(lone), 0);
	for (int is_error = 1; is_error >= 0; is_error--) {
		for (size_t i = 0; i < COUNT_OF(sleepers); i++)
			sleeper_start(&sleepers[i], wait_for_five);
		OK(is_error ? fi_cntr_adderr(lone, 1) : fi_cntr_add(lone, 6));
		for (size_t i = 0; i < COUNT_OF(sleepers); i++)
			EXPECT_EQUAL(sleeper_join(&sleepers[i]), is_error ? -FI_EAVAIL : 0);
	}
	OK(fi_close(&lone->fid));
	link_end();
}

static void wait_for_traffic(void)
{
	OK(fi_recv(node.ep, memory.bytes + 1000, 200, memory.desc, ANY, context_for(0)));
	OK(efasim_fault("delay:us=3000,count=1"));
	POST(fi_send(node.ep, memory.bytes, 100, memory.desc, node.peer, context_for(1)));
	EXPECT_EQUAL(fi_cntr_wait(counters[RECEIVES], 1, -1), 0);
	efasim_fault_clear();
	await(context_for(0));
	await(context_for(1));
}

static void a_wait_makes_progress_with_each_wait_object(void)
{
	static const enum fi_wait_obj kinds[] = { FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_POLLFD,
						  FI_WAIT_YIELD };

	allow_waits();
	/* Stock has no FI_WAIT_YIELD. */
	for (size_t i = 0; i < (has_descriptors() ? COUNT_OF(kinds) - on_stock() : 1); i++) {
		open_counted_endpoint((struct fi_cntr_attr){ .wait_obj = kinds[i] });
		wait_for_traffic();
		close_counted_endpoint();
	}
}

/* Stock asks for a channel only for a CQ, so its counters wait on a NIC that has no interrupts. */
static void a_wait_needs_no_completion_channel(void)
{
	allow_waits();
	OK(efasim_fault("fail:call=ibv_create_comp_channel"));
	open_counted_endpoint((struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC });
	wait_for_traffic();
	close_counted_endpoint();
}

/* Stock gives out no descriptor of a counter. */
static void the_descriptor_becomes_readable_after_fi_trywait(void)
{
	struct pollfd ready = { .events = POLLIN };
	struct fi_wait_pollfd list = { .fd = &ready };

	link_open();
	for (int as_list = 0; as_list < 2 && has_descriptors(); as_list++) {
		lone = open_counter(
			(struct fi_cntr_attr){ .wait_obj = as_list ? FI_WAIT_POLLFD : FI_WAIT_FD });
		if (as_list)
			EXPECT_BUT_STOCK(fi_control(&lone->fid, FI_GETWAIT, &list), -FI_ETOOSMALL,
					 -FI_ENOSYS);
		EXPECT_BUT_STOCK(
			fi_control(&lone->fid, FI_GETWAIT, as_list ? (void *)&list : &ready.fd), 0,
			-FI_ENOSYS);
		EXPECT_EQUAL(fi_trywait(node.fabric, (struct fid *[]){ &lone->fid }, 1), 0);
		EXPECT(on_stock() || poll(&ready, 1, 0) == 0);
		OK(fi_cntr_add(lone, 1));
		EXPECT(on_stock() || poll(&ready, 1, 0) == 1);
		EXPECT_EQUAL(fi_trywait(node.fabric, (struct fid *[]){ &lone->fid }, 1),
			     -FI_EAGAIN);
		OK(fi_close(&lone->fid));
		ready.fd = -1;
	}
	link_end();
}

static void *read_until_counted(void *argument)
{
	while (fi_cntr_read(counters[RECEIVES]) < 100)
		sched_yield();
	return NULL;
}

/* See libfabric commit e5964d98d. */
static void a_counter_and_a_queue_may_be_read_at_once(void)
{
	pthread_t thread;

	node.threading = FI_THREAD_SAFE;
	open_counted_endpoint((struct fi_cntr_attr){ 0 });
	OK(pthread_create(&thread, NULL, read_until_counted, NULL));
	for (int i = 0; i < 100; i++)
		pass_word();
	OK(pthread_join(thread, NULL));
	expect_count(SENDS, 100);
	close_counted_endpoint();
}

static void a_wait_set_is_signalled_by_its_counters(void)
{
	struct fid_wait *set;

	if (!has_descriptors())
		return;
	link_open();
	OK(node.fabric->ops->wait_open(node.fabric,
				       &(struct fi_wait_attr){ .wait_obj = FI_WAIT_FD }, &set));
	EXPECT_EQUAL(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_SET },
				  &lone, NULL),
		     -FI_EINVAL);
	open_counted_endpoint((struct fi_cntr_attr){ .wait_obj = FI_WAIT_SET, .wait_set = set });
	EXPECT_EQUAL(set->ops->wait(set, 2), -FI_ETIMEDOUT);
	make_traffic();
	EXPECT_EQUAL(set->ops->wait(set, -1), 0);
	while (fi_trywait(node.fabric, (struct fid *[]){ &set->fid }, 1))
		;
	EXPECT_EQUAL(set->ops->wait(set, 2), -FI_ETIMEDOUT);
	/* Stock frees a wait set that still has members. */
	if (!on_stock())
		EXPECT_EQUAL(fi_close(&set->fid), -FI_EBUSY);
	close_counted_endpoint();
	EXPECT_EQUAL(fi_close(&set->fid), 0);
}

static void a_poll_set_names_the_counters_and_queues_that_have_news(void)
{
	struct fid_poll *set;
	void *found[4];

	open_counted_endpoint((struct fi_cntr_attr){ 0 });
	OK(node.domain->ops->poll_open(node.domain, &(struct fi_poll_attr){ 0 }, &set));
	OK(set->ops->poll_add(set, &counters[RECEIVES]->fid, 0));
	EXPECT_EQUAL(set->ops->poll(set, found, 4), 0);
	OK(fi_recv(node.ep, memory.bytes, 8, memory.desc, ANY, context_for(0)));
	POST(fi_inject(node.ep, "12345678", 8, node.peer));
	while (!set->ops->poll(set, found, 4))
		;
	EXPECT(found[0] == counters && !set->ops->poll(set, found, 4));
	OK(set->ops->poll_add(set, &node.cq->fid, 0));
	EXPECT(set->ops->poll(set, found, 4) == 1 && found[0] == node.cq->fid.context);
	OK(set->ops->poll_del(set, &node.cq->fid, 0));
	EXPECT_EQUAL(set->ops->poll(set, found, 4), 0);
	await(context_for(0));
	OK(set->ops->poll_del(set, &counters[RECEIVES]->fid, 0));
	EXPECT_EQUAL(fi_close(&set->fid), 0);
	close_counted_endpoint();
}

static const struct check checks[] = {
	CHECK(a_counter_is_set_and_added_to),
	CHECK(each_kind_of_operation_has_its_counter_with_or_without_an_entry),
	CHECK(atomics_count_as_writes_and_reads, .fabrics = EFA),
	CHECK(a_counter_of_bytes_adds_each_length_and_one_for_an_error),
	CHECK(a_counter_that_is_bound_stays_open,
	      .not_on_stock = "it frees the counter, and returns 0"),
	CHECK(a_wait_makes_progress_with_each_wait_object),
	CHECK(a_wait_needs_no_completion_channel),
	CHECK(the_descriptor_becomes_readable_after_fi_trywait),
	CHECK(a_wait_set_is_signalled_by_its_counters),
	CHECK(a_poll_set_names_the_counters_and_queues_that_have_news, .fabrics = EFA),
	CHECK(a_counter_and_a_queue_may_be_read_at_once),
	CHECK(a_wait_ends_at_its_threshold_an_error_or_its_time_out),
};

static void fi_cntr(void)
{
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	ON_EVERY_PATH(fi_cntr, .alone = true),
};

RUN_SCENARIOS(scenarios)
