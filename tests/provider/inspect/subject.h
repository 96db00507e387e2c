/* SPDX-License-Identifier: BSD-2-Clause */
/* The ranks of a scenario as the subject of `efasim inspect`. */
#ifndef TESTS_SUBJECT_H
#define TESTS_SUBJECT_H

#include "include/efakit.h"
#include "support/traffic.h"

#include <jansson.h>

#define INSPECT "efasim inspect --interval 0.01"
#define LONG_CTS_SIZE (256 * KIB)

#define assert_says_that(...)                                \
	do {                                                 \
		char text_[512];                             \
		snprintf(text_, sizeof(text_), __VA_ARGS__); \
		assert_says(text_);                          \
	} while (0)

static const char secret[] = "a payload that nobody may see";

/* Each rank's process, after learn_pids() or open_alone(). */
extern pid_t pids[2];

void progress_and_nap(void);
void learn_pids(void);

/* Opens one endpoint, whose peer is itself. */
void open_alone(void);
void post_receive(uint64_t tag, uint64_t ignore, fi_addr_t from, size_t context);

const struct efakit_domain_ops *efakit_ops(void);
int64_t provider_count(const char *name);
void await_count(const char *name, int64_t count);

/* Returns the path of this process's file, or NULL. */
const char *file_path(void);

/* Parses what the last command printed. */
json_t *printed_json(void);

#endif
