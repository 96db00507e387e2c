/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What one endpoint shows to the inspector: its counts, and an entry for each peer, receive,
 * unexpected message and transfer. The endpoint's lock guards it. Nothing here can fail: what gets
 * no room in the file is written to private memory instead.
 */
#ifndef BASE_INSPECT_H
#define BASE_INSPECT_H

#include "base/inspect_file.h"

struct inspect {
	struct inspect_endpoint *shown;
	struct inspect_block *block; /* holds @shown, or is NULL */
	struct list roomy_blocks;    /* the blocks of entries that have a free one */
	bool can_grow;
	const char *why_bounced;
	uint32_t arrivals;			/* unexpected messages so far */
	uint64_t receives, messages, transfers; /* how many there are now */
	struct inspect_entry unshown_entry;
	struct inspect_endpoint unshown_endpoint;
};

/* The entry of one object. */
struct inspect_slot {
	struct inspect_entry *entry;
	struct inspect_block *block; /* NULL if the entry is not shown */
};

void inspect_open(struct inspect *inspect, enum inspect_fabric fabric, const char *nic);

/* Every slot must have been put. */
void inspect_close(struct inspect *inspect);

/* Gets an entry that holds anything. It is hidden until inspect_entry_show(). */
void inspect_slot_get(struct inspect *inspect, struct inspect_slot *slot);
void inspect_slot_put(struct inspect *inspect, const struct inspect_slot *slot);

static inline void inspect_entry_show(struct inspect_entry *entry, enum inspect_entry_kind kind)
{
	inspect_order_writes();
	entry->kind = kind;
}

/* @direction is INSPECT_SENT or INSPECT_RECEIVED. */
static ALWAYS_INLINE void inspect_count_traffic(const struct inspect *inspect,
						enum inspect_protocol protocol,
						enum inspect_traffic direction, uint64_t bytes)
{
	uint64_t *counts = &inspect->shown->counts[protocol * INSPECT_TRAFFIC_COUNTS + direction];

	counts[0]++;
	counts[1] += bytes;
}

static inline void inspect_count(const struct inspect *inspect, enum inspect_count count)
{
	inspect->shown->counts[count]++;
}

static inline void inspect_note_depth(const struct inspect *inspect, enum inspect_count deepest,
				      uint64_t depth)
{
	if (unlikely(depth > inspect->shown->counts[deepest]))
		inspect->shown->counts[deepest] = depth;
}

/* Counts a copy between a GPU and the host. @why_bounced is NULL if the NIC could reach the GPU. */
void inspect_count_gpu_copy(struct inspect *inspect, size_t bytes, const char *why_bounced);

/* Copies as much of @text as fits, and leaves the last of the @size bytes zero. */
static inline void inspect_copy_text(char *to, size_t size, const char *text)
{
	const size_t length = strnlen(text, size - 1);

	memcpy(to, text, length);
	to[length] = '\0';
}

#endif
