/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric calls through its tables of operations without looking, so none may have a hole. */
#ifndef FABRIC_OPS_H
#define FABRIC_OPS_H

#include "base/base.h"
#include "compat/fabric.h"

/* Each table is a size and then function pointers. Those that are null come to say -FI_ENOSYS. */
void ops_complete(void *table, size_t size);

/* Defines a table with the operations that are given, and the rest unsupported. */
#define DEFINE_OPS(type, name, ...)                                      \
	struct type name = { .size = sizeof(struct type), __VA_ARGS__ }; \
	__attribute__((constructor)) static void complete_##name(void)   \
	{                                                                \
		ops_complete(&(name), sizeof(name));                     \
	}                                                                \
	struct type

extern struct fi_ops_rma no_rma_ops;
extern struct fi_ops_tagged no_tagged_ops;
extern struct fi_ops_atomic no_atomic_ops;
extern struct fi_ops_collective no_collective_ops;

#endif
