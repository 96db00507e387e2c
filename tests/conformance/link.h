/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the checks of the data path share. A link is the global node, its peer and one registered
 * buffer. The peer is the other rank, or the node itself if there is only one rank.
 */
#ifndef TESTS_CONFORMANCE_LINK_H
#define TESTS_CONFORMANCE_LINK_H

#include "page.h"

#define ANY FI_ADDR_UNSPEC
#define MEMORY_SIZE (4 * MIB)
#define CQ_DATA 0xfedcba98 /* all 32 bits that the domain offers */

extern struct buffer memory;
extern struct remote remote; /* the peer's memory */

/*
 * Opens a link as the global node says. Stock is slow to open one, so the last check's link is used
 * again if that asked for the same.
 */
void link_open(void);

/* Opens a link whose two ends have never heard from each other. */
void link_open_anew(void);

/* Ends a check, and expects that it has left no completion. */
void link_end(void);

/* Runs checks that use links, and closes the last one. */
void run_link_checks(const struct check *checks, size_t count);

bool through_shm(void);

/* Returns a size for each protocol of the link, and then SIZE_MAX. */
size_t size_at(size_t index);
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is being declared
#define for_each_size(size)                                                             \
	for (size_t size##_index = 0, size; (size = size_at(size##_index)) != SIZE_MAX; \
	     size##_index++)
// NOLINTEND(bugprone-macro-parentheses)

/* Waits until the other rank is there too, and makes no call of libfabric meanwhile. */
void barrier_without_progress(void);

/* Sends 8 bytes from rank 0 to the last rank, and waits for the completions at both ends. */
void pass_word(void);

/* Starts an operation of a lone rank that will fail, and returns the error that it will get. */
int provoke_error(void *context);

#define THROUGH_THE_NIC OURS_AND_STOCK
#define ON_ONE_NODE(function, ...) OURS_AND_STOCK(function, .one_node = true, __VA_ARGS__)
#define ON_EVERY_PATH(function, ...)                                                \
	THROUGH_THE_NIC(function, __VA_ARGS__), ON_ONE_NODE(function, __VA_ARGS__), \
		OURS_AND_STOCK(function, .direct = true, __VA_ARGS__)

#endif
