// SPDX-License-Identifier: BSD-2-Clause
/*
 * Control calls from several threads under FI_THREAD_DOMAIN, which stock allows. Some of the races
 * show only under the thread sanitizer.
 */
#include "support/node.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 3
#define REGIONS 3000

static atomic_int running;

static void start_threads(pthread_t threads[THREADS], void *(*work)(void *))
{
	running = THREADS;
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, work, NULL));
}

static void join_threads(const pthread_t threads[THREADS])
{
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

/* A region of no bytes needs no call to the NIC, so its thread is mostly inside the provider. */
static void *register_and_close(void *unused)
{
	struct buffer unreachable = buffer_open(GPU_UNREACHABLE, MIB);
	struct fid_mr *regions[REGIONS];

	for (int round = 0; round < 20; round++) {
		for (size_t i = 0; i < REGIONS; i++)
			OK(try_register(&node, regions, i % 500 ? 0 : 8, FI_HMEM_SYSTEM,
					&regions[i]));
		for (size_t i = 0; i < REGIONS; i++)
			OK(fi_close(&regions[i]->fid));
	}
	buffer_close(&unreachable);
	running--;
	return NULL;
}

/* The target of each atomic looks its key up among those that the threads are changing. */
static void threads_register_memory_beside_the_data_path(void)
{
	pthread_t threads[THREADS];
	struct buffer sum;
	uint64_t added = 0;

	node = (struct node){ .caps = ALL_CAPS | FI_HMEM, .threading = FI_THREAD_DOMAIN };
	node_open(&node);
	node.peer = node_insert(&node, node.name);
	sum = buffer_open(HOST, sizeof(added));
	memset(sum.bytes, 0, sum.size);
	start_threads(threads, register_and_close);
	do {
		uint64_t before;

		POST(fi_fetch_atomic(node.ep, &(uint64_t){ 1 }, 1, NULL, &before, NULL, node.peer,
				     (uintptr_t)sum.bytes, fi_mr_key(sum.mr), FI_UINT64, FI_SUM,
				     &before));
		await(&before);
		assert_int_equal(before, added++);
	} while (running);
	join_threads(threads);
	buffer_close(&sum);
	node_close(&node);
}

static void *open_insert_and_close(void *unused)
{
	for (int round = 0; round < 8; round++) {
		uint8_t name[sizeof(node.name)], found[sizeof(node.name)];
		struct fid_ep *endpoint = open_sibling_endpoint(&node, node.cq, name);
		fi_addr_t address = node_insert(&node, name);

		OK(fi_av_lookup(node.av, address, found, &(size_t){ sizeof(found) }));
		assert_memory_equal(found, name, sizeof(name));
		OK(fi_av_remove(node.av, &address, 1, 0));
		OK(fi_close(&endpoint->fid));
	}
	return NULL;
}

static void threads_open_endpoints_on_one_cq_and_av(void)
{
	pthread_t threads[THREADS];

	node.threading = FI_THREAD_DOMAIN;
	node_open(&node);
	start_threads(threads, open_insert_and_close);
	join_threads(threads);
	node.peer = node_insert(&node, node.name);
	POST(fi_recv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(0)));
	POST(fi_inject(node.ep, NULL, 0, node.peer));
	await(context_for(0));
	node_close(&node);
}

static const struct scenario scenarios[] = {
	ALONE(threads_register_memory_beside_the_data_path,
	      .environment = "FI_EFA_ENABLE_SHM_TRANSFER=0"),
	ALONE(threads_open_endpoints_on_one_cq_and_av, .environment = "FI_EFA_RX_SIZE=128"),
	ALONE(threads_open_endpoints_on_one_cq_and_av, .environment = "FI_EFA_RX_SIZE=128",
	      BOTH(LIBFABRIC_2_6)),
};

RUN_SCENARIOS(scenarios)
