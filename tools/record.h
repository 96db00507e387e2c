/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a helper program returns results to the command that started it. The helper writes records,
 * which are JSON objects of one line each, to its standard output. A helper that fails writes
 * {"error": message} and exits with 1, or with HELPER_EXIT_NOT_OFFERED.
 */
#ifndef TOOLS_RECORD_H
#define TOOLS_RECORD_H

#include <errno.h>

#include <jansson.h>

/* The machine has no such device, or the provider has no such feature. */
#define HELPER_EXIT_NOT_OFFERED ENODATA

/* Reserves standard output for records. What libraries print there goes to standard error. */
void record_stream_open(void);

/* Takes over @record. */
void record_write(json_t *record);
void record_write_error(const char *message);

/* Like json_string(), but accepts text that is not UTF-8, and gives null for NULL. */
json_t *text_to_json(const char *text);

#endif
