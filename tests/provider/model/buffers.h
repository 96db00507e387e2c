/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The buffers of operations, reached from any process. A marked range holds a number in its first
 * word, and then that number's pattern.
 */
#ifndef TESTS_MODEL_BUFFERS_H
#define TESTS_MODEL_BUFFERS_H

#include "model.h"

#define NO_MARK UINT64_MAX

void model_buffer_open(struct host *host, struct buffer *buffer, enum memory memory, size_t size);
void model_buffer_close(struct host *host, struct buffer *buffer);
void model_buffer_mark(struct host *host, const struct buffer *buffer, uint64_t mark);

/* Returns the range's mark, or NO_MARK if the rest of the range does not go with it. */
uint64_t model_buffer_read_mark(struct host *host, const struct buffer *buffer, size_t offset,
				size_t size);

#endif
