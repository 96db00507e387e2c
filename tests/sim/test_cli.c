// SPDX-License-Identifier: BSD-2-Clause
/* The efasim command, and programs from elsewhere that run under it. */
#include "support/harness.h"

#include <signal.h>
#include <sys/wait.h>

static void a_mistake_is_named_with_the_nearest_cure_and_nothing_starts(void **state)
{
	static const char *const mistakes[][2] = {
		{ "--profil p5", "unknown option '--profil'; did you mean '--profile'?" },
		{ "--profile p5,p4e", "unknown profile 'p4e'; did you mean 'p4d'?" },
		{ "--profile trn1",
		  "'trn1'; the known ones are c5n, g4dn, g5, g6, hpc6a, p3dn, p4d, p5, " },
		{ "--profile trn1.32xlarge", "'trn1.32xlarge'; the known ones are c5n, " },
		{ "--timeout 5m", "--timeout: '5m' is not a whole number" },
		{ "--stats=no/such.svg", "cannot write 'no/such.svg'" },
		{ "--stats=t.png", "the known ones are table, json, traffic, FILE.svg" },
		{ "--provider stokc", "did you mean 'stock'?" },
		{ "--fault no-p2pp", "unknown fault 'no-p2pp'; did you mean 'no-p2p'?" },
		{ "--fault reorder:dept=3", "unknown key 'dept'; did you mean 'depth'?" },
		{ "--fault fail:call=cuMemAloc", "did you mean 'cuMemAlloc'?" },
		{ "--fault delay", "'us' is missing" },
		{ "--nodes 0", "--nodes: '0' is out of range" },
		{ "--node 1 --nodes 2", "not both" },
		{ "--check=leek", "unknown check 'leek'; did you mean 'leak'?" },
		{ "--stats=jsno", "did you mean 'json'?" },
		{ "--in-process 2 --nodes 2", "not both" },
		{ "--trace-limit 5", "--trace-limit: '5' is out of range" },
		{ "--scenario missing.ini", "cannot read scenario 'missing.ini'" },
		{ "--seed x", "seed: 'x' is not a whole number" },
		{ "--cluster /dev/null", "as the cluster's folder" },
		{ "--profile missing.ini", "cannot read profile 'missing.ini'" },
	};

	for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
		assert_int_equal(shell("efasim run %s -- echo started", mistakes[i][0]), 2);
		assert_says(mistakes[i][1]);
		assert_null(strstr(command_output, "started"));
	}
	assert_int_equal(shell("efasim rnu"), 2);
	assert_says("did you mean 'run'?");
}

static void each_command_gives_its_usage_for_either_spelling_of_help(void **state)
{
	static const char *const commands[] = { "run",	  "sweep",   "status",	 "fault",
						"trace",  "faults",  "profiles", "env",
						"doctor", "inspect", "selftest", "capture" };

	for (size_t i = 0; i < 2 * COUNT_OF(commands); i++) {
		assert_int_equal(shell("efasim %s %s", commands[i / 2], i % 2 ? "-h" : "--help"),
				 0);
		assert_says("usage: efasim ");
	}
}

static void the_commands_status_and_signals_pass_through(void **state)
{
	assert_int_equal(shell("efasim run -- sh -c 'exit 7'"), 7);
	assert_int_equal(
		shell("efasim run --nodes 3 -- sh -c 'exit $((EFASIM_NODE == 1 ? 5 : 0))'"), 5);
	assert_int_equal(shell("exec efasim run --nodes 2 -- sh -c 'kill -USR1 $$'"),
			 128 + SIGUSR1);
	assert_int_equal(shell("efasim run -- ./no-such-program"), 127);
	assert_int_equal(
		shell("rm -f ready*; efasim run --nodes 2 -- sh -c 'trap \"exit 9\" TERM; touch ready$EFASIM_NODE; "
		      "while :; do sleep 0.05; done' & "
		      "until [ -e ready0 ] && [ -e ready1 ]; do sleep 0.01; done; kill $!; wait $!"),
		9);
}

/* The time limit of every scenario depends on this inheritance. */
static void an_alarm_that_the_launcher_inherits_reaches_the_command(void **state)
{
	int status;

	if (!fork_or_fail()) {
		alarm(2);
		execlp("efasim", "efasim", "run", "--nodes", "1", "--", "sleep", "30", NULL);
		_exit(127);
	}
	wait(&status);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
}

static void the_users_own_libraries_stay_in_force(void **state)
{
	assert_runs("LD_LIBRARY_PATH=/mine LD_PRELOAD=libm.so.6 efasim run -- sh -c "
		    "'echo \"$LD_LIBRARY_PATH|$LD_PRELOAD|${EFASIM_NODE-unset}\"'");
	assert_says(":/mine|");
	assert_says("libm.so.6:/");
	assert_says("|unset");
}

static void each_node_gets_its_profile_and_a_gid_of_its_own(void **state)
{
	assert_runs(
		"efasim run --nodes 2 --profile c5n,p6-b200 -- sh -c 'fi_info -p efa -t FI_EP_RDM -v >info$EFASIM_NODE' && "
		"grep -c 'device_id: 0xefa0' info0; grep -c 'device_id: 0xefa3' info1; grep -h -m1 'address: EFA' info0 info1");
	assert_says("EFA-fe80::efa:ff:fe00:0\n");
	assert_says("EFA-fe80::efa:ff:fe00:1\n");
	assert_null(strstr(command_output, "\n0\n"));
	assert_int_not_equal(command_output[0], '0');
}

static void every_profile_is_listed_and_prints_as_a_file_that_gives_it_back(void **state)
{
	assert_runs("efasim profiles | cut -d' ' -f1 | tr '\\n' ' '");
	assert_says("c5n g4dn g5 g6 hpc6a p3dn p4d p5 p5en p6-b200");
	assert_runs(
		"for name in c5n g4dn g5 g6 hpc6a p3dn p4d p5 p5en p6-b200; do efasim profiles $name >copy.ini && "
		"efasim profiles copy.ini | cmp - copy.ini || exit; done; efasim profiles hpc6a");
	assert_says("part = 0xefa1 (assumed)");
}

static void a_profile_may_be_saved_as_people_save_them(void **state)
{
	assert_runs(
		"printf '\\357\\273\\277[Profile]\\r\\n  format = 1\\r\\nBASE=p4d ; why not\\r\\n\\r\\n[limits]\\r\\n"
		"\\tMR-Size = 8 MiB' >mine.ini && efasim profiles mine.ini");
	assert_says("mr_size = 8M ");
	assert_says("count = 4 ");
	assert_int_equal(
		shell("printf '[profile]\\nformat=1\\nbase=p5\\n[nic]\\ncont=2\\n' >bad.ini; efasim profiles bad.ini"),
		2);
	assert_says("bad.ini:5: unknown key 'nic.cont'; did you mean 'nic.count'?");
	assert_int_equal(
		shell("printf '[profile]\\nformat=3\\n' >new.ini; efasim profiles new.ini"), 2);
	assert_says("format 3 needs a newer efasim");
}

/* A whole profile of format 1, with none of the keys that it has gained since. */
static void a_profile_of_the_first_release_opens_whole(void **state)
{
	assert_runs(
		"printf '[profile]\\nformat = 1\\n[nic]\\ncount = 2\\npart = 0xefa2\\ngbps = 200\\nrdma_read = yes\\n"
		"rdma_write = yes\\nunsolicited_write = yes (assumed)\\n[limits]\\nmtu = 8928\\ninline = 32\\n"
		"rdma_size = 1G\\nsend_queue = 8\\nreceive_queue = 32768\\nsend_sges = 2\\nreceive_sges = 3\\n"
		"qps = 256\\ncqs = 512\\ncq_entries = 32768\\npds = 256\\nmrs = 262144\\nmr_size = 192G\\nahs = 1024\\n"
		"[timing]\\nlatency_us = 16\\nrnr_delay_us = 50\\ntimeout_ms = 1000\\n' >first.ini && "
		"efasim profiles first.ini");
	assert_says("send_queue = 8 ");
	assert_says("wide_inline = 0 (assumed)");
	assert_says("cq_doorbell = yes (assumed)");
	/* A profile may also set a send queue below its base profile's least depth. */
	assert_runs(
		"printf '[profile]\\nformat=1\\nbase=p5en\\n[limits]\\nsend_queue=8\\n' >small.ini && "
		"efasim run --nodes 1 --profile small.ini -- efakit-demo");
}

static void the_real_verbs_run_or_the_launcher_says_what_to_install(void **state)
{
	assert_runs(
		"efasim run --verbs real -- sh -c 'ibv_devinfo -d rdmap16s0 && ldd $(command -v ibv_devinfo)'");
	assert_says("PORT_ACTIVE");
	assert_null(strstr(command_output, "sim/libibverbs"));
	assert_int_equal(shell("efasim run --verbs rael -- true"), 2);
	assert_says("did you mean 'real'?");
	if (shell("unshare --map-root-user --mount true"))
		skip_without("user namespaces");
	assert_int_equal(
		shell("unshare --map-root-user --mount sh -c 'mount --bind /dev/null $(realpath %s/libefa.so.1) && efasim run --verbs real -- true'",
		      verbs_folder(SYSTEM_VERBS)),
		2);
	assert_says("install ibverbs-providers");
}

static void the_next_run_removes_what_a_killed_one_left(void **state)
{
	assert_runs(
		"setsid efasim run --cluster shared --fault delay:us=100000000 -- efakit-demo & "
		"until ls shared/efasim.state/process-* >/dev/null 2>&1; do sleep 0.01; done; kill -9 -$!; wait; "
		"ls shared/efasim.state | grep -q process || exit; "
		"for try in $(seq 50); do efasim run --cluster shared -- true; test -e shared/efasim.state || break; sleep 0.1; done; ls shared");
	assert_says("efasim.cluster\n");
	assert_null(strstr(command_output, "efasim.state"));
	assert_runs("efasim run --nodes 1 -- sh -c 'echo $EFASIM_CLUSTER >where; kill -9 $PPID'; "
		    "efasim run -- true; test ! -e $(cat where)");
}

static void the_demo_shows_both_paths_and_can_be_traced(void **state)
{
	assert_runs("efasim run -- efakit-demo");
	assert_says("P2P is supported");
	assert_says("GPUDirect, RDMA read");
	assert_null(strstr(command_output, "bounce buffers"));
	assert_runs(
		"efasim run --fault no-p2p --trace trace.json -- efakit-demo && grep -c '\"name\":\"HANDSHAKE\"' trace.json");
	assert_says("P2P is unsupported");
	assert_says("bounce buffers");
	assert_null(strstr(command_output, "GPUDirect"));
}

/* The pipe stays open for as long as node 1 lives. */
static void the_demos_second_node_ends_when_the_first_fails(void **state)
{
	assert_runs(
		"efasim run --fault kill:node=0,after=20 -- efakit-demo 2>&1 | timeout 100 cat");
	assert_says("fired 1 time");
}

/* Starts @program as a server on node 0 and, once it listens, as a client of that on node 1. */
static void run_pair(const char *provider, const char *program, const char *server_port,
		     const char *client_port)
{
	const int port = free_port();

	assert_runs(
		"run='timeout 100 efasim run --cluster pair --provider %s'; "
		"$run --node 0 -- %s %s %d >server.log 2>&1 & "
		"until grep -qi ':%04x 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do kill -0 $! || exit; sleep 0.01; done; "
		"$run --node 1 -- %s %s %d 127.0.0.1 && wait $!",
		provider, program, server_port, port, port, program, client_port, port);
}

static void run_pingpong(const char *provider, const char *prefix)
{
	char program[512];

	need_program("fi_pingpong", "libfabric's own programs");
	snprintf(
		program, sizeof(program),
		"env FI_LOG_LEVEL=info FI_LOG_PROV=efa %s%sfi_pingpong -p efa -e rdm -S all -c -I 4",
		prefix, *prefix ? "/bin/" : "");
	run_pair(provider, program, "-B", "-P");
	assert_runs(
		"grep -m1 'efakit .* opened fabric' server.log; grep -c '^6m  *4  *=4' server.log");
	assert_int_equal(strstr(command_output, "opened fabric efa") != NULL,
			 !strcmp(provider, "efakit"));
}

static void stock_passes_fi_pingpong_on_the_systems_libfabric(void **state)
{
	run_pingpong("stock", "");
}

static void stock_passes_fi_pingpong_on_libfabric_1_22(void **state)
{
	run_pingpong("stock", libfabric_prefix(LIBFABRIC_1_22));
}

static void ours_passes_fi_pingpong_on_the_systems_libfabric(void **state)
{
	run_pingpong("efakit", "");
}

static void ours_passes_fi_pingpong_on_libfabric_1_22(void **state)
{
	run_pingpong("efakit", libfabric_prefix(LIBFABRIC_1_22));
}

static void ibv_devinfo_describes_the_device(void **state)
{
	need_program("ibv_devinfo", "rdma-core's own programs");
	assert_runs("efasim run --profile p4d -- ibv_devinfo -v");
	assert_says("hca_id:\trdmap22s0");
	assert_says("0x1d0f");
	assert_says("PORT_ACTIVE");
}

static void perftest_sends_and_reads_over_srd(void **state)
{
	need_program("ib_send_lat", "perftest");
	run_pair("stock", "ib_send_lat -c SRD -x 0 -F", "-p", "-p");
	assert_says("t_typical");
	run_pair("stock", "ib_read_bw -c SRD -x 0 -F", "-p", "-p");
	assert_says("BW average");
}

static void with_no_device_the_provider_offers_nothing(void **state)
{
	assert_runs("printf '[profile]\\nformat=1\\nbase=p5\\n[nic]\\ncount=0\\n' >none.ini; "
		    "efasim run --profile none.ini -- sh -c '! fi_info -p efa && fi_info -p tcp'");
}

static void our_variables_are_listed_and_a_bad_value_is_named(void **state)
{
	assert_runs("efasim run -- fi_info -g FI_EFA_RUNT_SIZE");
	assert_says("ahead of its reads");
	assert_runs("FI_EFA_RUNT_SIZE=lots efasim run -- fi_info -p efa");
	assert_says("FI_EFA_RUNT_SIZE='lots' is not a whole number");
}

static void the_bounce_path_runs_on_a_real_gpu(void **state)
{
	if (shell("nvidia-smi -L | grep GPU"))
		skip_always_without("an NVIDIA GPU");
	assert_runs("efasim run --real-gpu -- efakit-demo");
	assert_says("P2P is unsupported");
	assert_says("Every byte arrived intact");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mistake_is_named_with_the_nearest_cure_and_nothing_starts),
		cmocka_unit_test(each_command_gives_its_usage_for_either_spelling_of_help),
		cmocka_unit_test(the_commands_status_and_signals_pass_through),
		cmocka_unit_test(an_alarm_that_the_launcher_inherits_reaches_the_command),
		cmocka_unit_test(the_users_own_libraries_stay_in_force),
		cmocka_unit_test(each_node_gets_its_profile_and_a_gid_of_its_own),
		cmocka_unit_test(every_profile_is_listed_and_prints_as_a_file_that_gives_it_back),
		cmocka_unit_test(a_profile_may_be_saved_as_people_save_them),
		cmocka_unit_test(a_profile_of_the_first_release_opens_whole),
		cmocka_unit_test(the_real_verbs_run_or_the_launcher_says_what_to_install),
		cmocka_unit_test(the_next_run_removes_what_a_killed_one_left),
		cmocka_unit_test(the_demo_shows_both_paths_and_can_be_traced),
		cmocka_unit_test(the_demos_second_node_ends_when_the_first_fails),
		cmocka_unit_test(stock_passes_fi_pingpong_on_the_systems_libfabric),
		cmocka_unit_test(stock_passes_fi_pingpong_on_libfabric_1_22),
		cmocka_unit_test(ours_passes_fi_pingpong_on_the_systems_libfabric),
		cmocka_unit_test(ours_passes_fi_pingpong_on_libfabric_1_22),
		cmocka_unit_test(ibv_devinfo_describes_the_device),
		cmocka_unit_test(perftest_sends_and_reads_over_srd),
		cmocka_unit_test(with_no_device_the_provider_offers_nothing),
		cmocka_unit_test(our_variables_are_listed_and_a_bad_value_is_named),
		cmocka_unit_test(the_bounce_path_runs_on_a_real_gpu),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
