// SPDX-License-Identifier: BSD-2-Clause
/* Many endpoints on one CQ, most of them dormant. */
#include "loop/loop.h"

#include <pthread.h>
#include <stdatomic.h>

#define IDLE_ENDPOINTS 31 /* beside the global node's own endpoint */

static struct fid_ep *idle_endpoints[IDLE_ENDPOINTS];
static fi_addr_t idle_addresses[IDLE_ENDPOINTS];

static void poll_until_idle(const struct node *owner)
{
	for (int i = 0; i < 300; i++)
		assert_int_equal(fi_cq_read(owner->cq, &(struct fi_cq_tagged_entry){ 0 }, 1),
				 -FI_EAGAIN);
}

/* Opens endpoints on the global node's CQ, and sends each a message from the target. */
static void open_idle_endpoints(void)
{
	node.info->rx_attr->size = 256;
	for (size_t i = 0; i < IDLE_ENDPOINTS; i++) {
		uint8_t name[sizeof(node.name)];

		idle_endpoints[i] = open_sibling_endpoint(&node, node.cq, name);
		idle_addresses[i] = node_insert(&target, name);
		receive_on(idle_endpoints[i], source_desc, 0, false, 0);
		OK(fi_send(target.ep, memory, 8, target_desc, idle_addresses[i], context_for(0)));
		await(context_for(0));
		await(context_for(RECEIVED));
	}
}

static void close_idle_endpoints(void)
{
	for (size_t i = 0; i < IDLE_ENDPOINTS; i++)
		OK(fi_close(&idle_endpoints[i]->fid));
}

static void a_message_for_one_of_many_idle_endpoints_is_found_within_two_reads(void)
{
	node.threading = has_setting("THREADS") ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	loop_open();
	open_idle_endpoints();
	for (uint64_t i = 0; i < 2 * IDLE_ENDPOINTS; i++) {
		struct fi_cq_tagged_entry entry;
		int reads = 1;

		receive_on(idle_endpoints[i * 7 % IDLE_ENDPOINTS], source_desc, 0, false, 0);
		poll_until_idle(&node);
		OK(fi_inject(target.ep, &i, 8, idle_addresses[i * 7 % IDLE_ENDPOINTS]));
		assert_int_equal(read_one_cq(&target, 1, 0.002), 0);
		for (; fi_cq_read(node.cq, &entry, 1) != 1; reads++)
			assert_int_equal(reads, 1);
		assert_int_equal(*word_at(RECEIVED), i);
	}
	close_idle_endpoints();
	loop_close();
}

static void an_idle_endpoint_among_many_still_does_its_deferred_work(void)
{
	struct fi_cq_tagged_entry entry;
	size_t done;

	node.threading = FI_THREAD_DOMAIN;
	loop_open();
	open_idle_endpoints();
	for (size_t i = 0; i < IDLE_ENDPOINTS; i += 5) {
		receive_word(0, 0);
		poll_until_idle(&node);
		OK(try_send(idle_endpoints[i], node.peer, 0, i, FI_MORE));
		/* One read of the endpoint's CQ rings the doorbell. */
		done = fi_cq_read(node.cq, &entry, 1) == 1;
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		assert_int_equal(*word_at(RECEIVED), i);
		assert_int_equal(done + read_one_cq(&node, !done, 10), 1);
	}
	/* After RNR, the efa fabric resends this message from a timer. */
	poll_until_idle(&node);
	OK(efasim_fault("rnr:count=20"));
	receive_word(0, 0);
	OK(try_send(idle_endpoints[3], node.peer, 0, 33, 0));
	await_word(0, 33);
	close_idle_endpoints();
	loop_close();
}

static atomic_size_t empty_reads;

static void *read_until_all_are_sent(void *count)
{
	for (size_t left = *(size_t *)count; left;) {
		const ssize_t result = fi_cq_read(node.cq, &(struct fi_cq_tagged_entry){ 0 }, 1);

		assert_true(result == 1 || result == -FI_EAGAIN);
		left -= result == 1;
		empty_reads += result != 1;
	}
	return NULL;
}

static void one_thread_rings_the_doorbell_for_anothers_posts_on_idle_endpoints(void)
{
	size_t count = IDLE_ENDPOINTS;
	pthread_t reader;

	node.threading = FI_THREAD_SAFE;
	loop_open();
	open_idle_endpoints();
	OK(pthread_create(&reader, NULL, read_until_all_are_sent, &count));
	for (size_t i = 0; i < count; i++) {
		receive_word(i, 0);
		for (const size_t before = empty_reads; empty_reads < before + 200;)
			sched_yield();
		OK(try_send(idle_endpoints[i], node.peer, i, i, FI_MORE));
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		assert_int_equal(*word_at(RECEIVED + i), i);
	}
	OK(pthread_join(reader, NULL));
	close_idle_endpoints();
	loop_close();
}

/* Both messages come through shm: the first from an implicit peer, the second from a known one. */
static void an_idle_endpoint_among_many_receives_through_shm(void)
{
	uint8_t name[sizeof(node.name)], other[sizeof(node.name)];
	uint64_t value = 0;

	node.threading = FI_THREAD_DOMAIN;
	node_open(&node);
	memcpy(name, node.name, sizeof(name));
	for (size_t i = 0; rank && i < 8; i++)
		idle_endpoints[i] = open_sibling_endpoint(&node, node.cq, name);
	exchange_with_peer(memcpy(other, name, sizeof(name)), sizeof(name));
	for (uint64_t round = 1; round <= 2; round++) {
		if (round == (uint64_t)rank + 1)
			node.peer = node_insert(&node, other);
		if (rank)
			OK(fi_recv(idle_endpoints[7], &value, 8, NULL, ANY, context_for(0)));
		poll_until_idle(&node);
		barrier();
		if (!rank)
			POST(fi_send(node.ep, &round, 8, NULL, node.peer, context_for(0)));
		await(context_for(0));
		assert_int_equal(value, rank ? round : 0);
	}
	assert_int_equal(efasim_counter("nic.sends"), 0);
	for (size_t i = 0; rank && i < 8; i++)
		OK(fi_close(&idle_endpoints[i]->fid));
	disconnect_nodes();
}

static const struct scenario scenarios[] = {
	EVERYWHERE(a_message_for_one_of_many_idle_endpoints_is_found_within_two_reads),
	ALONE(a_message_for_one_of_many_idle_endpoints_is_found_within_two_reads,
	      .environment = "THREADS=1"),
	EVERYWHERE(an_idle_endpoint_among_many_still_does_its_deferred_work),
	EVERYWHERE(one_thread_rings_the_doorbell_for_anothers_posts_on_idle_endpoints),
	THROUGH_SHM(an_idle_endpoint_among_many_receives_through_shm),
};

RUN_ON_CHOSEN_BACK_ENDS(scenarios)
