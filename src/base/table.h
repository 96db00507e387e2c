/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An array that grows without moving, so pointers into it stay valid and readers need no lock. Each
 * chunk is twice the size of the one before, and new entries are zeroed.
 */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/base.h"

#define TABLE_FIRST_BITS 4
#define TABLE_CHUNKS 26

struct table {
	size_t entry_size;
	_Atomic uint32_t count;
	uint8_t *chunks[TABLE_CHUNKS];
	/* For each chunk, the address that entry 0 would have if the chunk reached back to it. */
	uintptr_t origins[TABLE_CHUNKS];
};

static inline uint32_t table_count(const struct table *table)
{
	return atomic_load_explicit(&table->count, memory_order_acquire);
}

static inline unsigned int table_chunk(uint32_t index)
{
	return 31 ^ (unsigned int)__builtin_clz((index >> TABLE_FIRST_BITS) + 1);
}

/* Returns the entry at @index, or NULL if that is past the end. */
static inline void *table_at(const struct table *table, uint64_t index)
{
	if (index >= table_count(table))
		return NULL;
	return as_pointer(table->origins[table_chunk((uint32_t)index)] + index * table->entry_size);
}

/* Whether @entry, which may be any pointer, is one of the table's. The caller excludes writers. */
static inline bool table_holds(const struct table *table, const void *entry)
{
	for (int i = 0; i < TABLE_CHUNKS && table->chunks[i]; i++)
		if (table_at(table, ((uintptr_t)entry - table->origins[i]) / table->entry_size) ==
		    entry)
			return true;
	return false;
}

/* Adds an entry at index table_count(), or returns NULL. The caller serialises writers. */
static inline void *table_extend(struct table *table)
{
	const uint32_t index = table_count(table);
	const unsigned int chunk = table_chunk(index);

	if (chunk == TABLE_CHUNKS)
		return NULL;
	if (!table->chunks[chunk]) {
		table->chunks[chunk] =
			calloc((size_t)1 << (chunk + TABLE_FIRST_BITS), table->entry_size);
		if (!table->chunks[chunk])
			return NULL;
		table->origins[chunk] = (uintptr_t)table->chunks[chunk] - index * table->entry_size;
	}
	atomic_store_explicit(&table->count, index + 1, memory_order_release);
	return table_at(table, index);
}

static inline void table_free(struct table *table)
{
	for (int i = 0; i < TABLE_CHUNKS; i++)
		free(table->chunks[i]);
}

#endif
