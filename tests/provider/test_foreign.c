// SPDX-License-Identifier: BSD-2-Clause
/* Which provider serves a machine that has Neuron, ROCm or Gaudi devices. */
#include "support/harness.h"

#define OURS "version: 1000."
#define YIELDS "leaves the job to libfabric's own efa provider"

/*
 * Runs fi_info on a machine with no NVIDIA GPU, where the mock has the name @library. The mock is
 * preloaded, as a libfabric that was built for the accelerator loads its runtime before a provider.
 */
static int run_with_mock(const char *library, const char *variables, const char *arguments)
{
	return shell("rm -rf mock && mkdir mock && ln -s '%s/libforeign.so' mock/%s && "
		     "LD_LIBRARY_PATH=$PWD/mock:$LD_LIBRARY_PATH env LD_PRELOAD=%s %s "
		     "efasim run --profile c5n -- fi_info -p efa %s",
		     tests_folder(), library, library, variables, arguments);
}

static void assert_stock_serves(void)
{
	const char *first = strstr(command_output, YIELDS);

	assert_says("provider: efa");
	assert_null(strstr(command_output, OURS));
	assert_non_null(first);
	assert_null(strstr(first + 1, YIELDS));
}

static void assert_ours_serves(void)
{
	assert_says(OURS);
	assert_null(strstr(command_output, YIELDS));
}

static void stock_serves_a_machine_with_a_foreign_accelerator(void **state)
{
	static const char *const runtimes[][2] = { { "libnrt.so.1", "AWS Neuron" },
						   { "libhsa-runtime64.so.1", "AMD ROCm" },
						   { "libSynapse.so", "Intel Gaudi" } };

	for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
		assert_int_equal(run_with_mock(runtimes[i][0], "MOCK_DEVICES=2", ""), 0);
		assert_stock_serves();
		assert_says(runtimes[i][1]);
		assert_int_equal(run_with_mock(runtimes[i][0], "MOCK_DEVICES=0", ""), 0);
		assert_ours_serves();
	}
}

/* Where efakit serves, it hides the NICs from stock. */
static void stock_still_finds_the_nics_on_a_new_libfabric(void **state)
{
	char variables[512];

	snprintf(variables, sizeof(variables),
		 "MOCK_DEVICES=2 LD_LIBRARY_PATH=\"$PWD/mock:%s/lib\"",
		 libfabric_prefix(LIBFABRIC_2_6));
	assert_int_equal(run_with_mock("libnrt.so.1", variables, ""), 0);
	assert_stock_serves();
	assert_says("version: 206.");
}

static void a_runtime_that_is_only_installed_is_not_loaded(void **state)
{
	assert_int_equal(
		run_with_mock("libnrt.so.1", "MOCK_DEVICES=2 MOCK_ANNOUNCES=1 LD_PRELOAD=", ""), 0);
	assert_ours_serves();
	assert_null(strstr(command_output, "the runtime was loaded"));
}

static void an_accelerator_that_fi_hmem_leaves_out_does_not_count(void **state)
{
	assert_int_equal(run_with_mock("libnrt.so.1", "MOCK_DEVICES=2 FI_HMEM='cuda;neuro'", ""),
			 0);
	assert_ours_serves();
	assert_int_equal(run_with_mock("libnrt.so.1", "MOCK_DEVICES=2 FI_HMEM='cuda;Neuron'", ""),
			 0);
	assert_stock_serves();
}

static void a_user_may_insist_on_ours_which_then_offers_hmem(void **state)
{
	assert_int_equal(run_with_mock("libnrt.so.1", "MOCK_DEVICES=2 FI_EFA_YIELD_TO_STOCK=0",
				       "-c FI_HMEM"),
			 0);
	assert_ours_serves();
	assert_int_not_equal(run_with_mock("libnrt.so.1", "MOCK_DEVICES=0", "-c FI_HMEM"), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stock_serves_a_machine_with_a_foreign_accelerator),
		cmocka_unit_test(stock_still_finds_the_nics_on_a_new_libfabric),
		cmocka_unit_test(a_runtime_that_is_only_installed_is_not_loaded),
		cmocka_unit_test(an_accelerator_that_fi_hmem_leaves_out_does_not_count),
		cmocka_unit_test(a_user_may_insist_on_ours_which_then_offers_hmem),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
