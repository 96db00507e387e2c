// SPDX-License-Identifier: BSD-2-Clause
#include "bench/buffer.h"

#include "bench/cuda_driver.h"
#include "bench/failure.h"
#include "bench/settings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The pattern repeats after a prime number of bytes, so that data at a wrong offset differs. */
#define PERIOD 4093

#define CUDA_CHECK(name, ...) check_cuda_result(CUDA_CALL(name, __VA_ARGS__), #name)

static void check_cuda_result(int result, const char *name)
{
	if (result == CUDA_NO_DRIVER)
		fail("there is no CUDA driver");
	if (result)
		fail("%s: CUDA error %d", name, result);
}

uint8_t *buffer_allocate(size_t size)
{
	void *context, *bytes = NULL;

	if (settings.gpu < 0) {
		bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
		REQUIRE(bytes != MAP_FAILED);
		return bytes;
	}
	CUDA_CHECK(cuInit, (unsigned int), 0);
	CUDA_CHECK(cuDevicePrimaryCtxRetain, (void **, int), &context, (int)settings.gpu);
	CUDA_CHECK(cuCtxSetCurrent, (void *), context);
	CUDA_CHECK(cuMemAlloc_v2, (void **, size_t), &bytes, size);
	return bytes;
}

static void gpu_copy(void *to, const void *from, size_t size)
{
	CUDA_CHECK(cuMemcpy, (void *, const void *, size_t), to, from, size);
	CUDA_CHECK(cuStreamSynchronize, (void *), NULL);
}

static const uint8_t *pattern_period(unsigned int seed)
{
	static uint8_t bytes[PERIOD];

	for (unsigned int i = 0; i < PERIOD; i++)
		bytes[i] = (uint8_t)((i * 0x9e3779b1U >> 24) + seed * 37);
	return bytes;
}

void buffer_fill(uint8_t *buffer, size_t size, unsigned int seed)
{
	uint8_t *host = settings.gpu < 0 ? buffer : malloc(size + 1);
	const uint8_t *period = pattern_period(seed);

	REQUIRE(host);
	for (size_t at = 0; at < size; at += PERIOD)
		memcpy(host + at, period, size - at < PERIOD ? size - at : PERIOD);
	if (host != buffer) {
		gpu_copy(buffer, host, size);
		free(host);
	}
}

bool buffer_matches(const uint8_t *buffer, size_t size, unsigned int seed)
{
	uint8_t *copy = settings.gpu < 0 ? NULL : malloc(size + 1);
	const uint8_t *period = pattern_period(seed), *host = settings.gpu < 0 ? buffer : copy;
	bool matches = true;

	REQUIRE(host);
	if (copy)
		gpu_copy(copy, buffer, size);
	for (size_t at = 0; at < size && matches; at += PERIOD)
		matches = !memcmp(host + at, period, size - at < PERIOD ? size - at : PERIOD);
	free(copy);
	return matches;
}
