// SPDX-License-Identifier: BSD-2-Clause
/* Many sending processes, each on a node of its own, flood one receiver with messages. */
#include "bench/buffer.h"
#include "bench/endpoint.h"
#include "bench/measure.h"
#include "bench/settings.h"
#include "bench/times.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Shared memory through which the processes exchange addresses. Node 0 is the receiver. */
struct flood {
	atomic_bool started, finished;
	struct {
		atomic_bool is_published;
		struct endpoint_address address;
	} nodes[];
};

static void publish_address(struct flood *flood, int node, const struct endpoint *endpoint)
{
	flood->nodes[node].address = endpoint->local;
	atomic_store_explicit(&flood->nodes[node].is_published, true, memory_order_release);
}

static bool is_published(struct flood *flood, int node)
{
	return atomic_load_explicit(&flood->nodes[node].is_published, memory_order_acquire);
}

static __attribute__((noreturn)) void run_sender(struct flood *flood, int node, long count)
{
	static struct endpoint endpoint;
	char number[16];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	snprintf(number, sizeof(number), "%d", node);
	setenv("EFASIM_NODE", number, 1);
	endpoint_open(&endpoint, endpoint_getinfo(false));
	while (!is_published(flood, 0))
		usleep(1000);
	endpoint_set_peer(&endpoint, &flood->nodes[0].address);
	publish_address(flood, node, &endpoint);
	while (!atomic_load_explicit(&flood->started, memory_order_relaxed))
		usleep(1000);
	for (long sent = 0; sent < count; sent += WINDOW) {
		for (int slot = 0; slot < WINDOW; slot++)
			post_send(&endpoint, settings.max_size, slot, settings.tagged);
		await_completions(&endpoint, WINDOW);
	}
	while (!atomic_load_explicit(&flood->finished, memory_order_relaxed))
		usleep(20000);
	_exit(0);
}

static void insert_senders(struct flood *flood, struct endpoint *endpoint)
{
	for (int node = 1; node <= settings.senders; node++) {
		while (!is_published(flood, node)) {
			usleep(1000);
			if (waitpid(-1, NULL, WNOHANG))
				fail("a sender ended before the flood began");
		}
		endpoint_set_peer(endpoint, &flood->nodes[node].address);
	}
}

void measure_flood(void)
{
	const long count = (settings.count ? settings.count : 1024) / WINDOW * WINDOW;
	struct flood *flood = mmap(
		NULL, sizeof(*flood) + ((size_t)settings.senders + 1) * sizeof(flood->nodes[0]),
		PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	static struct endpoint endpoint;
	double start;
	int status;

	REQUIRE(flood != MAP_FAILED);
	for (int node = 1; node <= settings.senders; node++) {
		const pid_t sender = fork();

		REQUIRE(sender >= 0);
		if (!sender)
			run_sender(flood, node, count);
	}
	endpoint_open(&endpoint, endpoint_getinfo(false));
	publish_address(flood, 0, &endpoint);
	insert_senders(flood, &endpoint);
	start = seconds_now();
	atomic_store_explicit(&flood->started, true, memory_order_relaxed);
	for (long left = settings.senders * count; left; left -= WINDOW) {
		for (int slot = 0; slot < WINDOW; slot++)
			post_receive(&endpoint, settings.max_size, slot, settings.tagged, 0);
		await_completions(&endpoint, WINDOW);
	}
	printf("%.5g\n", (seconds_now() - start) * 1e3);
	REQUIRE(buffer_matches(endpoint.rx_buffer, settings.max_size, SENT_PATTERN));
	atomic_store_explicit(&flood->finished, true, memory_order_relaxed);
	while (wait(&status) > 0)
		if (status)
			fail("a sender failed");
}
