/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint of any provider with its domain, AV, CQ and registered buffers; and its data path. */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include "bench/failure.h"

#include <stdbool.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#define WINDOW 64 /* operations that a stream keeps in flight */
#define CQ_BATCH 16

/* The seed of the pattern that endpoint_open() puts in the transmit buffer, and another seed. */
#define SENT_PATTERN 1
#define STALE_PATTERN 2

/* What a peer needs in order to send to an endpoint, and to read and write its buffers. */
struct endpoint_address {
	char name[256];
	uint64_t tx_buffer, rx_buffer, key;
};

struct endpoint {
	struct fi_info *info;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	void *desc;
	uint8_t *tx_buffer, *rx_buffer; /* each holds settings.max_size bytes */
	long completions;		/* read from the CQ, and not yet awaited */
	fi_addr_t peer;
	struct endpoint_address local, remote;
	struct fi_context2 rx_contexts[WINDOW], tx_contexts[WINDOW];
};

/* Asks for what the settings need, on the first or the next NIC. Returns NULL if not offered. */
struct fi_info *endpoint_getinfo(bool next_nic);

/* Takes over @info. If that is NULL, ends the process with EXIT_NOT_OFFERED. */
void endpoint_open(struct endpoint *endpoint, struct fi_info *info);

/* Opens another fid_ep on the same domain, AV and CQ. */
struct fid_ep *endpoint_add_ep(const struct endpoint *endpoint);

/* Inserts @address into the AV, and makes it the target of later operations. */
void endpoint_set_peer(struct endpoint *endpoint, const struct endpoint_address *address);
void endpoint_close(struct endpoint *endpoint);

__attribute__((noreturn)) void fail_with_cq_error(struct endpoint *endpoint, ssize_t result);

static inline void poll_cq(struct endpoint *endpoint)
{
	struct fi_cq_tagged_entry entries[CQ_BATCH];
	const ssize_t count = fi_cq_read(endpoint->cq, entries, CQ_BATCH);

	if (count > 0)
		endpoint->completions += count;
	else if (count != -FI_EAGAIN)
		fail_with_cq_error(endpoint, count);
}

static inline void await_completions(struct endpoint *endpoint, long count)
{
	while (endpoint->completions < count)
		poll_cq(endpoint);
	endpoint->completions -= count;
}

/* Repeats a libfabric call while it returns -FI_EAGAIN, and polls the CQ in between. */
#define POST(endpoint, call)                                                         \
	do {                                                                         \
		ssize_t result_;                                                     \
		while (__builtin_expect(!!(result_ = (call)), 0)) {                  \
			check_fi_result(result_ == -FI_EAGAIN ? 0 : result_, #call); \
			poll_cq(endpoint);                                           \
		}                                                                    \
	} while (0)

/* In each post, @slot chooses one of the WINDOW contexts. */
static inline void post_receive(struct endpoint *endpoint, size_t size, int slot, bool tagged,
				uint64_t ignore)
{
	if (tagged)
		POST(endpoint, fi_trecv(endpoint->ep, endpoint->rx_buffer, size, endpoint->desc,
					FI_ADDR_UNSPEC, 1, ignore, &endpoint->rx_contexts[slot]));
	else
		POST(endpoint, fi_recv(endpoint->ep, endpoint->rx_buffer, size, endpoint->desc,
				       FI_ADDR_UNSPEC, &endpoint->rx_contexts[slot]));
}

static inline void post_send(struct endpoint *endpoint, size_t size, int slot, bool tagged)
{
	if (tagged)
		POST(endpoint, fi_tsend(endpoint->ep, endpoint->tx_buffer, size, endpoint->desc,
					endpoint->peer, 1, &endpoint->tx_contexts[slot]));
	else
		POST(endpoint, fi_send(endpoint->ep, endpoint->tx_buffer, size, endpoint->desc,
				       endpoint->peer, &endpoint->tx_contexts[slot]));
}

/* A write or a read moves data from one side's transmit buffer to the other's receive buffer. */
void post_rma(struct endpoint *endpoint, bool write, size_t size, int slot, uint64_t flags);

#endif
