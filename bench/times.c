// SPDX-License-Identifier: BSD-2-Clause
#include "bench/times.h"

#include "bench/buffer.h"
#include "bench/pair.h"
#include "bench/settings.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

/* A size is timed until it reaches either limit. GPU memory is slower, and gets a share of each. */
#define MAX_OPERATIONS 40000
#define MAX_BYTES (128L << 20)

/* Makes about @count operations of @size bytes, and returns how many it made. */
typedef long workload(struct pair *pair, size_t size, long count);

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static long operation_count(size_t size)
{
	const long max = settings.gpu < 0 ? MAX_OPERATIONS : MAX_OPERATIONS / 16;
	const long fitting = MAX_BYTES / (settings.gpu < 0 ? 1 : 4) / (long)(size + 1) + 1;

	if (settings.count)
		return settings.count;
	return fitting < max ? fitting : max;
}

/* The warm-up fills a whole window, so that the provider's pools have grown before the timing. */
static long warm_up_count(long count)
{
	if (count > 8 * WINDOW)
		return count / 8;
	return count < WINDOW ? count : WINDOW;
}

static void time_each_size(workload *run, bool client_gets_data, time_reporter *report)
{
	static struct pair pair;

	pair_start(&pair);
	pair_connect(&pair);
	for (size_t i = 0; i < settings.size_count; i++) {
		const size_t size = settings.sizes[i];
		const long count = operation_count(size);
		double start, elapsed;
		long done;

		run(&pair, size, warm_up_count(count));
		pair_barrier(&pair);
		buffer_fill(pair.endpoint.rx_buffer, size, STALE_PATTERN);
		pair_barrier(&pair);
		start = seconds_now();
		done = run(&pair, size, count);
		elapsed = seconds_now() - start;
		pair_barrier(&pair);
		if (pair.is_client == client_gets_data)
			REQUIRE(buffer_matches(pair.endpoint.rx_buffer, size, SENT_PATTERN));
		if (pair.is_client)
			report(size, elapsed * 1e6 / (double)done);
	}
	pair_finish(&pair);
}

/* Each process posts its next receive before it sends, so no message is unexpected. */
static long ping_pong(struct pair *pair, size_t size, long round_trips)
{
	struct endpoint *endpoint = &pair->endpoint;

	post_receive(endpoint, size, 0, settings.tagged, 0);
	for (long left = round_trips - 1; left >= 0; left--) {
		if (!pair->is_client) {
			await_completions(endpoint, 1);
			if (left)
				post_receive(endpoint, size, 0, settings.tagged, 0);
		}
		post_send(endpoint, size, 0, settings.tagged);
		await_completions(endpoint, pair->is_client ? 2 : 1);
		if (pair->is_client && left)
			post_receive(endpoint, size, 0, settings.tagged, 0);
	}
	return 2 * round_trips;
}

void time_latency(time_reporter *report)
{
	time_each_size(ping_pong, true, report);
}

/* The client sends a window of messages each time the server says that its receives are posted. */
static void send_windows(struct endpoint *endpoint, size_t size, int window, long windows)
{
	for (long i = 0; i <= windows; i++) {
		post_receive(endpoint, 0, 0, settings.tagged, 0);
		await_completions(endpoint, 1 + (i ? window : 0));
		for (int slot = 0; i < windows && slot < window; slot++)
			post_send(endpoint, size, slot, settings.tagged);
	}
}

/* The server's last message says that all windows have arrived. */
static void receive_windows(struct endpoint *endpoint, size_t size, int window, long windows)
{
	for (long i = 0; i <= windows; i++) {
		const int count = i < windows ? window : 0;

		for (int slot = 0; slot < count; slot++)
			post_receive(endpoint, size, slot, settings.tagged, 0);
		post_send(endpoint, 0, 0, settings.tagged);
		await_completions(endpoint, 1 + count);
	}
}

static void post_rma_windows(struct endpoint *endpoint, size_t size, int window, long windows)
{
	const bool write = !strcmp(settings.operation, "write");

	for (long i = 0; i < windows; i++) {
		for (int slot = 0; slot < window; slot++)
			post_rma(endpoint, write, size, slot, 0);
		await_completions(endpoint, window);
	}
}

static long stream(struct pair *pair, size_t size, long count)
{
	const bool sends = !strcmp(settings.operation, "send");
	const int window = count < WINDOW ? (int)count : WINDOW;
	const long windows = count / window;

	if (sends && pair->is_client)
		send_windows(&pair->endpoint, size, window, windows);
	else if (sends)
		receive_windows(&pair->endpoint, size, window, windows);
	else if (pair->is_client)
		post_rma_windows(&pair->endpoint, size, window, windows);
	return windows * window;
}

void time_stream(time_reporter *report)
{
	time_each_size(stream, !strcmp(settings.operation, "read"), report);
}

void measure_startup(void)
{
	static struct pair pair;
	double start;

	pair_start(&pair);
	start = seconds_now();
	pair_connect(&pair);
	ping_pong(&pair, settings.max_size, 1);
	if (pair.is_client)
		printf("%.5g\n", (seconds_now() - start) * 1e3);
	REQUIRE(buffer_matches(pair.endpoint.rx_buffer, settings.max_size, SENT_PATTERN));
	pair_finish(&pair);
}
