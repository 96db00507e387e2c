/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the tests that the command line names. */
#ifndef TESTS_FILTER_H
#define TESTS_FILTER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/*
 * Runs each test whose name contains one of the arguments, or matches one as a shell pattern; with
 * no arguments, runs all tests. An argument that selects nothing is an error. Returns the program's
 * exit status.
 */
int run_filtered(int argc, char **argv, const struct CMUnitTest *tests, size_t count,
		 CMFixtureFunction setup, CMFixtureFunction teardown);

/* If EFAKIT_TEST_GDB is set, replaces the process with gdb running the same command. */
void exec_gdb_if_asked(int argc, char **argv);

/* The body of main() for tests that run in the program's own process, and so are no scenarios. */
#define RUN_TESTS(argc, argv, tests, setup, teardown) \
	(exec_gdb_if_asked(argc, argv),               \
	 run_filtered(argc, argv, tests, sizeof(tests) / sizeof((tests)[0]), setup, teardown))

#endif
