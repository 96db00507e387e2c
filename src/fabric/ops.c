// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/ops.h"

/* This can stand for any operation: it reads no argument, and its result is also a valid int. */
static ssize_t ops_unsupported(void)
{
	return -FI_ENOSYS;
}

void ops_complete(void *table, size_t size)
{
	ssize_t (*const filler)(void) = ops_unsupported;

	for (size_t at = sizeof(size_t); at < size; at += sizeof(filler)) {
		ssize_t (*entry)(void);

		memcpy(&entry, (char *)table + at, sizeof(entry));
		if (!entry)
			memcpy((char *)table + at, &filler, sizeof(filler));
	}
}

DEFINE_OPS(fi_ops_rma, no_rma_ops, );
DEFINE_OPS(fi_ops_tagged, no_tagged_ops, );
DEFINE_OPS(fi_ops_atomic, no_atomic_ops, );
DEFINE_OPS(fi_ops_collective, no_collective_ops, );
