// SPDX-License-Identifier: BSD-2-Clause
/* The measurements that are not times: work for callgrind to count, memory, and idling. */
#include "measure.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#define QKEY_OFFSET 20 /* in an address of the efa provider's */
#define BATCH 16

static struct end ends[2];

static inline void pass_one(struct end *from, struct end *to, bool tagged, uint64_t ignore)
{
	post_receive(to, settings.largest, 0, tagged, ignore);
	post_send(from, settings.largest, 0, tagged);
	do {
		poll_once(to);
		poll_once(from);
	} while (!to->completions || !from->completions);
	to->completions = from->completions = 0;
}

/* Callgrind collects only inside the functions whose names begin like this one's. */
static __attribute__((noinline)) void counted_messages(long count, uint64_t ignore)
{
	if (settings.tagged)
		for (long i = 0; i < count; i++)
			pass_one(&ends[0], &ends[1], true, ignore);
	else
		for (long i = 0; i < count; i++)
			pass_one(&ends[0], &ends[1], false, 0);
}

/* As NCCL and NIXL post them: each has CQ data, and only the last of a batch rings the doorbell. */
static void pass_batch(struct end *from, struct end *to)
{
	for (int slot = 0; slot < BATCH; slot++)
		post_rma(from, true, settings.largest, slot,
			 FI_REMOTE_CQ_DATA | (slot < BATCH - 1 ? FI_MORE : 0));
	do {
		poll_once(to);
		poll_once(from);
	} while (to->completions < BATCH || from->completions < BATCH);
	to->completions = from->completions = 0;
}

static __attribute__((noinline)) void counted_writes(long count)
{
	MUST(count % BATCH);
	for (long i = 0; i < count; i += BATCH)
		pass_batch(&ends[0], &ends[1]);
}

static __attribute__((noinline)) void counted_reads(long count)
{
	for (long i = 0; i < count; i++)
		poll_once(&ends[0]);
}

/* Other endpoints on the peer's NIC, which do not exist. */
static void insert_strangers(struct end *end, const struct end *peer)
{
	struct card card = peer->own;

	for (uint32_t i = 1; i <= settings.addresses; i++) {
		memcpy(card.name + 16, &(uint16_t){ (uint16_t)(1000 + i) }, sizeof(uint16_t));
		memcpy(card.name + QKEY_OFFSET, &i, sizeof(i));
		end_insert(end, card.name);
	}
}

static void connect_ends(void)
{
	for (int i = 0; i < 2; i++)
		end_open(&ends[i], i);
	for (int i = 0; i < 2; i++) {
		insert_strangers(&ends[i], &ends[!i]);
		end_insert(&ends[i], ends[!i].own.name);
		ends[i].other = ends[!i].own;
	}
	for (int i = 0; i < 64; i++)
		pass_one(&ends[i % 2], &ends[!(i % 2)], settings.tagged, 0);
}

static void check_and_close(void)
{
	for (int i = 0; i < 2; i++) {
		MUST(!data_is_right(ends[i].in, settings.largest, 1));
		end_close(&ends[i]);
	}
}

void measure_work(void)
{
	const uint64_t ignore = settings.standing ? 0xff00 : 0;
	const bool writes = !strcmp(settings.operation, "write");

	connect_ends();
	for (uint64_t i = 1; i <= (uint64_t)settings.standing; i++) {
		TRY(fi_trecv(ends[1].endpoint, NULL, 0, NULL, FI_ADDR_UNSPEC, i << 16, ignore,
			     NULL));
		TRY(fi_tinject(ends[0].endpoint, NULL, 0, ends[0].peer, i << 16 | 2));
		pass_one(&ends[0], &ends[1], true, ignore);
	}
	if (writes)
		pass_batch(&ends[0], &ends[1]);
	data_fill(ends[1].in, settings.largest, 2);
	if (writes)
		counted_writes(settings.count ? settings.count : BATCH);
	else
		counted_messages(settings.count ? settings.count : 1, ignore);
	check_and_close();
}

/*
 * The reads come after some that are not counted, and a message must still get through at the end.
 */
void measure_empty_reads(void)
{
	struct fid_ep **others = calloc((size_t)settings.endpoints, sizeof(struct fid_ep *));

	MUST(!others);
	connect_ends();
	for (long i = 1; i < settings.endpoints; i++)
		others[i] = end_add_endpoint(&ends[0]);
	for (int i = 0; i < 1000; i++)
		poll_once(&ends[0]);
	counted_reads(settings.count ? settings.count : 1);
	MUST(ends[0].completions);
	data_fill(ends[0].in, settings.largest, 2);
	pass_one(&ends[1], &ends[0], settings.tagged, 0);
	for (long i = 1; i < settings.endpoints; i++)
		TRY(fi_close(&others[i]->fid));
	free(others);
	check_and_close();
}

static long long registered_kib(void)
{
	int64_t (*counter)(const char *name) =
		(int64_t(*)(const char *))dlsym(RTLD_DEFAULT, "efasim_counter");

	if (!counter)
		fail("only the simulator knows how much is registered");
	return counter("mr.bytes") / 1024;
}

void measure_idle_memory(void)
{
	end_open(&ends[0], 0);
	for (int i = 0; i < 100; i++)
		poll_once(&ends[0]);
	printf("%lld\n", registered_kib());
	end_close(&ends[0]);
}

void measure_memory(void)
{
	connect_ends();
	counted_messages(1000, 0);
	printf("%lld\n", registered_kib() / 2);
	check_and_close();
}

static double resident_bytes(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	double kib = 0;
	char line[128];

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "Anonymous:", 10))
			kib = strtod(line + 10, NULL);
	MUST(!file || fclose(file));
	return kib * 1024;
}

void measure_address(void)
{
	const long count = settings.addresses;
	double before;

	settings.addresses = 0;
	connect_ends();
	before = resident_bytes();
	settings.addresses = count;
	insert_strangers(&ends[0], &ends[1]);
	end_insert(&ends[0], ends[1].own.name);
	counted_messages(10, 0);
	printf("%.0f\n", (resident_bytes() - before) / (double)(count ? count : 1));
	check_and_close();
}

static double cpu_seconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

void measure_idling(void)
{
	double before;

	connect_ends();
	before = cpu_seconds();
	sleep(1);
	printf("%.3f\n", (cpu_seconds() - before) * 1e3);
	check_and_close();
}
