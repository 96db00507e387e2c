// SPDX-License-Identifier: BSD-2-Clause
/* Every buffer that CUDA knows of, in order of address, and what happens if the CPU touches one. */
#include "fake_cuda/driver.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct sim_buffer *buffers;
static size_t count, capacity;
static uint64_t last_id;
static struct sigaction earlier_action;

/* Returns the index of the first buffer that ends after @address. */
static size_t position_of(uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (buffers[middle].address + buffers[middle].size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct sim_buffer *buffer_after(uint64_t address)
{
	const size_t position = position_of(address);

	return position < count ? &buffers[position] : NULL;
}

struct sim_buffer *buffer_at(uint64_t address)
{
	struct sim_buffer *buffer = buffer_after(address);

	return buffer && buffer->address <= address ? buffer : NULL;
}

bool buffer_overlaps(uint64_t address, uint64_t size)
{
	const struct sim_buffer *buffer = buffer_after(address);

	return buffer && buffer->address < address + size;
}

/*
 * Names the buffer that the CPU faulted on. This handler reads the table without its lock, which
 * the thread may hold; the process is about to die anyway.
 */
static void name_the_buffer(int number, siginfo_t *info, void *machine)
{
	const uint64_t address = (uintptr_t)info->si_addr;
	const struct sim_buffer *buffer = info->si_code > 0 ? buffer_at(address) : NULL;
	char line[256];

	if (buffer && buffer->block) {
		const int length = snprintf(line, sizeof(line),
					    "efasim: the CPU touched GPU memory at %#" PRIx64
					    ": byte %" PRIu64 " of buffer %" PRIu64 " (%" PRIu64
					    " bytes at %#" PRIx64 " on GPU %d)\n",
					    address, address - buffer->address, buffer->id,
					    buffer->size, buffer->address, buffer->gpu);

		(void)!write(STDERR_FILENO, line, (size_t)length);
	}
	if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
		/*
		 * A page fault recurs when this handler returns, but a signal that was sent must be
		 * raised again.
		 */
		sigaction(number, &earlier_action, NULL);
		if (info->si_code <= 0)
			raise(number);
	} else if (earlier_action.sa_flags & SA_SIGINFO) {
		earlier_action.sa_sigaction(number, info, machine);
	} else {
		earlier_action.sa_handler(number);
	}
}

CUresult buffer_add(const struct sim_buffer *buffer)
{
	const size_t position = position_of(buffer->address);

	if (count == capacity) {
		struct sim_buffer *larger_table =
			realloc(buffers, (2 * capacity + 16) * sizeof(*buffers));

		if (!larger_table)
			return CUDA_ERROR_OUT_OF_MEMORY;
		buffers = larger_table;
		capacity = 2 * capacity + 16;
	}
	if (!last_id)
		sigaction(SIGSEGV,
			  &(struct sigaction){ .sa_sigaction = name_the_buffer,
					       .sa_flags = SA_SIGINFO | SA_ONSTACK },
			  &earlier_action);
	memmove(&buffers[position + 1], &buffers[position],
		(count++ - position) * sizeof(*buffers));
	buffers[position] = *buffer;
	buffers[position].id = ++last_id;
	return CUDA_SUCCESS;
}

void buffer_remove(const struct sim_buffer *buffer)
{
	const size_t position = (size_t)(buffer - buffers);

	memmove(&buffers[position], &buffers[position + 1],
		(--count - position) * sizeof(*buffers));
}
