// SPDX-License-Identifier: BSD-2-Clause
/* The measurements that are times. Each checks what arrived. */
#include "measure.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_rma.h>

#define MOST_OPERATIONS 40000
#define MOST_BYTES (128L << 20)

static long count_for(size_t size)
{
	const long most = settings.gpu < 0 ? MOST_OPERATIONS : MOST_OPERATIONS / 16;
	const long fitting = MOST_BYTES / (settings.gpu < 0 ? 1 : 4) / (long)(size + 1) + 1;

	return settings.count ? settings.count : fitting < most ? fitting : most;
}

/* Each has its next receive posted before it answers. */
static void bounce(struct end *end, size_t size, long rounds)
{
	post_receive(end, size, 0, settings.tagged, 0);
	for (long left = rounds - 1; left >= 0; left--) {
		if (!end->first) {
			await(end, 1);
			if (left)
				post_receive(end, size, 0, settings.tagged, 0);
		}
		post_send(end, size, 0, settings.tagged);
		await(end, 1 + end->first);
		if (end->first && left)
			post_receive(end, size, 0, settings.tagged, 0);
	}
}

/* Warms up, and then times @run, which returns how many operations it made. */
static void time_each_size(long (*run)(struct end *end, size_t size, long count),
			   bool first_gets_data)
{
	static struct end end;

	pair_start(&end);
	pair_connect(&end);
	for (const size_t *size = settings.sizes; size < settings.sizes + settings.size_count;
	     size++) {
		double start, elapsed;
		long done;

		/* At least one whole window, so that buffers have grown as far as they will. */
		run(&end, *size,
		    count_for(*size) > 8 * WINDOW ? count_for(*size) / 8 :
		    count_for(*size) < WINDOW	  ? count_for(*size) :
						    WINDOW);
		pair_meet(&end);
		data_fill(end.in, *size, 2);
		pair_meet(&end);
		start = seconds_now();
		done = run(&end, *size, count_for(*size));
		elapsed = seconds_now() - start;
		pair_meet(&end);
		MUST(end.first == first_gets_data && !data_is_right(end.in, *size, 1));
		if (end.first)
			printf("%zu %.5g\n", *size, elapsed * 1e6 / (double)done);
	}
	pair_finish(&end);
}

static long ping_pong(struct end *end, size_t size, long count)
{
	bounce(end, size, count);
	return 2 * count;
}

void measure_latency(void)
{
	time_each_size(ping_pong, true);
}

void post_rma(struct end *end, bool write, size_t size, int slot, uint64_t flags)
{
	const struct fi_rma_iov range = { write ? end->other.in : end->other.out, size,
					  end->other.key };
	const struct fi_msg_rma message = { &(struct iovec){ write ? end->out : end->in, size },
					    &end->descriptor,
					    1,
					    end->peer,
					    &range,
					    1,
					    &end->sends[slot],
					    0 };

	if (write)
		POST(end, fi_writemsg(end->endpoint, &message,
				      flags | FI_COMPLETION | FI_DELIVERY_COMPLETE));
	else
		POST(end, fi_readmsg(end->endpoint, &message, FI_COMPLETION));
}

/*
 * As in OSU's benchmarks, the receiver answers each window, having posted the receives for the
 * next.
 */
static void stream_messages(struct end *end, size_t size, int window, long windows)
{
	for (long i = 0; i <= windows; i++) {
		const int count = i < windows ? window : 0;

		if (end->first) {
			post_receive(end, 0, 0, settings.tagged, 0);
			await(end, 1 + (i ? window : 0));
		}
		for (int slot = 0; slot < count; slot++) {
			if (end->first)
				post_send(end, size, slot, settings.tagged);
			else
				post_receive(end, size, slot, settings.tagged, 0);
		}
		if (!end->first) {
			post_send(end, 0, 0, settings.tagged);
			await(end, 1 + count);
		}
	}
}

static long stream(struct end *end, size_t size, long count)
{
	const int window = count < WINDOW ? (int)count : WINDOW;
	const long windows = count / window;

	if (!strcmp(settings.operation, "send")) {
		stream_messages(end, size, window, windows);
		return windows * window;
	}
	for (long i = 0; end->first && i < windows; i++) {
		for (int slot = 0; slot < window; slot++)
			post_rma(end, settings.operation[0] == 'w', size, slot, 0);
		await(end, window);
	}
	return windows * window;
}

void measure_stream(void)
{
	time_each_size(stream, !strcmp(settings.operation, "read"));
}

void measure_start(void)
{
	static struct end end;
	double start;

	pair_start(&end);
	start = seconds_now();
	pair_connect(&end);
	bounce(&end, settings.largest, 1);
	if (end.first)
		printf("%.5g\n", (seconds_now() - start) * 1e3);
	MUST(!data_is_right(end.in, settings.largest, 1));
	pair_finish(&end);
}

struct meeting {
	volatile bool receiver_is_ready, started, finished;
	struct card cards[];
};

static _Noreturn void become_sender(struct meeting *meeting, int node)
{
	static struct end end;
	char text[16];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	snprintf(text, sizeof(text), "%d", node);
	setenv("EFASIM_NODE", text, 1);
	end_open(&end, 0);
	while (!meeting->receiver_is_ready)
		usleep(1000);
	end_insert(&end, meeting->cards[0].name);
	end.own.key = 0;
	meeting->cards[node] = end.own;
	__atomic_store_n(&meeting->cards[node].key, 1, __ATOMIC_RELEASE);
	while (!meeting->started)
		usleep(1000);
	for (long sent = 0; sent < settings.count; sent += WINDOW) {
		for (int slot = 0; slot < WINDOW; slot++)
			post_send(&end, settings.largest, slot, settings.tagged);
		await(&end, WINDOW);
	}
	while (!meeting->finished)
		usleep(20000);
	_exit(0);
}

void measure_flood(void)
{
	struct meeting *meeting =
		mmap(NULL, sizeof(*meeting) + ((size_t)settings.senders + 1) * sizeof(struct card),
		     PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	static struct end end;
	double start;
	int status;

	settings.count = (settings.count ? settings.count : 1024) / WINDOW * WINDOW;
	MUST(meeting == MAP_FAILED);
	for (int node = 1; node <= settings.senders; node++)
		if (!fork())
			become_sender(meeting, node);
	end_open(&end, 0);
	meeting->cards[0] = end.own;
	__atomic_store_n(&meeting->receiver_is_ready, true, __ATOMIC_RELEASE);
	for (int node = 1; node <= settings.senders; node++) {
		while (!__atomic_load_n(&meeting->cards[node].key, __ATOMIC_ACQUIRE))
			MUST(usleep(1000) || waitpid(-1, NULL, WNOHANG));
		end_insert(&end, meeting->cards[node].name);
	}
	start = seconds_now();
	meeting->started = true;
	for (long left = settings.senders * settings.count; left; left -= WINDOW) {
		for (int slot = 0; slot < WINDOW; slot++)
			post_receive(&end, settings.largest, slot, settings.tagged, 0);
		await(&end, WINDOW);
	}
	printf("%.5g\n", (seconds_now() - start) * 1e3);
	MUST(!data_is_right(end.in, settings.largest, 1));
	meeting->finished = true;
	while (wait(&status) > 0)
		MUST(status);
}
