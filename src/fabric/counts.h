/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's counts and last error, for the program, for its log and for the inspector. */
#ifndef FABRIC_COUNTS_H
#define FABRIC_COUNTS_H

#include "fabric/endpoint.h"

/* The count() and count_name() of struct efakit_domain_ops. */
int64_t counts_get(struct fid_ep *fid, const char *name);
const char *counts_name(size_t index);

/* Prints the counts that are not zero, if FI_EFA_PRINT_COUNTS asks for that. */
void counts_print(const struct endpoint *endpoint);

/* Counts an error, and keeps it as the last. @peer may be NULL. */
void counts_note_error(const struct endpoint *endpoint, int status, const struct address *peer);

/* What a packet that fails with @status says of its peer. */
enum inspect_reach reach_of_status(int status);

static inline void address_show(struct inspect_address *shown, const struct address *address)
{
	memcpy(shown, address, sizeof(*shown));
}

#endif
