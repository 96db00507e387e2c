// SPDX-License-Identifier: BSD-2-Clause
/* The simulator under load that could make it stall in silence. */
#include "support/nic.h"
#include "support/node.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static long lines_in(const char *path)
{
	FILE *file = fopen(path, "r");
	long lines = 0;

	assert_non_null(file);
	for (int c; (c = fgetc(file)) != EOF;)
		lines += c == '\n';
	fclose(file);
	return lines;
}

/* A mapping for each pair of QPs would come to more than the kernel allows a process. */
static void many_endpoints_speak_all_to_all(void)
{
	enum {
		COUNT = 200
	};
	static uint8_t names[COUNT][32];
	static uint32_t heard[COUNT][COUNT];
	static struct fid_ep *endpoints[COUNT];
	fi_addr_t peers[COUNT];
	struct fi_cq_tagged_entry entries[64];

	node.cq_size = (size_t)COUNT * COUNT;
	connect_nodes();
	for (size_t i = 0; i < COUNT; i++)
		endpoints[i] = open_sibling_endpoint(&node, node.cq, names[i]);
	exchange_with_peer(names, sizeof(names));
	for (size_t i = 0; i < COUNT; i++)
		peers[i] = node_insert(&node, names[i]);
	for (size_t i = 0; rank && i < (size_t)COUNT * COUNT; i++)
		OK(fi_trecv(endpoints[i / COUNT], &heard[i / COUNT][i % COUNT], sizeof(uint32_t),
			    NULL, peers[i % COUNT], 0, 0, NULL));
	barrier();
	for (uint32_t i = 0; !rank && i < COUNT * COUNT; i++)
		POST(fi_tinject(endpoints[i % COUNT], &i, sizeof(i), peers[i / COUNT], 0));
	for (size_t done = completions_pending(); rank && done < (size_t)COUNT * COUNT;) {
		const ssize_t count = fi_cq_read(node.cq, entries, COUNT_OF(entries));

		assert_true(count > 0 || count == -FI_EAGAIN);
		if (count > 0)
			done += (size_t)count;
	}
	for (uint32_t i = 0; rank && i < COUNT * COUNT; i++)
		assert_int_equal(heard[i / COUNT][i % COUNT], i);
	barrier();
	assert_in_range(lines_in("/proc/self/maps"), 1, 10000);
}

static void a_burst_arrives_under_a_cap_on_address_space(void)
{
	enum {
		COUNT = 200,
		SIZE = 8000
	};
	struct buffer buffer;
	FILE *file = fopen("/proc/self/statm", "r");
	char pages[32];
	rlim_t cap;

	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, SIZE);
	buffer_fill(&buffer, 0, SIZE, (uint64_t)rank);
	assert_non_null(fgets(pages, sizeof(pages), file));
	fclose(file);
	cap = strtoul(pages, NULL, 10) * (rlim_t)getpagesize() + 400 * MIB;
	if (rank)
		OK(setrlimit(RLIMIT_AS, &(struct rlimit){ cap, cap }));
	while_waiting = NULL;
	for (int i = 0; i < COUNT; i++)
		POST(rank ? fi_trecv(node.ep, buffer.bytes, SIZE, buffer.desc, FI_ADDR_UNSPEC, 1, 0,
				     NULL) :
			    fi_tsend(node.ep, buffer.bytes, SIZE, buffer.desc, node.peer, 1, NULL));
	if (!rank)
		progress_for(0.2);
	barrier();
	while_waiting = progress;
	for (int i = 0; i < COUNT; i++)
		assert_int_equal(await_any().entry.err, 0);
	buffer_check(&buffer, 0, SIZE, 0);
	barrier();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int pollers;
static _Atomic bool stop;

static void *keep_a_core_busy(void *unused)
{
	while (!stop)
		;
	return NULL;
}

/* Yielding is no voluntary switch, and neither is the lock while it is taken by trying. */
static void *poll_under_a_lock(void *naps)
{
	struct rusage before, after;
	struct fi_cq_tagged_entry entry;

	assert_int_equal(fi_cq_read(node.cq, &entry, 1), -FI_EAGAIN);
	for (pollers++; pollers < 2;)
		;
	getrusage(RUSAGE_THREAD, &before);
	for (const double end = seconds_now() + 1; seconds_now() < end;) {
		if (pthread_mutex_trylock(&lock))
			continue;
		assert_int_equal(fi_cq_read(node.cq, &entry, 1), -FI_EAGAIN);
		pthread_mutex_unlock(&lock);
	}
	getrusage(RUSAGE_THREAD, &after);
	*(long *)naps = after.ru_nvcsw - before.ru_nvcsw;
	for (pollers++; pollers < 4;)
		;
	return NULL;
}

static void an_idle_poll_takes_no_nap_while_other_threads_poll(void)
{
	pthread_t busy, threads[2];
	long naps[2];
	cpu_set_t one_core;

	node_open(&node);
	CPU_ZERO(&one_core);
	CPU_SET(sched_getcpu(), &one_core);
	OK(sched_setaffinity(0, sizeof(one_core), &one_core));
	OK(pthread_create(&busy, NULL, keep_a_core_busy, NULL));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		OK(pthread_create(&threads[i], NULL, poll_under_a_lock, &naps[i]));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	stop = true;
	pthread_join(busy, NULL);
	assert_in_range(naps[0] + naps[1], 0, 10);
}

static struct port a, b;

static void send_numbered(uint32_t count)
{
	for (uint32_t sent = 0, done = 0; done < count; done++) {
		while (sent < count &&
		       !port_post(&a, SEND(.length = (size_t)rank, .immediate = sent + 1)))
			sent++;
		assert_int_equal(port_await(&a).vendor_err, 0);
	}
}

/* The receiver sends to itself meanwhile, so the two senders keep contending for its QP. */
static void senders_that_contend_keep_their_order(void)
{
	enum {
		COUNT = 15000
	};
	uint32_t last[2] = { 0 };

	b.receives = 2 * COUNT;
	port_open(&b);
	port_open(&a);
	a.peer = b.name;
	exchange_with_peer(&a.peer, sizeof(a.peer));
	port_connect(&a, rank ? &b.name : &a.peer);
	for (int i = 0; rank && i < 2 * COUNT; i++)
		port_receive(&b, 0, 8);
	barrier();
	send_numbered(COUNT);
	barrier();
	for (int i = 0; rank && i < 2 * COUNT; i++) {
		const struct ibv_wc arrival = port_await(&b);

		assert_int_equal(arrival.imm_data, ++last[arrival.byte_len]);
	}
}

static void drop_the_region(void)
{
	OK(ibv_dereg_mr(b.mr));
}

static void a_fork_handler_of_the_programs_may_call_verbs(void)
{
	int status;

	OK(pthread_atfork(drop_the_region, NULL, NULL));
	port_open(&b);
	if (!fork_or_fail())
		_exit(0);
	assert_true(wait(&status) > 0 && !status);
	assert_int_equal(efasim_counter("mr.bytes"), 0);
}

static void close_and_leave(int signal)
{
	// NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c)
	_exit(ibv_destroy_qp(b.qp) || ibv_destroy_ah(b.ah));
}

/*
 * The signal comes from the device's own copy, so the device is certainly in the middle of a step.
 */
static void a_signals_handler_may_close_things_on_its_way_out(void)
{
	port_open_pair(&a, &b);
	port_receive(&b, 0, 8);
	signal(SIGSEGV, close_and_leave);
	OK(mprotect(a.memory, 4 * KIB, PROT_NONE));
	port_post(&a, SEND(.length = 8));
	fail();
}

static const struct scenario scenarios[] = {
	SCENARIO(senders_that_contend_keep_their_order),
	ALONE(a_fork_handler_of_the_programs_may_call_verbs),
	ALONE(a_signals_handler_may_close_things_on_its_way_out),
	SCENARIO(many_endpoints_speak_all_to_all, .environment = "FI_EFA_RX_SIZE=256"),
	SCENARIO(a_burst_arrives_under_a_cap_on_address_space),
	ALONE(an_idle_poll_takes_no_nap_while_other_threads_poll),
};

RUN_SCENARIOS(scenarios)
