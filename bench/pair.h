/* SPDX-License-Identifier: BSD-2-Clause */
/* A client and a server process with one endpoint each, and an out-of-band socket between them. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include "bench/endpoint.h"

/* SIGALRM ends a process of the benchmark that runs for longer than this. */
#define WATCHDOG_SECONDS 600

struct pair {
	struct endpoint endpoint;
	bool is_client; /* the client starts each exchange */
	int socket;
	pid_t server; /* in a client that forked its server; otherwise 0 */
};

/* Finds the other process through the settings "listen" or "connect", or else forks a server. */
void pair_start(struct pair *pair);

/* Opens this process's endpoint, and exchanges addresses with the other process. */
void pair_connect(struct pair *pair);

/* Waits until the other process reaches its barrier too, and polls the CQ meanwhile. */
void pair_barrier(struct pair *pair);

/* Closes the endpoint after a last barrier. A client that forked its server waits for it. */
void pair_finish(struct pair *pair);

#endif
