/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The benchmark's program. It uses libfabric and CUDA alone, so it runs on any provider and device.
 */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#define NAME_SIZE 256
#define WINDOW 64
#define MOST_SIZES 64

/* The NAME=VALUE words of the command line; measure.c describes them. */
extern struct settings {
	const char *fabric, *operation, *threading, *peer, *domain, *meet;
	long count, gpu, addresses, standing, senders, endpoints;
	size_t sizes[MOST_SIZES], size_count, largest;
	bool tagged;
} settings;

struct end {
	struct fi_info *info;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *endpoint;
	struct fid_mr *mr;
	void *descriptor;
	uint8_t *out, *in; /* each of the largest size, on the GPU if one is set */
	long completions;
	fi_addr_t peer;

	/* What a peer needs to know. */
	struct card {
		char name[NAME_SIZE];
		uint64_t out, in, key;
	} own, other;

	int socket; /* to the other process */
	bool first;
	struct fi_context2 receives[WINDOW], sends[WINDOW];
};

/* Each ends the process unless its argument is 0. The second names it as a libfabric error. */
#define MUST(call) ((void)(__builtin_expect(!!(call), 0) ? fail(#call) : (void)0))
#define TRY(call) check_call(call, #call)

_Noreturn void fail(const char *what);
void check_call(long result, const char *call);
double seconds_now(void);

/* Opens an endpoint on the NIC that is so many after the first, or after the chosen one. */
void end_open(struct end *end, int nic);
struct fid_ep *end_add_endpoint(const struct end *end);
void end_insert(struct end *end, const char *name);
void end_close(struct end *end);

/* Becomes one of two processes, by forking or by meeting another over TCP. */
void pair_start(struct end *end);

/* Opens an end in each, and introduces them. */
void pair_connect(struct end *end);

/* Waits for the other, making progress meanwhile. */
void pair_meet(struct end *end);
void pair_finish(struct end *end);

/* Data depends on @seed and on each byte's position. */
void data_fill(uint8_t *buffer, size_t size, unsigned int seed);
bool data_is_right(const uint8_t *buffer, size_t size, unsigned int seed);

_Noreturn void fail_completion(struct end *end, ssize_t status);

static inline void poll_once(struct end *end)
{
	struct fi_cq_tagged_entry entries[16];
	const ssize_t count = fi_cq_read(end->cq, entries, 16);

	if (count > 0)
		end->completions += count;
	else if (count != -FI_EAGAIN)
		fail_completion(end, count);
}

static inline void await(struct end *end, long count)
{
	while (end->completions < count)
		poll_once(end);
	end->completions -= count;
}

/* For a call that may ask for progress first. */
#define POST(end, call)                                                         \
	do {                                                                    \
		ssize_t status_;                                                \
		while (__builtin_expect(!!(status_ = (call)), 0)) {             \
			check_call(status_ == -FI_EAGAIN ? 0 : status_, #call); \
			poll_once(end);                                         \
		}                                                               \
	} while (0)

static inline void post_receive(struct end *end, size_t size, int slot, bool tagged,
				uint64_t ignore)
{
	if (tagged)
		POST(end, fi_trecv(end->endpoint, end->in, size, end->descriptor, FI_ADDR_UNSPEC, 1,
				   ignore, &end->receives[slot]));
	else
		POST(end, fi_recv(end->endpoint, end->in, size, end->descriptor, FI_ADDR_UNSPEC,
				  &end->receives[slot]));
}

static inline void post_send(struct end *end, size_t size, int slot, bool tagged)
{
	if (tagged)
		POST(end, fi_tsend(end->endpoint, end->out, size, end->descriptor, end->peer, 1,
				   &end->sends[slot]));
	else
		POST(end, fi_send(end->endpoint, end->out, size, end->descriptor, end->peer,
				  &end->sends[slot]));
}

/* times.c */
void post_rma(struct end *end, bool write, size_t size, int slot, uint64_t flags);
void measure_latency(void);
void measure_stream(void);
void measure_start(void);
void measure_flood(void);

/* costs.c */
void measure_work(void);
void measure_empty_reads(void);
void measure_memory(void);
void measure_idle_memory(void);
void measure_address(void);
void measure_idling(void);

/* verify.c */
void verify(void);
void probe(void);

#endif
