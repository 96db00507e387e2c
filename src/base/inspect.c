// SPDX-License-Identifier: BSD-2-Clause
#include "base/inspect.h"

/* The place of a block's first entry holds the block's head. */
#define ALL_ENTRIES (~(uint64_t)1)

void inspect_open(struct inspect *inspect, enum inspect_fabric fabric, const char *nic)
{
	static atomic_uint endpoints;

	inspect->block = inspect_block_get();
	inspect->can_grow = inspect->block;
	inspect->shown = inspect->block ? inspect->block->bytes : &inspect->unshown_endpoint;
	inspect->shown->fabric = fabric;
	inspect_copy_text(inspect->shown->nic, sizeof(inspect->shown->nic), nic);
	list_init(&inspect->roomy_blocks);
	if (inspect->block)
		inspect_block_show(inspect->block, INSPECT_ENDPOINT_BLOCK,
				   atomic_fetch_add(&endpoints, 1));
	else
		log_info("no memfd could be had, so this endpoint cannot be inspected");
}

void inspect_close(struct inspect *inspect)
{
	list_for_each(block, &inspect->roomy_blocks, struct inspect_block, link)
		inspect_block_put(block);
	if (inspect->block)
		inspect_block_put(inspect->block);
}

/* One failure ends the growth, so that no later message pays for system calls that fail. */
static COLD bool inspect_grow(struct inspect *inspect)
{
	struct inspect_block *block =
		inspect->can_grow && !inspect_block_is_inherited(inspect->block) ?
			inspect_block_get() :
			NULL;

	if (!block) {
		inspect->can_grow = false;
		inspect->shown->lacks_entries = true;
		return false;
	}
	block->free_entries = ALL_ENTRIES;
	list_append(&inspect->roomy_blocks, &block->link);
	inspect_block_show(block, INSPECT_ENTRY_BLOCK, inspect->shown->head.endpoint);
	return true;
}

void inspect_slot_get(struct inspect *inspect, struct inspect_slot *slot)
{
	struct inspect_block *block;

	if (unlikely(list_is_empty(&inspect->roomy_blocks)) && !inspect_grow(inspect)) {
		*slot = (struct inspect_slot){ .entry = &inspect->unshown_entry };
		return;
	}
	block = list_first(&inspect->roomy_blocks, struct inspect_block, link);
	slot->block = block;
	slot->entry = (struct inspect_entry *)block->bytes + __builtin_ctzll(block->free_entries);
	block->free_entries &= block->free_entries - 1;
	if (!block->free_entries)
		list_unlink(&block->link);
}

/* The endpoint keeps its last block that has room, so a steady few entries take no lock. */
void inspect_slot_put(struct inspect *inspect, const struct inspect_slot *slot)
{
	struct inspect_block *block = slot->block;
	const struct list *roomy = &inspect->roomy_blocks;

	if (!block)
		return;
	slot->entry->kind = INSPECT_FREE_ENTRY;
	if (!block->free_entries)
		list_append(&inspect->roomy_blocks, &block->link);
	block->free_entries |= 1ULL << (slot->entry - (struct inspect_entry *)block->bytes);
	if (block->free_entries == ALL_ENTRIES && roomy->next != roomy->previous) {
		list_unlink(&block->link);
		inspect_block_put(block);
	}
}

void inspect_count_gpu_copy(struct inspect *inspect, size_t bytes, const char *why_bounced)
{
	struct inspect_endpoint *shown = inspect->shown;

	shown->counts[INSPECT_GPU_COPIED_BYTES] += bytes;
	if (!why_bounced)
		return;
	shown->counts[INSPECT_GPU_BOUNCED_BYTES] += bytes;
	if (why_bounced != inspect->why_bounced)
		inspect_copy_text(shown->why_bounced, sizeof(shown->why_bounced), why_bounced);
	inspect->why_bounced = why_bounced;
}
