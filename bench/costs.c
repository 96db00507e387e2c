// SPDX-License-Identifier: BSD-2-Clause
/*
 * The measurements that use two NICs of one process: work for callgrind to count, memory, and CPU
 * time while idle. Callgrind collects only inside the functions whose names begin with "counted_".
 */
#include "bench/costs.h"

#include "bench/buffer.h"
#include "bench/measure.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Offsets in the efa provider's raw address. */
#define QPN_OFFSET 16
#define QKEY_OFFSET 20

#define WRITE_BATCH 16

struct endpoint sender, receiver;

static __attribute__((noinline)) void counted_messages(long count, uint64_t ignore)
{
	if (settings.tagged)
		for (long i = 0; i < count; i++)
			transfer_message(&sender, &receiver, true, ignore);
	else
		for (long i = 0; i < count; i++)
			transfer_message(&sender, &receiver, false, 0);
}

/* Posts writes as NCCL and NIXL do: each has CQ data, and only the last one rings the doorbell. */
static void transfer_write_batch(void)
{
	for (int slot = 0; slot < WRITE_BATCH; slot++)
		post_rma(&sender, true, settings.max_size, slot,
			 FI_REMOTE_CQ_DATA | (slot < WRITE_BATCH - 1 ? FI_MORE : 0));
	do {
		poll_cq(&receiver);
		poll_cq(&sender);
	} while (receiver.completions < WRITE_BATCH || sender.completions < WRITE_BATCH);
	receiver.completions = sender.completions = 0;
}

static __attribute__((noinline)) void counted_writes(long count)
{
	REQUIRE(count % WRITE_BATCH == 0);
	for (long i = 0; i < count; i += WRITE_BATCH)
		transfer_write_batch();
}

static __attribute__((noinline)) void counted_cq_reads(long count)
{
	for (long i = 0; i < count; i++)
		poll_cq(&sender);
}

struct endpoint_address unused_address(const struct endpoint *peer, uint32_t number)
{
	struct endpoint_address address = peer->local;
	const uint16_t qpn = (uint16_t)(1000 + number);

	memcpy(address.name + QPN_OFFSET, &qpn, sizeof(qpn));
	memcpy(address.name + QKEY_OFFSET, &number, sizeof(number));
	return address;
}

/* Inserts @unused addresses, and then the peer. */
static void insert_peer(struct endpoint *endpoint, const struct endpoint *peer, long unused)
{
	for (uint32_t i = 1; i <= unused; i++) {
		const struct endpoint_address address = unused_address(peer, i);

		endpoint_set_peer(endpoint, &address);
	}
	endpoint_set_peer(endpoint, &peer->local);
}

void connect_endpoints(long unused_addresses)
{
	endpoint_open(&sender, endpoint_getinfo(false));
	endpoint_open(&receiver, endpoint_getinfo(true));
	insert_peer(&sender, &receiver, unused_addresses);
	insert_peer(&receiver, &sender, unused_addresses);
	for (int i = 0; i < 32; i++) {
		transfer_message(&sender, &receiver, settings.tagged, 0);
		transfer_message(&receiver, &sender, settings.tagged, 0);
	}
}

void check_and_close_endpoints(void)
{
	REQUIRE(buffer_matches(sender.rx_buffer, settings.max_size, SENT_PATTERN));
	endpoint_close(&sender);
	REQUIRE(buffer_matches(receiver.rx_buffer, settings.max_size, SENT_PATTERN));
	endpoint_close(&receiver);
}

/* Leaves receives and unexpected messages at the receiver, whose tags match nothing. */
static void queue_other_tags(uint64_t ignore)
{
	for (uint64_t i = 1; i <= (uint64_t)settings.other_tags; i++) {
		FI_CHECK(fi_trecv(receiver.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, i << 16, ignore,
				  NULL));
		FI_CHECK(fi_tinject(sender.ep, NULL, 0, sender.peer, i << 16 | 2));
		transfer_message(&sender, &receiver, true, ignore);
	}
}

void measure_work(void)
{
	const uint64_t ignore = settings.other_tags ? 0xff00 : 0;
	const bool writes = !strcmp(settings.operation, "write");

	connect_endpoints(settings.addresses);
	queue_other_tags(ignore);
	if (writes)
		transfer_write_batch();
	buffer_fill(receiver.rx_buffer, settings.max_size, STALE_PATTERN);
	if (writes)
		counted_writes(settings.count ? settings.count : WRITE_BATCH);
	else
		counted_messages(settings.count ? settings.count : 1, ignore);
	check_and_close_endpoints();
}

/* The CQ is read uncounted first, to settle. A last message shows that it still makes progress. */
void measure_empty_reads(void)
{
	struct fid_ep **idle = calloc((size_t)settings.endpoints, sizeof(struct fid_ep *));

	REQUIRE(idle);
	connect_endpoints(settings.addresses);
	for (long i = 1; i < settings.endpoints; i++)
		idle[i] = endpoint_add_ep(&sender);
	for (int i = 0; i < 1000; i++)
		poll_cq(&sender);
	counted_cq_reads(settings.count ? settings.count : 1);
	REQUIRE(!sender.completions);
	buffer_fill(sender.rx_buffer, settings.max_size, STALE_PATTERN);
	transfer_message(&receiver, &sender, settings.tagged, 0);
	for (long i = 1; i < settings.endpoints; i++)
		FI_CHECK(fi_close(&idle[i]->fid));
	free(idle);
	check_and_close_endpoints();
}

long long simulator_counter(const char *name)
{
	int64_t (*counter)(const char *name) =
		(int64_t(*)(const char *))dlsym(RTLD_DEFAULT, "efasim_counter");

	if (!counter)
		fail("only the simulator knows what is registered");
	return counter(name);
}

static long long registered_kib(void)
{
	return simulator_counter("mr.bytes") / 1024;
}

void measure_idle_memory(void)
{
	endpoint_open(&sender, endpoint_getinfo(false));
	for (int i = 0; i < 100; i++)
		poll_cq(&sender);
	printf("%lld\n", registered_kib());
	endpoint_close(&sender);
}

void measure_memory_in_use(void)
{
	connect_endpoints(settings.addresses);
	counted_messages(1000, 0);
	printf("%lld\n", registered_kib() / 2);
	check_and_close_endpoints();
}

double resident_anonymous_bytes(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	double kib = 0;
	char line[128];

	REQUIRE(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "Anonymous:", 10))
			kib = strtod(line + 10, NULL);
	fclose(file);
	return kib * 1024;
}

void measure_address_memory(void)
{
	const long count = settings.addresses;
	double before;

	connect_endpoints(0);
	before = resident_anonymous_bytes();
	insert_peer(&sender, &receiver, count);
	counted_messages(10, 0);
	printf("%.0f\n", (resident_anonymous_bytes() - before) / (double)(count ? count : 1));
	check_and_close_endpoints();
}

static double cpu_seconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

void measure_idle_cpu(void)
{
	double before;

	connect_endpoints(settings.addresses);
	before = cpu_seconds();
	sleep(1);
	printf("%.3f\n", (cpu_seconds() - before) * 1e3);
	check_and_close_endpoints();
}
