/* SPDX-License-Identifier: BSD-2-Clause */
/* The data check of `efasim selftest`. */
#ifndef TOOLS_FABRIC_VERIFY_H
#define TOOLS_FABRIC_VERIFY_H

#include "bench/pair.h"

#define VERIFY_GUARD_BYTES 64
#define VERIFY_MAX_SIZE 16777217
#define VERIFY_BUFFER_SIZE (VERIFY_MAX_SIZE + VERIFY_GUARD_BYTES)

/*
 * Runs each kind of operation at each size from the client to the server, and checks every byte.
 * Both processes call it. Returns the number of operations; wrong data ends the process.
 */
unsigned int verify_operations(struct pair *pair);

#endif
