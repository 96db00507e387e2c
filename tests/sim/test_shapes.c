// SPDX-License-Identifier: BSD-2-Clause
/* The shape of each profile's node, and what other people's programs see of it. */
#include "support/harness.h"

#include <sys/syscall.h>

#define EXIT_NO_HWLOC 77

/* A profile that starts from p5. */
#define FROM_P5(lines) \
	"printf '[profile]\\nformat = 2\\nbase = p5.48xlarge\\n" lines "\\n' >mine.ini; "

/* Prints how many NICs and GPUs sysfs has. */
#define COUNT_DEVICES                                                  \
	"sh -c 'echo nics=$(ls /sys/class/infiniband | wc -l) gpus=$(" \
	"ls /sys/bus/pci/drivers/nvidia | wc -l) listed=$(nvidia-smi -L | wc -l).'"

/* The profiles go by their instance types' full names, and none may lack its facts. */
static void compare_with_facts(const char *means)
{
	int status;

	need_program("python3", "python3");
	status = shell(
		"efasim run --profile $(efasim profiles | grep -o '[^ ]*xlarge' | paste -sd,) "
		"-- python3 '%s/shapes.py' %s",
		tests_folder(), means);
	if (status == EXIT_NO_HWLOC)
		skip_without("hwloc's library");
	if (status)
		fail_msg("%s", command_output);
	assert_says("c5n.18xlarge agrees");
	assert_says("p6-b200.48xlarge agrees");
	assert_null(strstr(command_output, "hwloc"));
}

static void sysfs_has_the_shape_of_each_instance(void **state)
{
	compare_with_facts("sysfs");
}

static void hwloc_has_that_shape_from_the_launchers_file(void **state)
{
	compare_with_facts("hwloc");
}

static void hwloc_finds_that_shape_by_itself(void **state)
{
	compare_with_facts("discovery");
}

static void cuda_and_nvml_have_the_gpus_of_sysfs(void **state)
{
	compare_with_facts("gpus");
}

static void memory_can_be_bound_to_each_numa_node(void **state)
{
	if (syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0))
		skip_always_without("a kernel that allows memory policies");
	need_program("python3", "python3");
	assert_runs("efasim run --profile g4dn,p5 -- python3 '%s/shapes.py' policy",
		    tests_folder());
	assert_says("p5 agrees");
}

static void numactl_takes_the_second_numa_node(void **state)
{
	if (syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0))
		skip_always_without("a kernel that allows memory policies");
	need_program("numactl", "numactl");
	assert_runs("efasim run -- numactl --membind=1 numactl --show");
	assert_says("policy: bind\n");
	assert_says("membind: 1 \n");
}

static void hwloc_accepts_a_numa_node_without_cpus(void **state)
{
	need_program("python3", "python3");
	if (shell("taskset -c $(sed -n 's/^Cpus_allowed_list.*[^0-9]//p' /proc/self/status) "
		  "efasim run --profile p4d -- python3 '%s/shapes.py' hwloc",
		  tests_folder()) == EXIT_NO_HWLOC)
		skip_without("hwloc's library");
	assert_says("p4d agrees");
	assert_null(strstr(command_output, "out-of-order"));
}

static void fewer_gpus_keep_their_nics(void **state)
{
	static const char *const cuts[][2] = {
		{ "p5 --gpus 2", "nics=8 gpus=2 listed=2." },
		{ "p5en --gpus 3", "nics=6 gpus=3 listed=3." },
		{ "p4d --gpus 3", "nics=2 gpus=3 listed=3." },
		{ "g6 --gpus 1", "nics=1 gpus=1 listed=1." },
		{ "c5n,p6-b200 --node 1 --gpus 1", "nics=1 gpus=1 listed=1." },
	};

	for (size_t i = 0; i < COUNT_OF(cuts); i++) {
		assert_runs("efasim run --profile %s -- " COUNT_DEVICES, cuts[i][0]);
		assert_says(cuts[i][1]);
	}
	assert_runs(
		"printf '[scenario]\\nformat = 1\\nprofile = p5.48xlarge\\ngpus = 1\\n' >one.ini; "
		"efasim run --scenario one.ini -- " COUNT_DEVICES);
	assert_says("nics=4 gpus=1 listed=1.");
	assert_int_equal(shell("efasim run --profile g4dn --gpus 2 -- true"), 2);
	assert_says("--gpus: 2 is more than the 1 that profile g4dn has");
	assert_int_equal(shell("efasim run --profile p5.4xlarge -- true"), 2);
	assert_says("did you mean 'p5.48xlarge'?");
}

static void a_profile_of_each_format_opens(void **state)
{
	assert_runs("efasim run --profile '%s/format-1.ini' -- " COUNT_DEVICES "; "
		    "efasim profiles '%s/format-1.ini'",
		    tests_folder(), tests_folder());
	assert_says("nics=16 gpus=8 listed=8.");
	assert_says("pci_roots = 8 x numa=0 bridges=3 gpus=1 nics=2 (assumed)");
	assert_says("instance_type = simulated (assumed)");
	assert_runs(
		"efasim run --profile '%s/format-2.ini' -- efasim capture again.ini; cat again.ini",
		tests_folder());
	assert_says(
		"instance_type = sample.8xlarge\nnuma_nodes = 2\npci_roots = 1 x numa=0 bridges=3 gpus=2 nics=1, "
		"2 x numa=1 bridges=1 gpus=1 nics=0, 1 x numa=none bridges=0 gpus=4 nics=0\n");
	/* A file of format 1 may change the counts of its base. */
	assert_runs(
		"printf '[profile]\\nformat=1\\nbase=p5\\n[nic]\\ncount=2\\n[gpu]\\ncount=2\\n' >two.ini; "
		"efasim profiles two.ini");
	assert_says(
		"= 1 x numa=0 bridges=3 gpus=1 nics=1, 1 x numa=1 bridges=3 gpus=1 nics=1 (assumed)");
}

static void a_shape_may_be_typed_loosely_and_a_wrong_one_is_explained(void **state)
{
	static const char *const mistakes[][2] = {
		{ "pci_roots = 8 x gpus=1 nics=2",
		  "has 16 NICs and 8 GPUs, but 'nic.count' is 32" },
		{ "pci_roots = numa=2 gpus=8 nics=32", "has numa=2, but 'node.numa_nodes' is 2" },
		{ "pci_roots = gpu=8 nics=32", "did you mean 'gpus'?" },
		{ "pci_roots = gpus=8 nics=16 nics=16", "put a comma between two roots" },
		{ "pci_roots = 32 x bridges=8 nics=1, gpus=8", "more than 256 PCI buses" },
		{ "pci_roots = 99 x nics=1", "more than 80 roots" },
		{ "pci_roots = 0 x nics=1", "cannot be there 0 times" },
		{ "bridge_link = 12 GT/s x8", "'12 GT/s x8' is not a PCIe link" },
	};

	assert_runs(FROM_P5("[node]\\npci_roots = 2x NUMA = 1 GPUs = 4  nics=16,\\n"
			    "bridge_link = 8.0gt/s X4") "efasim profiles mine.ini");
	assert_says("pci_roots = 2 x numa=1 bridges=0 gpus=4 nics=16 #");
	assert_says("bridge_link = 8 GT/s x4 ");
	for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
		assert_int_equal(
			shell(FROM_P5("[node]\\n%s") "efasim profiles mine.ini", mistakes[i][0]),
			2);
		assert_says(mistakes[i][1]);
	}
}

static void a_description_may_fill_a_line_in_any_script(void **state)
{
	assert_runs(
		"line=\"$(printf '模拟节点%%.0s' $(seq 50)) #1\"; "
		"printf '[profile]\\nformat = 2\\ndescription = \"%%s\"\\nbase = p5\\n' \"$line\" >long.ini; "
		"efasim profiles long.ini >copy.ini; efasim profiles copy.ini | grep -F \"$line\"");
}

static void nvidia_smi_answers_for_the_node(void **state)
{
	assert_runs("efasim run --profile p4d --node 2 -- sh -c 'nvidia-smi -L; "
		    "nvidia-smi --query-gpu=pci.bus_id,memory.total --format=csv,noheader --id 3'");
	assert_says(
		"GPU 7: NVIDIA A100-SXM4-40GB (UUID: GPU-65666173-696d-0000-0000-000000000207)\n"
		"00000000:12:02.0, 40960 MiB\n");
	assert_int_equal(shell("efasim run -- nvidia-smi -L -i 8"), 6);
	assert_int_equal(shell("efasim run --profile c5n -- nvidia-smi -L"), 9);
	assert_int_equal(shell("efasim run -- nvidia-smi topo -m"), 2);
	assert_says("the simulated nvidia-smi takes -L");
}

static void beside_a_real_gpu_the_node_has_only_its_nics(void **state)
{
	assert_runs(
		"mkdir real && printf '#!/bin/sh\\necho real $*' >real/nvidia-smi && chmod +x real/* && "
		"PATH=$PWD/real:$PATH efasim run --real-gpu -- sh -c 'nvidia-smi -L; "
		"ls /sys/class/infiniband | wc -l; ls $(realpath /sys/class/infiniband/rdmap16s0/device)/../..'"
		" | grep -c '^....:..:...0$\\|^real -L$\\|^32$'");
	assert_says("6\n");
}

static void shell_tools_see_the_node_and_the_host(void **state)
{
	assert_runs(
		"ls /sys /sys/class /sys/devices /sys/class/net/lo/ | sort >host; "
		"efasim run --profile p4d -- sh -c 'ls /sys /sys/class /sys/devices /sys/class/net/lo/ | sort >both; "
		"cd /sys/class/infiniband/rdmap18s0; cat node_guid device/numa_node ports/*/hw_counters/send_wrs; "
		"pwd -P; ls -l device 2>&1; find /sys/devices -name node_guid -o -name ifindex' && "
		"! comm -23 host both | grep . && comm -13 host both");
	assert_says(
		"e000:0001:0000:0100\n0\n0\n/sys/devices/pci0000:12/0000:12:00.0/infiniband/rdmap18s0\n");
	assert_says("device -> ../../../0000:12:00.0\n");
	assert_says("/sys/devices/pci0000:16/0000:16:00.0/infiniband/rdmap22s0/node_guid\n");
	assert_says("/sys/devices/virtual/net/lo/ifindex\n");
	assert_null(strstr(command_output, "ls:"));
}

static void lspci_draws_the_switches(void **state)
{
	need_program("lspci", "pciutils");
	assert_runs("efasim run --profile p5en -- sh -c 'lspci -tvn; lspci -vv -s 10:00.0'");
	assert_says("[0000:0d]---00.0-[0e-17]----00.0-[0f-17]--+-00.0-[10]----00.0  1d0f:efa2");
	assert_says("Speed 32GT/s, Width x8");
}

static void the_cpp_library_sees_the_node(void **state)
{
	need_program("c++", "g++");
	assert_runs(
		"c++ -std=c++17 -o list '%s/list_nics.cpp' && efasim run --profile g6 -- ./list",
		tests_folder());
	assert_says("/sys/devices/pci0000:0d/0000:0d:00.0/0000:0e:00.0/0000:0f:00.0/0000:10:00.0 "
		    "e000:0000:0000:0000\n");
}

static void a_program_with_a_sanitizer_sees_the_node(void **state)
{
	if (!shell("ldd $(command -v efasim) | grep libasan"))
		skip_always_without("a simulator that was built without AddressSanitizer");
	if (shell("cc -fsanitize=thread -pthread -o threads '%s/sysfs_threads.c' && { ./threads; [ $? = 3 ]; }",
		  tests_folder()))
		skip_always_without("a ThreadSanitizer that runs here, on a machine without EFA");
	assert_runs("efasim run -- ./threads");
}

/* Programs that find EC2's name or ids there go on to query its metadata service. */
static void of_dmi_only_the_product_name_is_the_nodes(void **state)
{
	assert_runs(
		"show='grep -rs . /sys/devices/virtual/dmi/id/'; $show | sort >host; "
		"efasim run -- $show 2>/dev/null | sort | comm -13 host - | grep -v :p5.48xlarge$ | wc -l; "
		"efasim run -- cat /sys/class/dmi/id/product_name");
	assert_says("0\np5.48xlarge\n");
	assert_int_equal(command_output[0], '0');
}

/* From there, `rm -r` on the cluster's folder would go on into the host's /sys. */
static void a_walk_of_the_cluster_does_not_lead_into_sys(void **state)
{
	assert_runs(
		"efasim run --cluster walked -- sh -c 'ls /sys/class >/dev/null; find walked -name ifindex; "
		"find walked -name \"view-*\" -prune | wc -l' 2>/dev/null");
	assert_string_equal(command_output, "1\n");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sysfs_has_the_shape_of_each_instance),
		cmocka_unit_test(hwloc_has_that_shape_from_the_launchers_file),
		cmocka_unit_test(hwloc_finds_that_shape_by_itself),
		cmocka_unit_test(cuda_and_nvml_have_the_gpus_of_sysfs),
		cmocka_unit_test(memory_can_be_bound_to_each_numa_node),
		cmocka_unit_test(numactl_takes_the_second_numa_node),
		cmocka_unit_test(hwloc_accepts_a_numa_node_without_cpus),
		cmocka_unit_test(fewer_gpus_keep_their_nics),
		cmocka_unit_test(a_profile_of_each_format_opens),
		cmocka_unit_test(a_shape_may_be_typed_loosely_and_a_wrong_one_is_explained),
		cmocka_unit_test(a_description_may_fill_a_line_in_any_script),
		cmocka_unit_test(nvidia_smi_answers_for_the_node),
		cmocka_unit_test(beside_a_real_gpu_the_node_has_only_its_nics),
		cmocka_unit_test(shell_tools_see_the_node_and_the_host),
		cmocka_unit_test(lspci_draws_the_switches),
		cmocka_unit_test(the_cpp_library_sees_the_node),
		cmocka_unit_test(a_program_with_a_sanitizer_sees_the_node),
		cmocka_unit_test(of_dmi_only_the_product_name_is_the_nodes),
		cmocka_unit_test(a_walk_of_the_cluster_does_not_lead_into_sys),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
