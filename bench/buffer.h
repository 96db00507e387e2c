/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers in host memory, or on the GPU that the settings name, and the test pattern in them. */
#ifndef BENCH_BUFFER_H
#define BENCH_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The buffer lasts as long as the process. */
uint8_t *buffer_allocate(size_t size);

/* The pattern depends on @seed and on each byte's offset. */
void buffer_fill(uint8_t *buffer, size_t size, unsigned int seed);
bool buffer_matches(const uint8_t *buffer, size_t size, unsigned int seed);

#endif
