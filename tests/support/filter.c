// SPDX-License-Identifier: BSD-2-Clause
#include "filter.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool selects(const char *filter, const struct CMUnitTest *test)
{
	return strstr(test->name, filter) || !fnmatch(filter, test->name, 0);
}

static bool selects_any(const char *filter, const struct CMUnitTest *tests, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (selects(filter, &tests[i]))
			return true;
	return false;
}

static bool is_selected(const struct CMUnitTest *test, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (selects(argv[i], test))
			return true;
	return argc < 2;
}

int run_filtered(int argc, char **argv, const struct CMUnitTest *tests, size_t count,
		 CMFixtureFunction setup, CMFixtureFunction teardown)
{
	struct CMUnitTest *selected;
	size_t selected_count = 0;
	int failures;

	for (int i = 1; i < argc; i++) {
		if (selects_any(argv[i], tests, count))
			continue;
		fprintf(stderr, "%s: no test matches '%s'. The tests are:\n", argv[0], argv[i]);
		for (size_t test = 0; test < count; test++)
			fprintf(stderr, "  %s\n", tests[test].name);
		return 2;
	}
	selected = calloc(count, sizeof(*selected));
	if (!selected)
		abort();
	for (size_t i = 0; i < count; i++)
		if (is_selected(&tests[i], argc, argv))
			selected[selected_count++] = tests[i];
	failures = _cmocka_run_group_tests(argv[0], selected, selected_count, setup, teardown);
	free(selected);
	return failures != 0;
}

void exec_gdb_if_asked(int argc, char **argv)
{
	char **command;

	if (!getenv("EFAKIT_TEST_GDB"))
		return;
	command = calloc((size_t)argc + 4, sizeof(*command));
	if (!command)
		abort();
	memcpy(command, (char *[]){ "gdb", "-q", "--args" }, 3 * sizeof(*command));
	memcpy(command + 3, argv, (size_t)argc * sizeof(*command));
	unsetenv("EFAKIT_TEST_GDB");
	/*
	 * A failed assertion then stops in gdb, where cmocka would otherwise jump out of the test.
	 */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	execvp(command[0], command);
	perror(command[0]);
	exit(127);
}
