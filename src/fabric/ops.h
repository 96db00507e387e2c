/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric calls through a table of operations without checking, so no entry may be NULL. */
#ifndef FABRIC_OPS_H
#define FABRIC_OPS_H

#include "base/base.h"
#include "compat/fabric.h"

/*
 * Fills the null entries of @table with a function that returns -FI_ENOSYS. Every table is a size
 * followed by function pointers.
 */
void ops_complete(void *table, size_t size);

/* Defines a table with the given operations. The others return -FI_ENOSYS. */
#define DEFINE_OPS(type, name, ...)                                      \
	struct type name = { .size = sizeof(struct type), __VA_ARGS__ }; \
	__attribute__((constructor)) static void complete_##name(void)   \
	{                                                                \
		ops_complete(&(name), sizeof(name));                     \
	}                                                                \
	struct type

/* Initialises the struct fid with which each libfabric object begins. */
#define FID_INIT(class_, context_, ops_)                                 \
	{                                                                \
		.fclass = (class_), .context = (context_), .ops = (ops_) \
	}

extern struct fi_ops_rma no_rma_ops;
extern struct fi_ops_tagged no_tagged_ops;
extern struct fi_ops_atomic no_atomic_ops;
extern struct fi_ops_collective no_collective_ops;

#endif
