/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a direct endpoint. post.c posts its work requests, and endpoint.c completes them. */
#ifndef DIRECT_ENDPOINT_H
#define DIRECT_ENDPOINT_H

#include "fabric/endpoint.h"

/*
 * An operation occupies one slot of the device's queues. The application's fi_context2 is not used
 * for this, because an inject has none and its errors must still be reported.
 */
struct operation {
	void *context;
	uint64_t flags; /* its completion's flags, and FI_COMPLETION if it wants one */
	union {
		void *buffer;  /* of a receive */
		size_t length; /* of a send, a read or a write */
	};
	union {
		fi_addr_t peer;
		struct operation *next_free;
	};
	uint16_t id; /* its index in the endpoint's array, and its request id */
};

struct direct {
	struct endpoint base;
	size_t prefix; /* the size of a datagram's FI_MSG_PREFIX, or 0 */
	size_t send_buffers, receive_buffers;
	size_t inline_below; /* a send of fewer bytes may take the fast path */

	/*
	 * This is 0 if the endpoint is on the rings, has no counter, and has one CQ whose format
	 * has data. It is as wide as the counts of unrung requests, so that one test covers all
	 * three.
	 */
	uint32_t needs_slow_read;

	struct operation *operations, *free_sends, *free_receives;
	uint32_t used_sends, used_receives; /* the operations that have joined those lists */

	/*
	 * A zero-length RDMA still needs a registered address. That address has a page to itself,
	 * because a forked child may lack registered pages.
	 */
	struct registration zero_length_mr;
	void *zero_length_page;

	/* The result of the last look-up of a sender. */
	struct {
		uint32_t source;
		uint64_t av_changes;
		fi_addr_t fi_addr;
	} last;
};

static inline struct direct *direct_of(const struct endpoint *endpoint)
{
	return container_of(endpoint, struct direct, base);
}

extern struct fi_ops_msg direct_message_ops;
extern struct fi_ops_rma direct_rma_ops;

#endif
