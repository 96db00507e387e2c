/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes operations, gives them buffers, and posts them. */
#ifndef TESTS_MODEL_OPERATIONS_H
#define TESTS_MODEL_OPERATIONS_H

#include "model.h"

/* Whether the run has room for @count more operations, and for the receives that they need. */
bool operations_have_room(int count);

/* Records an operation like @wanted, and fills its buffers. */
struct operation *operation_add(struct operation wanted);

/*
 * Posts the operation, with progress for up to @patience while the call returns -FI_EAGAIN.
 * Returns whether the call was accepted.
 */
bool operation_post(struct operation *operation, uint64_t patience);

/* Adds and posts an operation, which must be accepted in the end. */
struct operation *operation_start(struct operation wanted);

void operation_cancel(struct operation *receive);

/* Returns a receive from any source that takes the message of @send. */
struct operation receive_for(const struct operation *send);

/* Returns a text that is valid until the next call. */
const char *operation_describe(const struct operation *operation);

void operations_close_buffers(void);

#endif
