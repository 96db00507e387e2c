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
		"efasim run --cluster kv --strict --scenario rough --fault nic-down:node=0,nic=2,after=300 -- ./kv_cache");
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

/* Builds the example, and a plugin ./vN.so that has only version @version of NCCL's interface. */
static void build_plugin(int version)
{
	if (access("nccl_proxy", X_OK))
		assert_runs("cc -Wall -Werror '%s/nccl_proxy.c' -o nccl_proxy -ldl",
			    tests_folder());
	assert_runs(
		"test -e v%d.so || cc -Wall -Werror -shared -fPIC -DVERSION=%d '%s/net_plugin.c' "
		"-o v%d.so -ldl $(pkg-config --cflags --libs libfabric)",
		version, version, tests_folder(), version);
}

/* Eleven steps have each size of message, and use each slot of the buffers again. */
#define PROXY "efasim run --cluster proxy --profile p4d -- ./nccl_proxy -n 11 "

static void each_version_of_a_net_plugin_moves_gpu_bytes(void **state)
{
	for (int version = 6; version <= 12; version++) {
		char first_line[80];

		build_plugin(version);
		assert_runs(PROXY "%s ./v%d.so", version % 2 ? "" : "-r", version);
		snprintf(first_line, sizeof(first_line),
			 "Test v%d: device 0 of 1 is nic, 100000 Mbit/s, with groups of 3\n",
			 version);
		assert_says(first_line);
		assert_says("node 0: 1197312 bytes arrived intact in GPU memory");
		assert_says("node 1: 1197312 bytes arrived intact in GPU memory");
		assert_says(version % 2 ? "by regMrDmaBuf\n" : "by regMr\n");
		assert_int_equal(strstr(command_output, "finalized") != NULL, version >= 11);
	}
	assert_runs("EFASIM_SCENARIO=rough " PROXY "./v12.so");
	assert_says("scenario rough fired");
	assert_runs("PLUGIN_QUIRK=host " PROXY "./v12.so");
	assert_says("node 1: 1197312 bytes arrived intact in host memory");
}

static void a_net_plugin_that_goes_wrong_is_caught(void **state)
{
	static const char *const quirks[][2] = {
		{ "corrupt", "step 2, tag 1: byte 5000, within a message of 8193, is" },
		{ "overrun", "step 2, tag 1: byte 8193, beyond a message of 8193, is 0xef" },
		{ "size", "step 2, tag 1: 8193 bytes were sent, but test reports 8194" },
	};

	build_plugin(12);
	for (size_t i = 0; i < COUNT_OF(quirks); i++) {
		assert_int_equal(shell("PLUGIN_QUIRK=%s " PROXY "./v12.so", quirks[i][0]), 1);
		assert_says(quirks[i][1]);
	}
	assert_int_equal(shell("PLUGIN_QUIRK=stall " PROXY "-t 1 ./v12.so"), 1);
	assert_says("the transfer made no progress for 1 s, with 0 steps sent and 0 received");
}

static void the_proxy_names_what_is_wrong_with_its_arguments(void **state)
{
	build_plugin(12);
	assert_int_equal(shell(PROXY "-a 9 ./v12.so"), 1);
	assert_says("./v12.so has no ncclNetPlugin_vN with N from 9 to 9");
	assert_int_equal(shell(PROXY "-d 1 ./v12.so"), 1);
	assert_says("there is no device 1: the plugin has 1");
	assert_int_equal(shell(PROXY "./absent.so"), 1);
	assert_says("./absent.so: cannot open");
	assert_int_equal(shell("./nccl_proxy -a 5 ./v12.so"), 2);
	assert_says("-a takes a number from 6 to 12, not '5'");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_users_test_injects_a_fault_with_no_launcher),
		cmocka_unit_test(
			a_kv_cache_arrives_though_a_nic_is_lost_and_the_receiver_is_killed),
		cmocka_unit_test(a_program_from_nvcc_sends_a_gpu_buffer),
		cmocka_unit_test(each_version_of_a_net_plugin_moves_gpu_bytes),
		cmocka_unit_test(a_net_plugin_that_goes_wrong_is_caught),
		cmocka_unit_test(the_proxy_names_what_is_wrong_with_its_arguments),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
