/* SPDX-License-Identifier: BSD-2-Clause */
/* The phrases that name an endpoint, a peer, a tag or a wait, in a listing and in a conclusion. */
#ifndef TOOLS_INSPECTOR_WORDS_H
#define TOOLS_INSPECTOR_WORDS_H

#include "tools/inspector/process.h"

/* A phrase is returned by value, so its text lasts until the end of the caller's expression. */
struct phrase {
	char text[200];
};

__attribute__((format(printf, 1, 2))) struct phrase phrase_of(const char *format, ...);

/* "fi_addr_efa://[GID]:QP:QKEY", as libfabric has it. */
struct phrase address_phrase(const struct inspect_address *address);

/* "rank 1", or else "process 4242". */
struct phrase process_phrase(const struct process *process);

/* The same, or "endpoint 2 of process 4242". */
struct phrase endpoint_phrase(const struct endpoint *endpoint);

/* The same for the peer with @key, or else its address. Key 0 is any peer. */
struct phrase peer_phrase(const struct endpoint *endpoint, uint64_t key);

/* "tag 7", as the program wrote it. @flags are those of the operation. */
struct phrase tag_phrase(const struct endpoint *endpoint, uint64_t flags, uint64_t tag,
			 uint64_t ignore);

/* The same for a message that @receive does not take, in words that show how the two differ. */
struct phrase other_tag_phrase(const struct endpoint *endpoint,
			       const struct inspect_receive *receive,
			       const struct inspect_message *message);

/* "4.0 MiB" */
struct phrase bytes_phrase(double bytes);

/* "send", "receive", "write" and so on. */
const char *transfer_operation(const struct inspect_transfer *transfer);

/* What the transfer waits for. */
const char *transfer_wait(const struct inspect_transfer *transfer);

/* Whether the transfer is a send that cannot go on until a receive takes its message. */
bool transfer_awaits_receive(const struct inspect_transfer *transfer);

/* Returns NULL for INSPECT_NO_PROTOCOL. */
const char *protocol_name(unsigned int protocol);

#endif
