// SPDX-License-Identifier: BSD-2-Clause
/* Threads that share the provider and all parts of the simulator, for the thread sanitizer. */
#include "support/node.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#define LARGEST (MIB + 64)

static const size_t sizes[] = { 8, 5000, 40000, 200000, LARGEST };

/* Each thread has two endpoints on two NICs, with GPU memory at one end. */
static void *exchange(void *argument)
{
	struct node *ends = argument;
	uint8_t *gpu = gpu_allocate(LARGEST), *host = malloc(LARGEST);
	struct fi_cq_tagged_entry entry;
	struct fid_mr *mr;

	OK(try_register(&ends[0], gpu, LARGEST, FI_HMEM_CUDA, &mr));
	for (uint64_t round = 0; round < 24; round++) {
		const int fault = efasim_fault_add("late-completion:us=20,p=0.1");
		const size_t size = sizes[round % COUNT_OF(sizes)];

		fill_pattern(host, size, round);
		CU(cuMemcpy((uintptr_t)gpu, (uintptr_t)host, size));
		memset(host, 0, size);
		OK(fi_trecv(ends[1].ep, host, size, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
		OK(fi_tsend(ends[0].ep, gpu, size, fi_mr_desc(mr), ends[0].peer, 0, NULL));
		for (int done = 0, turn = 0; done < 2; turn ^= 1) {
			const ssize_t count = fi_cq_read(ends[turn].cq, &entry, 1);

			assert_true(count == 1 || count == -FI_EAGAIN);
			done += count == 1;
		}
		assert_pattern(host, size, round);
		OK(efasim_fault_remove(fault));
	}
	OK(fi_close(&mr->fid));
	CU(cuMemFree_v2((uintptr_t)gpu));
	free(host);
	return NULL;
}

static void threads_use_the_same_nics_and_gpu_under_faults_with_everything_watching(void)
{
	static struct node ends[3][2];
	pthread_t threads[COUNT_OF(ends)];
	char path[256];

	snprintf(path, sizeof(path), "%s/trace.json", getenv("EFASIM_CLUSTER"));
	setenv("EFASIM_TRACE", path, 1);
	for (size_t i = 0; i < 2 * COUNT_OF(ends); i++) {
		ends[i / 2][i % 2] = (struct node){ .caps = FI_TAGGED | FI_HMEM,
						    .nic = (int)i % 2,
						    .threading = FI_THREAD_DOMAIN };
		node_open(&ends[i / 2][i % 2]);
	}
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		ends[i][0].peer = node_insert(&ends[i][0], ends[i][1].name);
		node_insert(&ends[i][1], ends[i][0].name);
		OK(pthread_create(&threads[i], NULL, exchange, ends[i]));
	}
	assert_runs("efasim fault add delay:us=30,p=0.1 && efasim status && efasim fault clear 4");
	for (size_t i = 0; i < COUNT_OF(ends); i++)
		OK(pthread_join(threads[i], NULL));
	for (size_t i = 0; i < 2 * COUNT_OF(ends); i++)
		node_close(&ends[i / 2][i % 2]);
}

#define SLOW_CALL_SECONDS 0.5
#define READERS 2

static _Atomic bool next_registration_is_slow, is_in_slow_registration;
static _Atomic int started_readers;

/* The provider's calls come here first, since the program precedes libibverbs in the search. */
struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *(*next)(struct ibv_pd *, void *, size_t, int) =
		dlsym(RTLD_NEXT, "ibv_reg_mr");

	if (length == LARGEST && next_registration_is_slow) {
		next_registration_is_slow = false;
		is_in_slow_registration = true;
		while (started_readers < READERS)
			usleep(1000);
		usleep((useconds_t)(SLOW_CALL_SECONDS * 1e6));
	}
	return next(pd, addr, length, access);
}

static double thread_cpu_seconds(void)
{
	struct timespec time;

	OK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time));
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

struct blocked_read {
	double seconds, cpu_seconds;
};

static void *read_during_the_registration(void *argument)
{
	struct blocked_read *read = argument;

	while (!is_in_slow_registration)
		usleep(1000);
	read->seconds = -seconds_now();
	read->cpu_seconds = -thread_cpu_seconds();
	started_readers++;
	fi_cq_read(node.cq, NULL, 0);
	read->cpu_seconds += thread_cpu_seconds();
	read->seconds += seconds_now();
	return NULL;
}

/* One reader waits for the endpoint's lock while it holds the CQ's, for which the other waits. */
static void threads_sleep_while_another_is_in_a_slow_registration(void)
{
	static uint8_t message[LARGEST];
	struct blocked_read reads[READERS];
	pthread_t threads[COUNT_OF(reads)];

	node.threading = FI_THREAD_SAFE;
	connect_nodes();
	complete_handshake();
	if (rank) {
		POST(fi_trecv(node.ep, message, LARGEST, NULL, FI_ADDR_UNSPEC, 0, 0, message));
		await(message);
		assert_pattern(message, LARGEST, 1);
		barrier();
		return;
	}
	fill_pattern(message, LARGEST, 1);
	next_registration_is_slow = true;
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		OK(pthread_create(&threads[i], NULL, read_during_the_registration, &reads[i]));
	POST(fi_tsend(node.ep, message, LARGEST, NULL, node.peer, 0, message));
	await(message);
	assert_true(is_in_slow_registration);
	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		OK(pthread_join(threads[i], NULL));
		assert_true(reads[i].seconds > SLOW_CALL_SECONDS / 2);
		assert_true(reads[i].cpu_seconds < SLOW_CALL_SECONDS / 25);
	}
	barrier();
}

static const struct scenario scenarios[] = {
	ALONE(threads_use_the_same_nics_and_gpu_under_faults_with_everything_watching,
	      .fault = "reorder:depth=4;rnr:p=0.1;link:p=0.1", .environment = "EFASIM_CHECK=yes"),
	ALONE(threads_use_the_same_nics_and_gpu_under_faults_with_everything_watching,
	      .fault = "reorder:depth=4;rnr:p=0.1;no-p2p"),
	SCENARIO(threads_sleep_while_another_is_in_a_slow_registration),
};

RUN_SCENARIOS(scenarios)
