// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/counts.h"

#include "base/params.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* The room for a count's name and its value. */
#define COUNT_TEXT 56

_Static_assert(offsetof(struct inspect_address, qkey) == offsetof(struct address, qkey),
	       "a shown address is the start of a raw one");

int64_t counts_get(struct fid_ep *fid, const char *name)
{
	struct endpoint *endpoint = endpoint_of(&fid->fid);

	for (unsigned int i = 0; name && i < INSPECT_COUNTS; i++) {
		uint64_t count;

		if (strcmp(name, inspect_count_name(i)) != 0)
			continue;
		lock_take(&endpoint->lock);
		count = endpoint->inspect.shown->counts[i];
		lock_drop(&endpoint->lock);
		return (int64_t)smaller(count, INT64_MAX);
	}
	return log_error(FI_ENOENT, "an endpoint has no count '%s'", name ? name : "");
}

const char *counts_name(size_t index)
{
	return index < INSPECT_COUNTS ? inspect_count_name((unsigned int)index) : NULL;
}

/* The line is written in one piece, as many ranks may share the stream. */
void counts_print(const struct endpoint *endpoint)
{
	const uint64_t *counts = endpoint->inspect.shown->counts;
	char text[INSPECT_COUNTS * COUNT_TEXT] = "", address[ADDRESS_TEXT];
	size_t length = 0;

	if (!params.print_counts || !endpoint->enabled)
		return;
	for (unsigned int i = 0; i < INSPECT_COUNTS; i++)
		if (counts[i])
			length += (size_t)snprintf(text + length, COUNT_TEXT, " %s=%" PRIu64,
						   inspect_count_name(i), counts[i]);
	dprintf(STDERR_FILENO, "libfabric efa provider: counts of process %d, %s on %s:%s\n",
		getpid(), address_format(&endpoint->address, address), endpoint_nic(endpoint)->name,
		length ? text : " none");
}

enum inspect_reach reach_of_status(int status)
{
	switch (status) {
	case STATUS_NO_SUCH_QP:
		return INSPECT_GONE;
	case STATUS_RESET_BY_PEER:
	case STATUS_UNRESPONSIVE_REMOTE:
		return INSPECT_UNRESPONSIVE;
	case STATUS_UNREACHABLE_REMOTE:
		return INSPECT_UNREACHABLE;
	case STATUS_NO_AH:
		return INSPECT_NO_AH;
	default:
		return INSPECT_REACHABLE;
	}
}

/* A peek that finds nothing, and a receive that is cancelled, are what the program asked for. */
void counts_note_error(const struct endpoint *endpoint, int status, const struct address *peer)
{
	struct inspect_endpoint *shown = endpoint->inspect.shown;

	if (status == STATUS_NO_MESSAGE || status == STATUS_CANCELLED ||
	    (status == STATUS_ADDRESS_REMOVED && endpoint->is_closing))
		return;
	shown->counts[INSPECT_ERRORS]++;
	inspect_copy_text(shown->last_error, sizeof(shown->last_error), status_text(status));
	shown->error_reach = peer ? reach_of_status(status) : INSPECT_REACHABLE;
	if (peer)
		address_show(&shown->error_peer, peer);
}
