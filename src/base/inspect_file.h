/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memfd that the inspector reads, as an allocator of blocks; see include/inspect_layout.h.
 * The file exists while any block is in use. These calls are thread-safe.
 */
#ifndef BASE_INSPECT_FILE_H
#define BASE_INSPECT_FILE_H

#include "base/list.h"
#include "include/inspect_layout.h"

/* The description of a block is in private memory, as a forked child finds the block zeroed. */
struct inspect_block {
	void *bytes;
	struct list link;      /* the holder's, while the block is in use */
	uint64_t free_entries; /* the holder's: a bit for each */
	struct inspect_chunk *chunk;
	bool is_empty; /* it is free, and need not have a page */
};

/* Returns a block of zeros, or NULL if there can be none. */
struct inspect_block *inspect_block_get(void);
void inspect_block_put(struct inspect_block *block);

/* Whether the block was got before a fork, so that no reader sees it. */
bool inspect_block_is_inherited(const struct inspect_block *block);

/* Orders the writes to a block as a reader sees them when the process is stopped between two. */
static ALWAYS_INLINE void inspect_order_writes(void)
{
	atomic_signal_fence(memory_order_release);
}

/* Shows a block whose contents are ready. */
static inline void inspect_block_show(struct inspect_block *block, enum inspect_block_kind kind,
				      uint32_t endpoint)
{
	struct inspect_block_head *head = block->bytes;

	head->endpoint = endpoint;
	inspect_order_writes();
	head->kind = kind;
}

#endif
