// SPDX-License-Identifier: BSD-2-Clause
/*
 * The measurements that are taken at a usual scale and at ten times that. Each sets up @scale of
 * something, and then does a fixed amount of work for callgrind to count, or prints bytes.
 */
#include "bench/costs.h"
#include "bench/measure.h"
#include "bench/settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#define BATCH 40
#define COUNTED __attribute__((noinline))

static bool is_out_of_memory;

/* This replaces the C library's function, as a limit on memory would also stop callgrind. */
__attribute__((visibility("default"), no_sanitize("address", "thread", "undefined"))) void *
mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	static __typeof__(&mmap) next;

	if (is_out_of_memory && flags & MAP_ANONYMOUS) {
		errno = ENOMEM;
		return MAP_FAILED;
	}
	if (!next)
		next = (__typeof__(&mmap))dlsym(RTLD_NEXT, "mmap");
	return next(address, length, protection, flags, fd, offset);
}

static uint64_t tag_of(long number)
{
	return (uint64_t)(number + 1) << 32;
}

static uint64_t mask_of(long number)
{
	return (uint64_t)(number % settings.masks);
}

static void *context_of(long number)
{
	static struct fi_context2 *contexts;

	if (!contexts)
		contexts = calloc((size_t)settings.scale, sizeof(*contexts));
	REQUIRE(contexts && number < settings.scale);
	return &contexts[number];
}

/* The numbers below the scale, in an order that favours neither end of a queue. */
static long scattered(long step)
{
	return step * 7919 % settings.scale;
}

static void send_numbered(long number)
{
	POST(&sender, fi_tsend(sender.ep, sender.tx_buffer, settings.max_size, sender.desc,
			       sender.peer, tag_of(number), sender.tx_contexts));
	do {
		poll_cq(&receiver);
		poll_cq(&sender);
	} while (!sender.completions);
	sender.completions = 0;
}

static void post_numbered(long number, fi_addr_t from)
{
	POST(&receiver, fi_trecv(receiver.ep, receiver.rx_buffer, settings.max_size, receiver.desc,
				 from, tag_of(number), mask_of(number), context_of(number)));
}

static void send_all(void)
{
	for (long i = 0; i < settings.scale; i++)
		send_numbered(i);
	transfer_message(&sender, &receiver, true, 0);
}

static void post_all(void)
{
	for (long i = 0; i < settings.scale; i++)
		post_numbered(i, FI_ADDR_UNSPEC);
}

static void await_cancellation(void)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer_fields[2];
	} error = { 0 };

	REQUIRE(fi_cq_read(receiver.cq, &error.entry, 1) == -FI_EAVAIL);
	REQUIRE(fi_cq_readerr(receiver.cq, &error.entry, 0) == 1 &&
		error.entry.err == FI_ECANCELED);
}

/* Each step takes one entry from somewhere in a queue, and puts another at the end. */
static void take_and_send(long number)
{
	post_numbered(number, FI_ADDR_UNSPEC);
	await_completions(&receiver, 1);
	send_numbered(number);
}

static void send_and_post(long number)
{
	send_numbered(number);
	await_completions(&receiver, 1);
	post_numbered(number, FI_ADDR_UNSPEC);
}

static void cancel_and_post(long number)
{
	FI_CHECK(fi_cancel(&receiver.ep->fid, context_of(number)));
	await_cancellation();
	post_numbered(number, FI_ADDR_UNSPEC);
}

static void receive_with_flags(long number, uint64_t flags)
{
	const struct fi_msg_tagged message = {
		.msg_iov = &(struct iovec){ receiver.rx_buffer, settings.max_size },
		.desc = &receiver.desc,
		.iov_count = 1,
		.addr = FI_ADDR_UNSPEC,
		.tag = tag_of(number),
		.context = context_of(number),
	};

	POST(&receiver, fi_trecvmsg(receiver.ep, &message, flags | FI_COMPLETION));
	await_completions(&receiver, 1);
}

static void take_and_claim(long number)
{
	receive_with_flags(number, FI_CLAIM);
	send_numbered(number);
	transfer_message(&sender, &receiver, true, 0);
	receive_with_flags(number, FI_PEEK | FI_CLAIM);
}

/* The receiver's address vector has the sender, and then one made-up address for each number. */
static void insert_and_post(long number)
{
	const struct endpoint_address address = unused_address(&sender, (uint32_t)number + 1);
	fi_addr_t index;

	REQUIRE(fi_av_insert(receiver.av, address.name, 1, &index, 0, NULL) == 1);
	REQUIRE(index == (fi_addr_t)number + 1);
	post_numbered(number, index);
}

static void remove_and_insert(long number)
{
	FI_CHECK(fi_av_remove(receiver.av, &(fi_addr_t){ (fi_addr_t)number + 1 }, 1, 0));
	await_cancellation();
	insert_and_post(number);
}

/* Many changes of the address vector come between two polls. */
static void replace_addresses(long number)
{
	for (fi_addr_t index = 0; index < BATCH; index++) {
		const struct endpoint_address address =
			unused_address(&sender, (uint32_t)index + 1);

		FI_CHECK(fi_av_remove(receiver.av, &index, 1, 0));
		REQUIRE(fi_av_insert(receiver.av, address.name, 1, NULL, 0, NULL) == 1);
	}
	poll_cq(&receiver);
}

static void poll_receiver(long number)
{
	poll_cq(&receiver);
}

static COUNTED void counted_steps(void (*step)(long number), long first)
{
	for (long i = 0; i < settings.count; i++)
		step(scattered(first + i));
}

/* The first steps are not counted, as they build the indexes that all later ones use. */
static void count_steps(void (*step)(long number))
{
	const long warm_up = settings.count / 4;

	for (long i = 0; i < warm_up; i++)
		step(scattered(i));
	counted_steps(step, warm_up);
	endpoint_close(&sender);
	endpoint_close(&receiver);
}

void measure_unexpected(void)
{
	connect_endpoints(0);
	send_all();
	count_steps(take_and_send);
}

void measure_posted(void)
{
	connect_endpoints(0);
	post_all();
	count_steps(send_and_post);
}

void measure_cancel(void)
{
	connect_endpoints(0);
	post_all();
	count_steps(cancel_and_post);
}

void measure_claim(void)
{
	connect_endpoints(0);
	send_all();
	for (long i = 0; i < settings.scale; i++)
		receive_with_flags(i, FI_PEEK | FI_CLAIM);
	count_steps(take_and_claim);
}

void measure_removal(void)
{
	settings.is_directed = true;
	connect_endpoints(0);
	for (long i = 0; i < settings.scale; i++)
		insert_and_post(i);
	count_steps(remove_and_insert);
}

void measure_batch(void)
{
	connect_endpoints(settings.scale);
	count_steps(replace_addresses);
}

void measure_stalled(void)
{
	connect_endpoints(0);
	is_out_of_memory = true;
	for (long i = 0; i < settings.scale; i++)
		send_numbered(i);
	count_steps(poll_receiver);
}

void measure_held_memory(void)
{
	double before;

	connect_endpoints(0);
	before = resident_anonymous_bytes();
	send_all();
	printf("%.0f\n", (resident_anonymous_bytes() - before) / (double)settings.scale);
	check_and_close_endpoints();
}

void measure_memory_after_burst(void)
{
	double before;

	connect_endpoints(0);
	before = resident_anonymous_bytes();
	send_all();
	for (long i = 0; i < settings.scale; i++) {
		post_receive(&receiver, settings.max_size, 0, true, UINT64_MAX);
		await_completions(&receiver, 1);
	}
	printf("%.0f\n", (resident_anonymous_bytes() - before) / 1024);
	check_and_close_endpoints();
}

/* A client opens, sends one message, closes, and is removed. */
static void serve_one_client(void)
{
	struct fid_ep *first = sender.ep;
	struct endpoint_address address = sender.local;
	size_t size = sizeof(address.name);

	sender.ep = endpoint_add_ep(&sender);
	FI_CHECK(fi_getname(&sender.ep->fid, address.name, &size));
	endpoint_set_peer(&receiver, &address);
	transfer_message(&sender, &receiver, true, 0);
	endpoint_close(&sender);
	FI_CHECK(fi_av_remove(receiver.av, &receiver.peer, 1, 0));
	sender.ep = first;
}

static size_t heap_bytes(void)
{
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

void measure_churn_memory(void)
{
	size_t before;

	connect_endpoints(0);
	before = heap_bytes();
	for (long i = 0; i < settings.scale; i++)
		serve_one_client();
	printf("%zu\n", (heap_bytes() - before) / 1024 + 1);
	check_and_close_endpoints();
}

/* The buffers overlap, so that thousands of them take little memory. */
void measure_cached_buffers(void)
{
	const size_t stride = 4096;
	uint8_t *arena = calloc(1, (size_t)settings.scale * stride + settings.max_size);
	long long before;

	REQUIRE(arena);
	connect_endpoints(0);
	before = simulator_counter("mr.host_registered");
	for (long i = 0; i < 3 * settings.scale; i++) {
		POST(&sender,
		     fi_write(sender.ep, arena + (size_t)(i % settings.scale) * stride,
			      settings.max_size, NULL, sender.peer, sender.remote.rx_buffer,
			      sender.remote.key, sender.tx_contexts));
		await_completions(&sender, 1);
	}
	printf("%.3f\n",
	       (double)(simulator_counter("mr.host_registered") - before) / (double)settings.scale);
	endpoint_close(&sender);
	endpoint_close(&receiver);
	free(arena);
}
