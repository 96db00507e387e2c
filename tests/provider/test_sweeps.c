// SPDX-License-Identifier: BSD-2-Clause
/* `efasim sweep`, and the provider under it. EFAKIT_SWEEP_MOST sets its --most. */
#include "support/harness.h"

#define TWO_NODES "--in-process 2 --check --profile two.ini"

static void seeds_that_fail_crash_or_hang_are_listed_with_their_commands(void **state)
{
	assert_int_equal(
		shell("efasim sweep --seeds 3-7 --timeout 1 --fault rnr -- sh -c "
		      "'echo seed $EFASIM_SEED; case $EFASIM_SEED in 4) exit 5;; 5) kill -ILL $$;; 6) sleep 100 & echo $! >pid; wait;; esac'"),
		1);
	assert_says("failure (exit status 5): efasim run --fault rnr --seed 4 -- sh -c 'echo");
	assert_says("    | seed 4\n");
	assert_says("crash (Illegal instruction): efasim run --fault rnr --seed 5 --");
	assert_says("hang (over 1 s): efasim run --fault rnr --seed 6 --");
	assert_says(": no process has used a device yet\n");
	assert_says("3 of 5 runs");
	assert_says("5 runs: 1 crashed, 1 hung, 0 had findings, 1 failed");
	assert_runs("while grep -qs '^State:.[RS]' /proc/$(cat pid)/status; do sleep 0.01; done");
	assert_runs("efasim sweep --seeds 3 -- true");
	assert_says("3 runs: 0 crashed");
}

static void a_call_whose_failure_is_not_handled_is_found_and_can_be_repeated(void **state)
{
	assert_runs(
		"echo '#include <infiniband/verbs.h>\nint main(void) { struct ibv_device **d = ibv_get_device_list(0); if (!d) return 1;"
		"struct ibv_context *c = ibv_open_device(*d); if (!c) return 1; if (!ibv_alloc_pd(c)) return 1; return ibv_alloc_pd(c)->handle > 9; }' >careless.c && "
		"cc careless.c -o careless -libverbs");
	assert_int_equal(
		shell("efasim sweep --calls -- ./careless >found; status=$?; cat found; exit $status"),
		1);
	assert_says("--fault fail:call=ibv_alloc_pd,node=0,after=1,count=1");
	assert_says("4 runs: 1 crashed, 0 hung");
	assert_int_not_equal(shell("$(sed -n 's/^crash ([A-Za-z ]*): //p' found)"), 0);
	assert_says("fired 1 time\n");
	assert_int_equal(shell("efasim sweep --calls -- false"), 1);
	assert_says("must pass before");
}

/* Uses one NIC for each node, and libfabric 2.6 if present, which starts in a tenth of the time. */
static void sweep(const char *profile, const char *arguments, const char *mode)
{
	const char *newest = getenv("EFAKIT_LIBFABRIC_2_6");

	assert_runs(
		"printf '[profile]\\nformat=1\\nbase=%s\\n[nic]\\ncount=1\\n' >two.ini; unset LSAN_OPTIONS; %s%s%s efasim %s " TWO_NODES
		" -- %s/workload %s",
		profile, newest ? "LD_PRELOAD=" : "", newest ? newest : "",
		newest ? "/lib/libfabric.so.1" : "", arguments, tests_folder(), mode);
}

static void sweep_calls(const char *profile, const char *faults)
{
	const char *most = getenv("EFAKIT_SWEEP_MOST");
	char arguments[256];

	snprintf(arguments, sizeof(arguments), "sweep --calls --most %s %s", most ? most : "2",
		 faults);
	sweep(profile, arguments, "");
	assert_says(" runs: 0 crashed, 0 hung, 0 had findings");
}

static void the_provider_recovers_from_each_failing_call_with_p2p(void **state)
{
	sweep_calls("p5", "");
}

static void the_provider_recovers_from_each_failing_call_without_p2p(void **state)
{
	sweep_calls("g4dn", "--fault no-gdrcopy");
}

static void the_provider_recovers_from_each_failing_allocation(void **state)
{
	const char *const profiles[] = { "p5", "g4dn" };

	for (size_t i = 0; i < COUNT_OF(profiles); i++) {
		sweep(profiles[i], "run --fault reorder:depth=3", "allocations");
		assert_true(strstr(command_output, " runs with failing") &&
			    !strstr(command_output, "\n2 runs with"));
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(seeds_that_fail_crash_or_hang_are_listed_with_their_commands),
		cmocka_unit_test(a_call_whose_failure_is_not_handled_is_found_and_can_be_repeated),
		cmocka_unit_test(the_provider_recovers_from_each_failing_call_with_p2p),
		cmocka_unit_test(the_provider_recovers_from_each_failing_call_without_p2p),
		cmocka_unit_test(the_provider_recovers_from_each_failing_allocation),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
