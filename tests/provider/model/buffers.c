// SPDX-License-Identifier: BSD-2-Clause
#include "buffers.h"

#include "hosts.h"

#include <sys/mman.h>

#define MAX_ATTEMPTS 100

struct range {
	struct buffer buffer;
	const struct host *host;
	size_t offset, size;
	uint64_t mark;
};

static void open_there(void *argument)
{
	struct range *range = argument;
	struct buffer *buffer = &range->buffer;
	int attempts = 0;

	if (buffer->memory <= HOST) {
		buffer->bytes = buffer_open(UNREGISTERED, buffer->size).bytes;
		assert_true(buffer->bytes != MAP_FAILED);
	} else {
		use_gpu((int)draw(2));
		buffer->bytes =
			(buffer->memory == GPU ? gpu_allocate : gpu_allocate_managed)(buffer->size);
	}
	if (buffer->memory == UNREGISTERED)
		return;
	/* A fault may refuse some registrations. */
	while (try_register(&range->host->objects, buffer->bytes, buffer->size,
			    buffer->memory == HOST ? FI_HMEM_SYSTEM : FI_HMEM_CUDA, &buffer->mr))
		assert_true(++attempts < MAX_ATTEMPTS);
	buffer->desc = fi_mr_desc(buffer->mr);
}

void model_buffer_open(struct host *host, struct buffer *buffer, enum memory memory, size_t size)
{
	struct range range = { .buffer = { .size = size, .memory = memory }, .host = host };

	CALL(host, open_there, &range);
	*buffer = range.buffer;
}

static void close_there(void *buffer)
{
	buffer_close(buffer);
}

void model_buffer_close(struct host *host, struct buffer *buffer)
{
	if (buffer->bytes && !host->is_dead && !host->is_stock)
		CALL(host, close_there, buffer);
	buffer->bytes = NULL;
}

static void mark_there(void *argument)
{
	const struct range *range = argument;
	const struct buffer *buffer = &range->buffer;

	if (buffer->memory <= HOST)
		memcpy(buffer->bytes, &range->mark, 8);
	else
		copy_bytes(buffer->bytes, &range->mark, 8);
	if (buffer->size > 8)
		buffer_fill(buffer, 8, buffer->size - 8, range->mark);
}

void model_buffer_mark(struct host *host, const struct buffer *buffer, uint64_t mark)
{
	struct range range = { .buffer = *buffer, .mark = mark };

	CALL(host, mark_there, &range);
}

static void read_mark_there(void *argument)
{
	static uint8_t *copy, *expected;
	static size_t capacity;
	struct range *range = argument;
	const uint8_t *bytes = range->buffer.bytes + range->offset;

	if (!copy || range->size > capacity) {
		free(copy);
		capacity = 2 * range->size;
		copy = malloc(2 * capacity);
		assert_non_null(copy);
		expected = copy + capacity;
	}
	if (range->buffer.memory > HOST) {
		copy_bytes(copy, bytes, range->size);
		bytes = copy;
	}
	memcpy(&range->mark, bytes, 8);
	fill_pattern(expected, range->size - 8, range->mark);
	if (memcmp(bytes + 8, expected, range->size - 8) != 0)
		range->mark = NO_MARK;
}

uint64_t model_buffer_read_mark(struct host *host, const struct buffer *buffer, size_t offset,
				size_t size)
{
	struct range range = { .buffer = *buffer, .offset = offset, .size = size };

	if (size < 8 || offset > buffer->size || size > buffer->size - offset)
		return NO_MARK;
	CALL(host, read_mark_there, &range);
	return range.mark;
}
