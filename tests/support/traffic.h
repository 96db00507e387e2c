/* SPDX-License-Identifier: BSD-2-Clause */
/* Checked traffic from rank 0 to rank 1. Both ranks call each function with their own buffer. */
#ifndef TESTS_TRAFFIC_H
#define TESTS_TRAFFIC_H

#include "node.h"

/*
 * These sizes lie on both sides of each point at which either provider changes protocol, or a
 * packet or a CTS window ends.
 */
extern const size_t boundary_sizes[];
extern const size_t boundary_count;

#define LARGEST_BOUNDARY (MIB + 1)

/* A buffer needs this many bytes after its data, for a guard pattern. */
#define GUARD 64

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_SIZE(size)                                                                \
	for (size_t size##_index = 0, size;                                                \
	     size##_index < boundary_count && (size = boundary_sizes[size##_index], true); \
	     size##_index++)
// NOLINTEND(bugprone-macro-parentheses)

/* The sender adds @flags to FI_COMPLETION. With @unexpected, the receive is posted late. */
void pass_message(const struct buffer *buffer, size_t size, bool tagged, uint64_t flags,
		  bool unexpected);
void pass_write(const struct buffer *buffer, struct remote remote, size_t size, uint64_t flags);

/* Rank 0 reads from rank 1. */
void pass_read(const struct buffer *buffer, struct remote remote, size_t size);

/*
 * Runs a write, a fetch and a compare on @count 64-bit integers. The buffer holds three times as
 * many.
 */
void pass_atomics(const struct buffer *buffer, struct remote remote, size_t count);

/* Sends messages of mixed sizes both ways at once, with one tag. They must match in order. */
void pass_a_flood(enum memory memory, size_t count);

/*
 * A peer that stalls is probed through the NIC, and answers with a handshake, so a loaded machine
 * adds to nic.sends. probes_posted() counts both kinds for this rank, from count_probes() on.
 */
void count_probes(void);
int64_t probes_posted(void);

/*
 * Checks that this rank's NIC has made @reads reads for one long-read message to rank 1: the data,
 * the guard, and the guard once more if the data was slow.
 */
static inline void assert_one_long_read(int64_t reads)
{
	assert_in_range(reads, rank ? 2 : 0, rank ? 3 : 0);
}

#endif
