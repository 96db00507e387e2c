/* SPDX-License-Identifier: BSD-2-Clause */
/* What each atomic operation does to each type. */
#ifndef RDM_PROTO_ARITHMETIC_H
#define RDM_PROTO_ARITHMETIC_H

#include "base/base.h"
#include "compat/fabric.h"

enum atomic_form {
	ATOMIC_PLAIN,
	ATOMIC_FETCH,
	ATOMIC_COMPARE,
};

/* Returns the size of an element, or 0 if there is no such operation. */
size_t arithmetic_size(enum atomic_form form, uint32_t datatype, uint32_t operation);

/*
 * Applies a valid operation to @size bytes of elements, each one atomically among this process's
 * endpoints. @compare and @before may be NULL where they have no use. Nothing need be aligned.
 */
void arithmetic_apply(uint32_t datatype, uint32_t operation, uint8_t *target,
		      const uint8_t *operand, const uint8_t *compare, uint8_t *before, size_t size);

#endif
