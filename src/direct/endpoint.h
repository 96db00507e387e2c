/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The inside of a direct endpoint. post.c gives work to the device, and endpoint.c takes it back.
 */
#ifndef DIRECT_ENDPOINT_H
#define DIRECT_ENDPOINT_H

#include "fabric/endpoint.h"

/*
 * One for each slot of the device's queues. The application lends an fi_context2 for this, but an
 * inject has none, and an error must be reported all the same.
 */
struct operation {
	void *context;
	uint64_t flags; /* of its completion, with FI_COMPLETION if it is to have one */
	union {
		void *buffer;  /* of a receive */
		size_t length; /* of anything else */
	};
	union {
		fi_addr_t peer;
		struct operation *next_free;
	};
	uint16_t id; /* its place in the endpoint's array, and its request id */
};

struct direct {
	struct endpoint base;
	size_t prefix; /* of a datagram's buffer */
	size_t send_buffers, receive_buffers;
	size_t inline_below; /* a send of fewer bytes may take the fast path */
	bool has_fast_read;  /* it is on the rings, with no counter and one CQ whose format has data
			      */
	struct operation *operations, *free_sends, *free_receives;

	/*
	 * An RDMA of no bytes still needs a registered address. It has a page to itself, for
	 * fork().
	 */
	struct registration zero_length_mr;
	void *zero_length_page;

	struct {
		uint32_t source;
		uint64_t av_changes;
		fi_addr_t fi_addr;
	} last; /* sender */
};

static inline struct direct *direct_of(const struct endpoint *endpoint)
{
	return container_of(endpoint, struct direct, base);
}

extern struct fi_ops_msg direct_message_ops;
extern struct fi_ops_rma direct_rma_ops;

#endif
