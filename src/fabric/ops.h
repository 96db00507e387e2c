/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric calls through a table of operations without checking, so no entry may be NULL. */
#ifndef FABRIC_OPS_H
#define FABRIC_OPS_H

#include "base/base.h"
#include "compat/fabric.h"

/*
 * A program that was built with newer headers may call an entry that ours do not declare, and not
 * all of those calls check the table's size. So each table has this many words.
 */
#define OPS_WORDS 24

/* Fills the null words of a padded table, after its first, with a function for -FI_ENOSYS. */
void ops_complete(void *table);

/* Puts in @table an operation that the oldest headers lack, and makes the table's size cover it. */
void ops_set_newer(void *table, size_t word, void (*operation)(void));

/*
 * Defines a padded table, in which all operations but the given ones return -FI_ENOSYS. `static` or
 * `extern` must come before it. The section keeps the address sanitizer from guarding the padding.
 */
#define DEFINE_PADDED(type, name, ...)                                                  \
	struct type name __attribute__((alias(#name "_padded"), section(".data.ops"))); \
	__attribute__((used, section(".data.ops"))) static struct {                     \
		struct type table;                                                      \
		void *spare[OPS_WORDS - sizeof(struct type) / sizeof(void *)];          \
	} name##_padded = { .table = { __VA_ARGS__ } };                                 \
	__attribute__((constructor)) static void complete_##name(void)                  \
	{                                                                               \
		ops_complete(&name##_padded);                                           \
	}                                                                               \
	_Static_assert(sizeof(struct type) < OPS_WORDS * sizeof(void *), #type)

/* Defines a padded table that starts with its size, as all of libfabric's own do. */
#define DEFINE_OPS(type, name, ...) \
	DEFINE_PADDED(type, name, .size = sizeof(struct type), __VA_ARGS__)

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
