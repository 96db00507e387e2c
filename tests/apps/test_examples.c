// SPDX-License-Identifier: BSD-2-Clause
/* The programs in examples/, built as their comments say. */
#include "support/harness.h"

/* The installation may have been moved since efasim.pc was written. */
static void build(const char *name, const char *packages)
{
	assert_runs(
		"lib='%s/../..'; cc -Wall -Werror \"$lib/efakit/tests/%s.c\" -o %s -ldl $(PKG_CONFIG_PATH=$lib/pkgconfig:$PKG_CONFIG_PATH "
		"pkg-config --cflags --libs %s | sed \"s|$(pkg-config --variable=prefix $lib/pkgconfig/efasim.pc)/|$lib/../|g\")",
		tests_folder(), name, name, packages);
}

static void a_users_test_injects_a_fault_with_no_launcher(void **state)
{
	build("fault_test", "efasim libfabric cmocka");
	/* The sanitizers' runtime must come first, if the libraries have one. */
	assert_runs("LD_PRELOAD=$(ldd fault_test | awk '/lib[at]san/ { print $3 }') "
		    "FI_LOG_LEVEL=info FI_LOG_PROV=efa EFASIM_PROFILE=p4d ./fault_test");
	assert_says("opened fabric efa");
	assert_says("[  PASSED  ] 1 test(s).");
}

static void a_kv_cache_arrives_though_a_nic_is_lost_and_the_receiver_is_killed(void **state)
{
	build("kv_cache", "libfabric");
	assert_runs(
		"efasim run --cluster kv --strict --fault nic-down:node=0,nic=2,after=300 -- ./kv_cache");
	assert_says("NIC 2 is lost");
	assert_says("receiver 1 was killed");
	assert_says("receiver 2 has checked all 4096 blocks");
}

static void a_program_from_nvcc_sends_a_gpu_buffer(void **state)
{
	const char *path = "PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin";

	if (shell("%s; command -v nvcc", path))
		skip_without("the CUDA toolkit");
	assert_runs(
		"%s; nvcc -cudart shared '%s/cuda_send.cu' $(pkg-config --cflags --libs libfabric) -o cuda_send",
		path, tests_folder());
	assert_runs("efasim run -- ./cuda_send && efasim run --fault no-p2p -- ./cuda_send");
	assert_says("4194304 bytes arrived intact\n4194304 bytes arrived intact\n");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_users_test_injects_a_fault_with_no_launcher),
		cmocka_unit_test(
			a_kv_cache_arrives_though_a_nic_is_lost_and_the_receiver_is_killed),
		cmocka_unit_test(a_program_from_nvcc_sends_a_gpu_buffer),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
