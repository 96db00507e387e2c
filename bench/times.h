/* SPDX-License-Identifier: BSD-2-Clause */
/* Timed exchanges between a client and a server. Each one also checks the data that arrived. */
#ifndef BENCH_TIMES_H
#define BENCH_TIMES_H

#include <stddef.h>

/* Is called in the client for each size of the settings, with the time of one operation. */
typedef void time_reporter(size_t size, double microseconds);

double seconds_now(void);

/* Times a ping-pong. One operation is one way. */
void time_latency(time_reporter *report);

/* Times sends, writes or reads, with up to WINDOW of them in flight. */
void time_stream(time_reporter *report);

/* Prints the milliseconds from fi_getinfo() to the end of the first round trip. */
void measure_startup(void);

#endif
