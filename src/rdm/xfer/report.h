/* SPDX-License-Identifier: BSD-2-Clause */
/* The completion of an operation that the application initiated, whatever path it took. */
#ifndef RDM_XFER_REPORT_H
#define RDM_XFER_REPORT_H

#include "fabric/endpoint.h"

static ALWAYS_INLINE void report_entry(struct cq *cq, void *context, uint64_t flags, size_t length)
{
	cq_write(cq,
		 &(struct fi_cq_tagged_entry){
			 .op_context = context, .flags = flags & ~FI_COMPLETION, .len = length },
		 FI_ADDR_NOTAVAIL);
}

static __attribute__((noinline, unused)) void
report_counted(struct endpoint *endpoint, void *context, uint64_t flags, size_t length)
{
	if (flags & FI_COMPLETION && endpoint->transmit.cq)
		report_entry(endpoint->transmit.cq, context, flags, length);
	endpoint_count(endpoint, flags, length);
}

/* @flags are those of the CQ entry, and FI_COMPLETION if the application wants an entry. */
static ALWAYS_INLINE void report_success(struct endpoint *endpoint, void *context, uint64_t flags,
					 size_t length)
{
	if (likely(flags & FI_COMPLETION && endpoint->transmit.uncounted_cq))
		report_entry(endpoint->transmit.uncounted_cq, context, flags, length);
	else if (unlikely(endpoint->has_counters))
		report_counted(endpoint, context, flags, length);
}

static inline void report_failure(struct endpoint *endpoint, void *context, uint64_t flags,
				  const struct address *peer, enum status status)
{
	endpoint_fail(
		endpoint,
		&(struct fi_cq_tagged_entry){ .op_context = context,
					      .flags = flags & ~FI_COMPLETION },
		&(struct failure){ .status = status, .source = FI_ADDR_NOTAVAIL, .peer = peer });
}

#endif
