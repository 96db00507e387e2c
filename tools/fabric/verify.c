// SPDX-License-Identifier: BSD-2-Clause
#include "tools/fabric/verify.h"

#include "bench/buffer.h"
#include "bench/settings.h"

#include <string.h>

#include <rdma/fi_atomic.h>

#define GUARD_PATTERN 0
#define ATOMIC_COUNT 100
#define ATOMIC_ELEMENTS 8
#define ATOMIC_BYTES (ATOMIC_ELEMENTS * sizeof(uint64_t))

/* Sizes that both efakit's provider and stock accept. */
#define EFA_MAX_INJECT 4096
#define DIRECT_MAX_INJECT 32
#define DIRECT_MAX_MESSAGE 8800

/*
 * These sizes lie on both sides of each packet boundary and protocol threshold of either provider.
 */
static const size_t sizes[] = {
	0,     1,     8,      32,     33,      4096,	4097,
	8800,  8856,  8857,   8928,   8929,    32768,	32769,
	65536, 65537, 307200, 307201, 1048575, 1048576, VERIFY_MAX_SIZE,
};

enum operation {
	OP_UNTAGGED,
	OP_UNEXPECTED_TAGGED,
	OP_INJECT,
	OP_WRITE,
	OP_WRITE_WITH_DATA,
	OP_READ,
	OP_COUNT,
};

static const struct {
	const char *name;
	int client_completions, server_completions;
} operations[OP_COUNT] = {
	[OP_UNTAGGED] = { "an untagged message", 1, 1 },
	[OP_UNEXPECTED_TAGGED] = { "an unexpected tagged message", 1, 1 },
	[OP_INJECT] = { "an inject", 0, 1 },
	[OP_WRITE] = { "a write", 1, 0 },
	[OP_WRITE_WITH_DATA] = { "a write with CQ data", 1, 1 },
	[OP_READ] = { "a read", 1, 0 },
};

static bool is_supported(enum operation operation, size_t size, bool has_rma)
{
	switch (operation) {
	case OP_UNTAGGED:
		return settings.tagged || size <= DIRECT_MAX_MESSAGE;
	case OP_UNEXPECTED_TAGGED:
		return settings.tagged;
	case OP_INJECT:
		/* fi_inject() takes no descriptor, so it cannot be told of GPU memory. */
		return settings.gpu < 0 &&
		       size <= (settings.tagged ? EFA_MAX_INJECT : DIRECT_MAX_INJECT);
	default:
		return has_rma;
	}
}

static void post_operation(struct endpoint *endpoint, enum operation operation, size_t size,
			   unsigned int seed)
{
	switch (operation) {
	case OP_UNTAGGED:
	case OP_UNEXPECTED_TAGGED:
		post_send(endpoint, size, 0, operation == OP_UNEXPECTED_TAGGED);
		break;
	case OP_INJECT:
		POST(endpoint, fi_inject(endpoint->ep, endpoint->tx_buffer, size, endpoint->peer));
		/* An inject must have copied the buffer, so overwriting it does no harm. */
		buffer_fill(endpoint->tx_buffer, size, seed + 1);
		break;
	default:
		post_rma(endpoint, operation != OP_READ, size, 0,
			 operation == OP_WRITE_WITH_DATA ? FI_REMOTE_CQ_DATA : 0);
	}
}

/* The data, and the guard bytes behind it, are checked as soon as a completion promises them. */
static void verify_operation(struct pair *pair, enum operation operation, size_t size,
			     unsigned int seed)
{
	const bool gets_data = pair->is_client == (operation == OP_READ);
	struct endpoint *endpoint = &pair->endpoint;
	uint8_t *guard = endpoint->rx_buffer + size;

	if (gets_data)
		buffer_fill(endpoint->rx_buffer, size, seed + 1);
	else
		buffer_fill(endpoint->tx_buffer, size, seed);
	buffer_fill(guard, VERIFY_GUARD_BYTES, GUARD_PATTERN);
	if (gets_data && (operation == OP_UNTAGGED || operation == OP_INJECT))
		post_receive(endpoint, size, 0, false, 0);
	pair_barrier(pair);
	if (pair->is_client)
		post_operation(endpoint, operation, size, seed);
	if (operation == OP_UNEXPECTED_TAGGED) {
		pair_barrier(pair);
		if (gets_data)
			post_receive(endpoint, size, 0, true, 0);
	}
	await_completions(endpoint, pair->is_client ? operations[operation].client_completions :
						      operations[operation].server_completions);
	/* The target of a plain write learns only from the client that the write has completed. */
	if (operation == OP_WRITE)
		pair_barrier(pair);
	if (gets_data && (!buffer_matches(endpoint->rx_buffer, size, seed) ||
			  !buffer_matches(guard, VERIFY_GUARD_BYTES, GUARD_PATTERN)))
		fail("%s of %zu bytes has wrong data", operations[operation].name, size);
	pair_barrier(pair);
}

/* Each atomic swaps a new pattern into the server's memory, and fetches the pattern before it. */
static void verify_atomics(struct pair *pair)
{
	struct endpoint *endpoint = &pair->endpoint;

	buffer_fill(endpoint->rx_buffer, ATOMIC_BYTES, 0);
	pair_barrier(pair);
	for (unsigned int i = 0; pair->is_client && i < ATOMIC_COUNT; i++) {
		buffer_fill(endpoint->tx_buffer, ATOMIC_BYTES, i + 1);
		POST(endpoint, fi_fetch_atomic(endpoint->ep, endpoint->tx_buffer, ATOMIC_ELEMENTS,
					       endpoint->desc, endpoint->rx_buffer, endpoint->desc,
					       endpoint->peer, endpoint->remote.rx_buffer,
					       endpoint->remote.key, FI_UINT64, FI_ATOMIC_WRITE,
					       &endpoint->tx_contexts[0]));
		await_completions(endpoint, 1);
		if (!buffer_matches(endpoint->rx_buffer, ATOMIC_BYTES, i))
			fail("an atomic has fetched wrong data");
	}
	pair_barrier(pair);
	if (!pair->is_client && !buffer_matches(endpoint->rx_buffer, ATOMIC_BYTES, ATOMIC_COUNT))
		fail("an atomic has written wrong data");
}

unsigned int verify_operations(struct pair *pair)
{
	const bool has_rma = strcmp(settings.operation, "send") != 0;
	unsigned int checked = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		for (enum operation operation = 0; operation < OP_COUNT; operation++)
			if (is_supported(operation, sizes[i], has_rma))
				verify_operation(pair, operation, sizes[i], 2 * ++checked);
	if (has_rma && pair->endpoint.info->caps & FI_ATOMIC) {
		verify_atomics(pair);
		checked += ATOMIC_COUNT;
	}
	return checked;
}
