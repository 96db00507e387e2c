// SPDX-License-Identifier: BSD-2-Clause
/* The test programs themselves cannot pass without running a test, and leave nothing behind. */
#include "support/harness.h"

#include <glob.h>
#include <limits.h>
#include <signal.h>

static void every_program_refuses_a_name_that_matches_no_test(void **state)
{
	char pattern[PATH_MAX];
	glob_t programs;

	snprintf(pattern, sizeof(pattern), "%s/test_*", tests_folder());
	assert_int_equal(glob(pattern, 0, NULL, &programs), 0);
	for (size_t i = 0; i < programs.gl_pathc; i++) {
		if (shell("'%s' no-such-test", programs.gl_pathv[i]) != 2)
			fail_msg("%s accepted the name:\n%s", programs.gl_pathv[i], command_output);
		assert_says("no test matches 'no-such-test'");
	}
	globfree(&programs);
}

static void names_and_patterns_select_their_tests_and_each_must_match(void **state)
{
	assert_runs("'%s/test_units' has_its_protocol 'a_wqe_*_layout'", tests_folder());
	assert_says("[  PASSED  ] 2 test(s).");
	assert_int_equal(shell("'%s/test_units' has_its_protocol no-such-test", tests_folder()), 2);
}

static void the_runner_fails_a_program_that_ran_no_test(void **state)
{
	assert_runs("cp '%s/run' . && ln -s /bin/true test_nothing", tests_folder());
	assert_int_not_equal(shell("./run"), 0);
	assert_says("FAILED   0 passed");
}

static void the_runner_shows_progress_and_ends_with_the_totals(void **state)
{
	assert_runs(
		"mkdir totals && cd totals && cp '%s/run' . && "
		"printf '#!/bin/sh\\nlog=$(basename $0).log; cat $log; ! grep -q FAILED $log\\n' >test_a && chmod +x test_a && cp test_a test_b && "
		"printf '[       OK ] one\\n[       OK ] two\\nskipped: this needs more\\n[  SKIPPED ] three\\n' | tee ../test_a.log >../test_b.log && "
		"printf '[  FAILED  ] four\\n[  FAILED  ] 1 test(s), listed below:\\n[  FAILED  ] four\\n' >>../test_b.log",
		tests_folder());
	assert_int_not_equal(shell("EFAKIT_TEST_JOBS=1 totals/run"), 0);
	assert_says("[ 1/2] test_a ");
	assert_says("[ 2/2] test_b ");
	assert_string_equal(strstr(command_output, "      2 skipped") ?: "",
			    "      2 skipped: this needs more\n4 passed, 1 failed, 2 skipped\n");
}

/* A mock of efasim tells the test's folder, and sends the signal. As a rank, it then stays. */
static void an_interrupted_program_removes_its_folder(void **state)
{
	static const char *const tests[] = { "test_faults delay_runs_a_request_later",
					     "test_cli the_demo_shows_both_paths" };
	static const int signals[] = { SIGINT, SIGTERM };

	signal(SIGINT, SIG_DFL);
	assert_runs("mkdir mock && cd mock && printf '%%s\\n' '#!/bin/sh' "
		    "'[ $2 = --cluster ] && echo $3 >$TOLD || echo $PWD >$TOLD' "
		    "'kill -$SIGNAL $TESTER; [ $2 != --cluster ] || exec sleep 100' "
		    ">efasim && chmod +x efasim");
	for (size_t i = 0; i < COUNT_OF(tests); i++) {
		assert_int_equal(
			shell("PATH=$PWD/mock:$PATH TOLD=$PWD/told SIGNAL=%d TESTER=$$ exec '%s'/%s",
			      signals[i], tests_folder(), tests[i]),
			128 + signals[i]);
		assert_runs("grep /efakit-test- told && test ! -e $(cat told) && rm told");
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_program_refuses_a_name_that_matches_no_test),
		cmocka_unit_test(names_and_patterns_select_their_tests_and_each_must_match),
		cmocka_unit_test(the_runner_fails_a_program_that_ran_no_test),
		cmocka_unit_test(the_runner_shows_progress_and_ends_with_the_totals),
		cmocka_unit_test(an_interrupted_program_removes_its_folder),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
