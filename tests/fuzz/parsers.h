/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_FUZZ_PARSERS_H
#define TESTS_FUZZ_PARSERS_H

#include <stddef.h>
#include <stdint.h>

/* Takes at least one byte. Returns 0 if the input was accepted, and aborts if it was mishandled. */
int parse_anything(const uint8_t *bytes, size_t size);

#endif
