// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/ops.h"

/* This can stand for any operation: it reads no argument, and its result is also a valid int. */
static ssize_t ops_unsupported(void)
{
	return -FI_ENOSYS;
}

void ops_complete(void *table)
{
	ssize_t (*const filler)(void) = ops_unsupported;

	for (size_t at = sizeof(size_t); at < OPS_WORDS * sizeof(filler); at += sizeof(filler)) {
		ssize_t (*entry)(void);

		memcpy(&entry, (char *)table + at, sizeof(entry));
		if (!entry)
			memcpy((char *)table + at, &filler, sizeof(filler));
	}
}

void ops_set_newer(void *table, size_t word, void (*operation)(void))
{
	size_t *size = table;

	ASSERT(word > 0 && word < OPS_WORDS);
	memcpy((char *)table + word * sizeof(operation), &operation, sizeof(operation));
	*size = larger(*size, (word + 1) * sizeof(operation));
}

extern DEFINE_OPS(fi_ops_rma, no_rma_ops, );
extern DEFINE_OPS(fi_ops_tagged, no_tagged_ops, );
extern DEFINE_OPS(fi_ops_atomic, no_atomic_ops, );
extern DEFINE_OPS(fi_ops_collective, no_collective_ops, );
