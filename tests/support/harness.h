/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A scenario is a function that runs in one or two fresh processes, its ranks, each on a simulated
 * node of its own. To cmocka it is one test, which passes if every rank does. Scenarios that are
 * named on the command line also show what they print.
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

#include "efasim.h"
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
	LIBFABRIC_CUDA, /* libfabric 2.6 with CUDA and gdrcopy, which no package has */
	LIBFABRIC_MAIN, /* likewise its main branch, where stock has hardware counters */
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
	bool direct;	     /* chooses efa-direct, if the function can run on either */
	const char *profile; /* profile names, or a base and then more lines of a profile */
	const char *fault;
	const char *environment; /* NAME=value, separated by spaces */
	enum libfabric library[2];
	bool stock[2];
	bool needs_userfaultfd; /* the scenario is skipped where the kernel denies that call */
	enum verbs verbs;	/* EFAKIT_TEST_VERBS overrides STAND_IN_VERBS */

	int ends_by_signal[2], exits_with;
	const char *says; /* text that the ranks must print */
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

/* The harness calls this function while it waits for the other rank. */
extern void (*while_waiting)(void);

/* Sends @size bytes to the other rank, and puts that rank's in their place. */
void exchange_with_peer(void *data, size_t size);

/* Returns once both ranks have called it. */
void barrier(void);

/* Whether the other rank has reached its next barrier or exchange. */
bool peer_is_at_barrier(void);

/* Readies a rank to run efasim itself, outside the run that started it, in a temporary folder. */
void leave_the_run(void);

double seconds_now(void);
unsigned int time_limit(void);

/* The pattern depends on @seed and on each byte's position. */
void fill_pattern(void *bytes, size_t size, uint64_t seed);
void assert_pattern(const void *bytes, size_t size, uint64_t seed);

/* Makes a system call fail with EPERM in this process, as a container's seccomp filter may. */
void forbid_system_call(long number);

bool kernel_allows_userfaultfd(void);

/* Fails the test if fork() fails, as kill() would take the -1 to mean every process. */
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

/* Returns a TCP port that is free on the loopback interface. */
int free_port(void);

/*
 * Makes a folder, as mkdtemp() does. If a signal interrupts this process, it first ends the
 * children in @ranks, which may be NULL, and removes the folder. Both arguments must be static.
 */
bool make_temporary_folder(char *template, const pid_t ranks[2]);

/* These fixtures give a group of tests a temporary folder to run commands in. */
int enter_folder(void **state);
int remove_folder(void **state);

/* Skips the test unless that program is installed. */
void need_program(const char *name, const char *package);

/* Returns the prefix of an optional release of libfabric, or skips the test without it. */
const char *libfabric_prefix(enum libfabric library);

/* Returns the folder of the real libibverbs and libefa, or skips the test without them. */
const char *verbs_folder(enum verbs verbs);

/* Skips the test for want of something that can be installed, or fails it if no skip is allowed. */
void skip_without(const char *what);

/* Skips the test for want of something that no package has. */
void skip_always_without(const char *what);

/* Returns the folder that the tests are installed in. */
const char *tests_folder(void);

#endif
