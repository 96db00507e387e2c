// SPDX-License-Identifier: BSD-2-Clause
/*
 * The benchmark's program, which takes one measurement of one provider. It uses only libfabric and
 * CUDA, so it runs on any provider and device. Each line that it prints is a value, or a size and a
 * value. bench/run repeats it for each provider, and compares the values.
 */
#include "bench/measure.h"

#include "bench/pair.h"
#include "bench/settings.h"
#include "bench/times.h"

#include <stdio.h>
#include <unistd.h>

static void print_time(size_t size, double microseconds)
{
	printf("%zu %.5g\n", size, microseconds);
}

static void measure_latency(void)
{
	time_latency(print_time);
}

static void measure_stream(void)
{
	time_stream(print_time);
}

static const struct mode modes[] = {
	{ "latency", measure_latency, "microseconds one way, for each size" },
	{ "stream", measure_stream, "microseconds for each operation of a window, for each size" },
	{ "start", measure_startup, "milliseconds from fi_getinfo to the first message" },
	{ "flood", measure_flood, "milliseconds for many senders to reach one receiver" },
	{ "work", measure_work,
	  "messages or batched writes between two NICs of one process, for callgrind" },
	{ "empty", measure_empty_reads, "reads of a CQ whose endpoints are idle, for callgrind" },
	{ "memory", measure_memory_in_use,
	  "KiB that an endpoint in use has registered, on the simulator" },
	{ "unused", measure_idle_memory,
	  "KiB that an endpoint with no peer and no receive has registered" },
	{ "address", measure_address_memory,
	  "bytes of memory for each address that is never used" },
	{ "idle", measure_idle_cpu, "milliseconds of CPU time in a second of waiting" },
	{ "unexpected", measure_unexpected, "receives among unexpected messages, for callgrind" },
	{ "posted", measure_posted, "messages among posted receives, for callgrind" },
	{ "cancel", measure_cancel, "cancellations among posted receives, for callgrind" },
	{ "claim", measure_claim, "receives among claimed messages, for callgrind" },
	{ "removal", measure_removal,
	  "removals among peers with directed receives, for callgrind" },
	{ "batch", measure_batch, "40 addresses replaced between two polls, for callgrind" },
	{ "stalled", measure_stalled, "reads of a CQ whose endpoint has no memory, for callgrind" },
	{ "held", measure_held_memory, "bytes that an unexpected message holds" },
	{ "burst", measure_memory_after_burst,
	  "KiB that stay after unexpected messages have been received" },
	{ "churn", measure_churn_memory, "KiB of heap that stay after peers have come and gone" },
	{ "cached", measure_cached_buffers,
	  "registrations for each unregistered buffer that is used three times" },
};

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	alarm(WATCHDOG_SECONDS);
	return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}
