// SPDX-License-Identifier: BSD-2-Clause
/* The commands for real devices, with the simulator in the place of one; and the real libraries. */
#include "support/harness.h"

#include <jansson.h>

#define SMALL_NODE \
	"printf '[profile]\\nformat=1\\nbase=p5\\n[nic]\\ncount=2\\n[gpu]\\ncount=2\\n' >small.ini; "

static void env_switches_the_provider_on_and_stock_is_back_without(void **state)
{
	static const char *const forms[][2] = { { "mpirun", "-x FI_PROVIDER_PATH=/" },
						{ "mpiexec", "-genv FI_PROVIDER_PATH /" },
						{ "slurm", "--export=ALL,FI_PROVIDER_PATH=/" } };

	assert_runs("efasim run --provider stock -- sh -c 'fi_info -p efa | grep -m1 version; "
		    "eval \"$(efasim env)\"; echo then; fi_info -p efa | grep -m1 version'");
	assert_says("then\n    version: 1000.");
	assert_true(strstr(command_output, "version: 1000.") > strstr(command_output, "then"));
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		assert_runs("FI_PROVIDER_PATH=/mine efasim env %s", forms[i][0]);
		assert_says(forms[i][1]);
		assert_says("/provider:/mine\n");
	}
	assert_int_equal(shell("efasim env slrum"), 2);
	assert_says("did you mean 'slurm'?");
}

static void env_adds_its_folder_once_and_keeps_the_users_path(void **state)
{
	static const char *const paths[][2] = { { "$ours-old", "$ours:$ours-old" },
						{ "/stage$ours", "$ours:/stage$ours" },
						{ "@/mine", "@$ours:/mine" },
						{ "@$ours/", "@$ours/" },
						{ "/mine:$ours", "/mine:$ours" } };

	for (size_t i = 0; i < COUNT_OF(paths); i++)
		assert_runs("eval \"$(FI_PROVIDER_PATH= efasim env)\"; ours=$FI_PROVIDER_PATH; "
			    "eval \"$(FI_PROVIDER_PATH=\"%s\" efasim env)\"; "
			    "echo \"$FI_PROVIDER_PATH\"; test \"$FI_PROVIDER_PATH\" = \"%s\"",
			    paths[i][0], paths[i][1]);
}

static void the_launcher_says_when_it_hides_real_devices_or_none_was_used(void **state)
{
	assert_runs("mkdir -p sys/efa sys/class/infiniband/rdmap0s6/device && "
		    "ln -s $PWD/sys/efa sys/class/infiniband/rdmap0s6/device/driver && "
		    "SYSFS_PATH=$PWD/sys efasim run -- true");
	assert_says("own EFA devices are hidden");
	assert_says("no process used the simulated device");
	assert_runs("SYSFS_PATH=$PWD efasim run -- true");
	assert_null(strstr(command_output, "hidden"));
}

static void beside_the_real_libraries_the_provider_loads_and_steps_aside(void **state)
{
	assert_runs("ldd '%s/../provider/libefa-fi.so'", tests_folder());
	if (strstr(command_output, "efakit/sim") || strstr(command_output, "/../sim"))
		skip_always_without("a build for real devices");
	if (!shell("ls /sys/class/infiniband/*"))
		skip_always_without("a machine without RDMA devices");
	if (shell("ls ${CUDA_HOME:-/usr/local/cuda}/lib64/stubs/libcuda.so"))
		skip_without("the CUDA toolkit");
	assert_runs(
		"mkdir stub && ln -s ${CUDA_HOME:-/usr/local/cuda}/lib64/stubs/libcuda.so stub/libcuda.so.1 && "
		"eval \"$(efasim env)\" && export LD_LIBRARY_PATH=$PWD/stub && "
		"LD_PRELOAD=$(ldd $(command -v efasim) | awk '/lib[at]san/ { print $3 }') && export LD_PRELOAD && "
		"LD_BIND_NOW=1 fi_info -l | grep -A1 '^efa:' && ! fi_info -p efa -c FI_HMEM && fi_info -p tcp | head -1");
	assert_says("version: 1000.");
	assert_says("fi_getinfo: -61");
	assert_says("provider: tcp");
}

static void capturing_a_simulated_profile_gives_it_back(void **state)
{
	assert_runs(
		"plain() { efasim profiles $1 | sed 's/ *#.*//; s/ (assumed)//; /^description/d; /^$/d'; }; "
		"for name in c5n g4dn g5 g6 hpc6a p3dn p4d p5 p5en p6-b200; do "
		"efasim run --profile $name -- efasim capture $name.ini || exit; "
		"plain $name >given; plain $name.ini | diff given - || exit; done");
	assert_says("differs in 0 of 23 behaviours");
	assert_int_equal(shell("efasim run -- efasim capture p5.ini"), 2);
	assert_says("p5.ini is there already");
}

static void capture_lists_where_a_device_differs(void **state)
{
	assert_int_equal(shell("efasim run --fault rnr:count=1 -- efasim capture odd.ini"), 1);
	assert_says("a send\n    device:    sender gets status 13, vendor_err 10;");
	assert_says("differs in 1 of");
}

static void selftest_covers_each_nic_with_its_gpu_and_with_stock(void **state)
{
	assert_runs(SMALL_NODE "LD_PRELOAD=%s/lib/libfabric.so.1 efasim run --profile small.ini -- "
			       "efasim selftest >/dev/null; cat efakit-selftest.md",
		    libfabric_prefix(LIBFABRIC_2_6));
	assert_says("| rdmap16s0 | efa, GPU 0, with efakit | 205 operations checked, GPUDirect |");
	assert_says("| rdmap18s0 | efa, GPU 1, with efakit | 205 operations checked, GPUDirect |");
	assert_says("| rdmap18s0 | efa, host, with stock | 211 operations checked");
	assert_says("| rdmap18s0 | efa-direct, host, with stock | 75 operations checked");
	assert_says(" GB/s, stock ");
	assert_says("\n0 failed.");
}

static void selftest_fails_if_gpu_traffic_bounces_where_it_should_not(void **state)
{
	assert_runs("efasim run --profile g4dn -- efasim selftest");
	assert_says("operations checked, bounce buffers");
	assert_int_equal(shell("efasim run --profile g4dn -- efasim selftest --gpudirect yes"), 1);
	assert_says("**FAILED**: this should be GPUDirect");
}

static void selftest_runs_between_two_instances(void **state)
{
	const int port = free_port();

	assert_runs(
		"run='efasim run --cluster two --profile hpc6a'; "
		"$run --node 1 -- efasim selftest --listen 127.0.0.1:%d --report peer.md >/dev/null & "
		"$run --node 0 --stats -- efasim selftest --connect 127.0.0.1:%d && wait $!",
		port, port);
	assert_says("efa, host, with stock | 211 operations checked");
	assert_says("\n0 failed.");
}

static void doctor_names_each_problem_with_its_cure(void **state)
{
	assert_runs("efasim run --profile p4d -- efasim doctor");
	assert_says("rdmap22s0: part 0xefa0, port up, RDMA read; nearest GPU 6");
	assert_says("efakit 1000.1 on libfabric");
	assert_says("GPU 0: GPUDirect");
	assert_runs("efasim run --profile g4dn --provider stock -- efasim doctor");
	assert_says("GPU 0 uses bounce buffers");
	assert_says("eval \"$(efasim env)\"");
	assert_int_equal(shell("ulimit -l 64; efasim run -- efasim doctor"), 1);
	assert_says(
		"64 KiB is too little for an endpoint\n                      cure: `ulimit -l unlimited`");
}

static void without_a_device_the_commands_say_so(void **state)
{
	if (!shell("ls /sys/class/infiniband/*"))
		skip_always_without("a machine without RDMA devices");
	assert_runs("efasim doctor");
	assert_says("there is no EFA here");
	assert_says("efakit 1000.1 on libfabric");
	assert_int_equal(shell("efasim selftest"), 2);
	assert_says("there is no EFA device here");
	assert_int_equal(shell("efasim capture none.ini"), 2);
	assert_says("there is no EFA device here");
}

/* Runs a command that prints a JSON report, and checks its exit status and the report's head. */
static json_t *run_for_report(const char *command, int exit_status, int problems)
{
	int format, counted;
	json_t *report;

	if (shell("%s >report.json", command) != exit_status)
		fail_msg("expected exit status %d:\n%s", exit_status, command_output);
	report = json_load_file("report.json", 0, NULL);
	assert_int_equal(json_unpack(report, "{si si}", "format", &format, "problems", &counted),
			 0);
	assert_int_equal(format, 1);
	assert_int_equal(counted, problems);
	return report;
}

static bool has_members(json_t *object, json_t *members)
{
	const char *key;
	json_t *value;

	json_object_foreach(members, key, value)
		if (!json_equal(json_object_get(object, key), value))
			return false;
	return true;
}

/* Returns the first check with that name, status and at least those facts. In @facts, ' means ". */
static json_t *assert_check(json_t *report, const char *name, const char *status, const char *facts)
{
	json_t *head = json_pack("{ss ss}", "check", name, "status", status);
	json_t *wanted, *check, *found = NULL;
	char text[256];
	size_t i;

	snprintf(text, sizeof(text), "%s", facts);
	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';
	wanted = json_loads(text, 0, NULL);
	assert_non_null(wanted);
	json_array_foreach(json_object_get(report, "checks"), i, check)
		if (!found && has_members(check, head) &&
		    has_members(json_object_get(check, "facts"), wanted))
			found = check;
	if (!found)
		fail_msg("no check %s is %s with %s in:\n%s", name, status, facts,
			 json_dumps(report, JSON_INDENT(1)));
	if (!strcmp(status, "problem"))
		assert_true(json_is_string(json_object_get(found, "cure")));
	json_decref(wanted);
	json_decref(head);
	return found;
}

static void doctor_reports_a_healthy_node_as_json(void **state)
{
	json_t *report = run_for_report("efasim run --profile p4d -- efasim doctor --json", 0, 0);

	assert_check(report, "device", "ok",
		     "{'nic': 'rdmap22s0', 'part': 61344, 'port_up': true, 'rdma_read': true, "
		     "'rdma_write': false, 'nearest_gpu': 6}");
	assert_check(report, "libfabric", "ok", "{'outcome': 'succeeded'}");
	assert_check(report, "provider", "ok", "{'provider': 'efakit', 'version': '1000.1'}");
	assert_check(report, "selection", "ok", "{'provider': 'efakit'}");
	assert_check(report, "P2P", "ok", "{'gpu': 0, 'path': 'gpudirect'}");
	json_decref(report);
}

static void doctor_reports_a_faulty_node_as_json(void **state)
{
	json_t *report = run_for_report(
		"ulimit -l 64; efasim run --provider stock --fault no-p2p -- efasim doctor --json",
		1, 1);

	assert_check(report, "memlock", "problem", "{'bytes': 65536}");
	assert_check(report, "selection", "note", "{'provider': 'stock'}");
	assert_check(report, "P2P", "note", "{'gpu': 0, 'path': 'bounce'}");
	json_decref(report);

	report =
		run_for_report("efasim run --fault fail:call=reg_mr -- efasim doctor --json", 1, 2);
	assert_check(report, "provider", "problem", "{'outcome': 'failed'}");
	assert_check(report, "P2P", "problem", "{'outcome': 'failed'}");
	json_decref(report);
}

static void doctor_still_reports_when_libfabric_does_not_load(void **state)
{
	json_t *report = run_for_report(
		"mkdir broken && : >broken/libfabric.so.1 && "
		"LD_LIBRARY_PATH=$PWD/broken efasim run --profile hpc6a -- efasim doctor --json",
		1, 2);

	assert_check(report, "device", "ok", "{'nearest_gpu': null}");
	assert_check(report, "libfabric", "problem", "{'outcome': 'not-started'}");
	assert_check(report, "provider", "problem", "{'outcome': 'not-started'}");
	json_decref(report);
}

static void doctor_finds_an_efa_that_verbs_cannot_open(void **state)
{
	json_t *report;

	if (!shell("ls /sys/class/infiniband/*"))
		skip_always_without("a machine without RDMA devices");
	assert_runs("mkdir -p pci/bus/pci/devices/0000:10:00.0 && "
		    "echo 0xefa1 >pci/bus/pci/devices/0000:10:00.0/device");
	report = run_for_report("SYSFS_PATH=$PWD/pci efasim doctor --json", 1, 1);
	assert_check(report, "devices", "problem", "{'on_pci_bus': true}");
	json_decref(report);
}

static void libfabrics_log_changes_no_verdict_of_the_doctor(void **state)
{
	assert_runs("FI_LOG_LEVEL=info efasim run --profile g4dn -- efasim doctor 2>doctor.log");
	assert_says("ok       provider ");
	assert_runs("grep -q libfabric: doctor.log");
}

static void selftest_reports_a_healthy_node_as_json(void **state)
{
	json_t *report =
		run_for_report("efasim run --profile g4dn -- efasim selftest --json", 0, 0);
	json_t *bandwidth;
	double rate = 0;

	assert_string_equal(json_string_value(json_object_get(report, "instance")), "g4dn");
	assert_check(report, "data", "ok",
		     "{'nic': 'rdmap16s0', 'fabric': 'efa', 'gpu': null, 'peer': 'stock', "
		     "'operations': 211, 'path': 'host', 'outcome': 'succeeded'}");
	assert_check(report, "data", "ok", "{'gpu': 0, 'peer': 'efakit', 'path': 'bounce'}");
	bandwidth = assert_check(report, "bandwidth", "ok", "{'gpu': null}");
	json_unpack(bandwidth, "{s{s{sF}}}", "facts", "efakit", "gigabytes_per_second", &rate);
	assert_true(rate > 0);
	json_decref(report);
	assert_runs("grep -x '0 failed.' efakit-selftest.md");
}

static void selftest_reports_checks_that_fail_crash_or_hang(void **state)
{
	static const struct {
		const char *fault, *options, *facts, *text;
	} cases[] = {
		{ "status:code=2", "", "{'peer': 'efakit', 'outcome': 'failed'}",
		  "**FAILED**: an operation failed: " },
		{ "kill", "", "{'peer': 'efakit', 'outcome': 'crashed'}",
		  "**FAILED**: it crashed" },
		{ "hold", "--timeout 2", "{'peer': 'efakit', 'outcome': 'hung'}",
		  "**FAILED**: it hung" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		char command[512];
		json_t *report;

		snprintf(
			command, sizeof(command),
			"LD_PRELOAD=%s/lib/libfabric.so.1 efasim run --profile hpc6a --fault %s -- "
			"efasim selftest --json %s",
			libfabric_prefix(LIBFABRIC_2_6), cases[i].fault, cases[i].options);
		report = run_for_report(command, 1, 4);
		assert_check(report, "data", "problem", cases[i].facts);
		assert_check(report, "bandwidth", "note", "{}");
		json_decref(report);
		assert_runs("cat efakit-selftest.md");
		assert_says(cases[i].text);
		assert_says("\n4 failed.");
	}
}

static void the_commands_refuse_what_they_do_not_understand(void **state)
{
	assert_int_equal(shell("efasim selftest --gpudirect maybe"), 2);
	assert_says("'--gpudirect maybe' is not understood");
	assert_int_equal(shell("efasim selftest --connect 4000"), 2);
	assert_says("'--connect 4000' is not understood");
	assert_int_equal(shell("efasim selftest --timeout=0"), 2);
	assert_says("'--timeout=0' is not understood");
	assert_int_equal(shell("efasim doctor --jsn"), 2);
	assert_says("usage: efasim doctor");
	assert_int_equal(shell("efasim run -- efasim selftest --report no/such/folder"), 2);
	assert_says("cannot create no/such/folder");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(env_switches_the_provider_on_and_stock_is_back_without),
		cmocka_unit_test(env_adds_its_folder_once_and_keeps_the_users_path),
		cmocka_unit_test(the_launcher_says_when_it_hides_real_devices_or_none_was_used),
		cmocka_unit_test(beside_the_real_libraries_the_provider_loads_and_steps_aside),
		cmocka_unit_test(capturing_a_simulated_profile_gives_it_back),
		cmocka_unit_test(capture_lists_where_a_device_differs),
		cmocka_unit_test(selftest_covers_each_nic_with_its_gpu_and_with_stock),
		cmocka_unit_test(selftest_fails_if_gpu_traffic_bounces_where_it_should_not),
		cmocka_unit_test(selftest_runs_between_two_instances),
		cmocka_unit_test(doctor_names_each_problem_with_its_cure),
		cmocka_unit_test(without_a_device_the_commands_say_so),
		cmocka_unit_test(doctor_reports_a_healthy_node_as_json),
		cmocka_unit_test(doctor_reports_a_faulty_node_as_json),
		cmocka_unit_test(doctor_still_reports_when_libfabric_does_not_load),
		cmocka_unit_test(doctor_finds_an_efa_that_verbs_cannot_open),
		cmocka_unit_test(libfabrics_log_changes_no_verdict_of_the_doctor),
		cmocka_unit_test(selftest_reports_a_healthy_node_as_json),
		cmocka_unit_test(selftest_reports_checks_that_fail_crash_or_hang),
		cmocka_unit_test(the_commands_refuse_what_they_do_not_understand),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
