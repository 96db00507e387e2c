// SPDX-License-Identifier: BSD-2-Clause
/* Where an endpoint's errors go: to a CQ and a counter, to an EQ, or to standard error. */
#include "fabric/endpoint.h"

#include "fabric/counts.h"

#include <stdio.h>

#define PRINT_INTERVAL SECOND

static void endpoint_announce_error(struct endpoint *endpoint, int status,
				    const struct address *peer)
{
	/* The device's statuses get the low half of the word, and the provider's the high half. */
	const uint64_t bit = 1ULL << (status % 32 + (status >= STATUS_TRUNCATED ? 32 : 0));
	char address[ADDRESS_TEXT], text[320];
	uint64_t now;

	if (peer)
		snprintf(text, sizeof(text), "%s (peer %s)", status_text(status),
			 address_format(peer, address));
	else
		snprintf(text, sizeof(text), "%s", status_text(status));
	if (eq_write_error(endpoint->eq, &endpoint->fid.fid, status, text) ||
	    eq_write_error(endpoint->domain->eq, &endpoint->fid.fid, status, text))
		return;
	now = time_now();
	if (now >= endpoint->printed.since + PRINT_INTERVAL)
		endpoint->printed = (struct printed_errors){ .since = now };
	if (endpoint->printed.statuses & bit)
		return;
	endpoint->printed.statuses |= bit;
	tell_user("%s", text);
}

void endpoint_report_error(struct endpoint *endpoint, int status, const struct address *peer)
{
	counts_note_error(endpoint, status, peer);
	endpoint_announce_error(endpoint, status, peer);
}

/* Whether the application would lose nothing by never hearing of an operation's failure. */
static bool failure_is_expected(const struct endpoint *endpoint, uint64_t flags, int status)
{
	if (endpoint->is_closing && status == STATUS_ADDRESS_REMOVED)
		return !(flags & INITIATING);
	return status == STATUS_NO_MESSAGE || status == STATUS_CANCELLED ||
	       (endpoint->is_closing && status == STATUS_NO_SUCH_QP);
}

void endpoint_fail(struct endpoint *endpoint, const struct fi_cq_tagged_entry *entry,
		   const struct failure *failure)
{
	struct cq *cq = entry->flags & INITIATING ? endpoint->transmit.cq : endpoint->receive.cq;
	struct counter *counter = endpoint->counters[count_for(entry->flags)];

	counts_note_error(endpoint, failure->status, failure->peer);
	if (cq)
		cq_write_error(cq, entry, failure);
	if (failure->status != STATUS_NO_MESSAGE)
		counter_note(counter, COUNT_OF_ERRORS, 0);
	/* The NIC counts its own errors, and knows nothing of the provider's. */
	if (counter && counter->hardware && failure->status > STATUS_NOT_POSTED)
		hw_counter_change(counter->hardware, COUNT_OF_ERRORS, true, 1);
	if (!cq && !counter && !failure_is_expected(endpoint, entry->flags, failure->status))
		endpoint_announce_error(endpoint, failure->status, failure->peer);
}

void endpoint_fail_remote_write(struct endpoint *endpoint, int status)
{
	endpoint_fail(endpoint,
		      &(struct fi_cq_tagged_entry){ .flags = FI_RMA | FI_REMOTE_WRITE |
							     FI_REMOTE_CQ_DATA },
		      &(struct failure){ .status = status, .source = FI_ADDR_NOTAVAIL });
}
