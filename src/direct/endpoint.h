/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The inside of a direct endpoint. post.c gives work to the device, and endpoint.c takes it back.
 */
#ifndef DIRECT_ENDPOINT_H
#define DIRECT_ENDPOINT_H

#include "fabric/endpoint.h"

#define LONGEST_INLINE 256

/*
 * One for each slot of the device's queues. The application lends an fi_context2 for this, but an
 * inject has none, and an error must be reported all the same.
 */
struct operation {
	struct operation *next; /* among the free, or in the open batch */
	void *context;
	uint64_t flags; /* of its completion, with FI_COMPLETION if it is to have one */
	void *buffer;	/* of a receive */
	/* Of anything else. */
	size_t length;
	fi_addr_t peer;
	struct counter *counter;
};

struct direct {
	struct endpoint base;
	size_t prefix; /* of a datagram's buffer */
	size_t inline_size, send_buffers, receive_buffers;
	size_t short_below; /* a send of fewer bytes may take the short way */
	struct operation *operations, *free_sends, *free_receives;

	/* Requests that FI_MORE has held back from the device, the latest first. */
	struct operation *batch;

	/*
	 * An RDMA of no bytes still needs a registered address. It has a page to itself, for
	 * fork().
	 */
	struct registration nothing;
	void *spare_page;

	struct {
		uint32_t source;
		uint64_t av_changes;
		fi_addr_t answer;
	} last; /* sender */
};

static inline struct direct *direct_of(const struct endpoint *endpoint)
{
	return container_of(endpoint, struct direct, base);
}

extern struct fi_ops_msg direct_message_ops;
extern struct fi_ops_rma direct_rma_ops;

void direct_fail_batch(struct direct *direct, int error);

/* Rings the doorbell for the batch. If that fails, each of its operations ends in an error. */
static ALWAYS_INLINE void direct_flush(struct direct *direct)
{
	const int error = qp_flush(&direct->base.qp);

	if (unlikely(error))
		direct_fail_batch(direct, error);
	direct->batch = NULL;
}

#endif
