/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A scenario is a function that runs in one or two fresh processes, each on a simulated node of its
 * own. To cmocka it is one test, which passes if they all do. Name some on the command line to run
 * only those, and to see what they print.
 */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/efasim.h"
#include "filter.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum libfabric {
	SYSTEM_LIBFABRIC,
	LIBFABRIC_1_22,
	LIBFABRIC_2_0,
	LIBFABRIC_2_1,
	LIBFABRIC_2_2,
	LIBFABRIC_2_3,
	LIBFABRIC_2_4,
	LIBFABRIC_2_5,
	LIBFABRIC_2_6,
	LIBFABRIC_CUDA, /* 2.6, built with CUDA and gdrcopy, as no package is */
};

enum verbs {
	STAND_IN_VERBS,
	SYSTEM_VERBS,
	NEWEST_VERBS, /* the real libibverbs and libefa, alone in the folder EFAKIT_RDMA_CORE */
};

struct scenario {
	const char *name;
	void (*run)(void);

	bool alone; /* there is only rank 0 */
	bool one_node;
	bool direct;	     /* for a function that can run on either fabric */
	const char *profile; /* names; or the text of a profile, after its base */
	const char *fault;
	const char *environment; /* NAME=value, separated by spaces */
	enum libfabric library[2];
	bool stock[2];
	bool needs_userfaultfd; /* the scenario is skipped where the kernel denies that call */
	enum verbs verbs; /* EFAKIT_TEST_VERBS=system or newest moves those on the stand-ins */

	int ends_by_signal[2], exits_with;
	const char *says; /* somewhere in what they print */
};

#define SCENARIO(function, ...)                                 \
	{                                                       \
		.name = #function, .run = function, __VA_ARGS__ \
	}
#define ALONE(function, ...) SCENARIO(function, .alone = true, __VA_ARGS__)
#define BOTH(release) .library = { release, release }

#define THROUGH_SHM(function)                                       \
	SCENARIO(function, .one_node = true, BOTH(LIBFABRIC_1_22)), \
		SCENARIO(function, .one_node = true, BOTH(LIBFABRIC_2_6))
#define RUN_SCENARIOS(scenarios)                                                  \
	int main(int argc, char **argv)                                           \
	{                                                                         \
		return run_scenarios(argc, argv, scenarios, COUNT_OF(scenarios)); \
	}

int run_scenarios(int argc, char **argv, const struct scenario *scenarios, size_t count);

extern int rank;
extern const struct scenario *scenario;

/* Called while waiting for the other rank. */
extern void (*while_waiting)(void);

/* Sends @size bytes to the other rank, and puts that rank's in their place. */
void exchange_with_peer(void *data, size_t size);
void barrier(void);

/* Whether the other rank has come to its next meeting. */
bool peer_is_at_barrier(void);

double seconds_now(void);
unsigned int time_limit(void);

/* A stretch of bytes that depends on @seed and on each byte's position. */
void fill_pattern(void *bytes, size_t size, uint64_t seed);
void assert_pattern(const void *bytes, size_t size, uint64_t seed);

/* Makes a system call fail with EPERM in this process, as a container's seccomp filter may. */
void forbid_system_call(long number);

bool kernel_allows_userfaultfd(void);

/* A failure fails the test, where wait() would hide it and kill() take -1 for every process. */
pid_t fork_or_fail(void);

/* Runs a shell command, and returns its exit status. What it prints is in command_output. */
__attribute__((format(printf, 1, 2))) int shell(const char *format, ...);

#define COMMAND_OUTPUT_SIZE 65536
extern char command_output[COMMAND_OUTPUT_SIZE];

#define assert_says(text)                                                        \
	do {                                                                     \
		if (!strstr(command_output, text))                               \
			fail_msg("expected '%s' in:\n%s", text, command_output); \
	} while (0)

#define assert_runs(...)                                                     \
	do {                                                                 \
		if (shell(__VA_ARGS__))                                      \
			fail_msg("the command failed:\n%s", command_output); \
	} while (0)

/* On the loopback interface. */
int free_port(void);

/* For a group of tests that run commands: a folder of their own to run them in. */
int enter_folder(void **state);
int remove_folder(void **state);

/* Skips the test unless that program is installed. */
void need_program(const char *name, const char *package);

/* Where an optional release of libfabric is installed. Skips the test if it is not. */
const char *libfabric_prefix(enum libfabric library);

/* The folder of those real libraries. Skips the test if there is none. */
const char *verbs_folder(enum verbs verbs);

/* Skips the test for want of something that can be installed, or fails it if no skip is allowed. */
void skip_without(const char *what);

/* Skips the test for want of something that no package has. */
void skip_always_without(const char *what);

/* The folder that the tests are installed in. */
const char *tests_folder(void);

#endif
