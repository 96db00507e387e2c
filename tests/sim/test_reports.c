// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the launcher says of a run that fails, hangs or meets a limit, and of its traffic. With the
 * option --as, this program is the job that the tests run.
 */
#include "support/nic.h"
#include "support/node.h"

#include <signal.h>
#include <sys/wait.h>

#define JOB "--profile one.ini -- \"$JOB\" --as "
#define MOST_PORTS 12

static struct port ports[MOST_PORTS];

/* Opens a port on each node of the process, and connects each to the next. */
static void open_ring(int count)
{
	for (int i = 0; i < count; i++) {
		ports[i] = (struct port){ .nic = i, .finite_retries = true };
		port_open(&ports[i]);
	}
	for (int i = 0; i < count; i++)
		port_connect(&ports[i], &ports[(i + 1) % count].name);
}

/* Each operation has a size that shows in a sum. A killed process closes nothing. */
static int job_of_each_operation(void)
{
	open_ring(2);
	port_receive(&ports[1], 0, 100);
	OK(port_run(&ports[0], SEND(.length = 1)) || port_await(&ports[1]).vendor_err);
	OK(port_run(&ports[0], WRITE(.length = 20)) || port_run(&ports[0], READ(.length = 300)));
	OK(port_run(&ports[1], WRITE(.length = 4000)));
	assert_int_equal(port_run(&ports[1], WRITE(.length = 50000, .rkey = 999)), 7);
	return raise(SIGKILL);
}

/* Two queue pairs of one NIC refuse a write each. */
static int job_refused_twice(void)
{
	open_ring(2);
	ports[2] = (struct port){ .nic = 1 };
	port_open(&ports[2]);
	port_connect(&ports[2], &ports[0].name);
	for (int peer = 1; peer <= 2; peer++) {
		port_connect(&ports[0], &ports[peer].name);
		assert_int_equal(port_run(&ports[0], WRITE(.length = 1, .rkey = 999)), 7);
	}
	return 1;
}

static int job_in_a_ring(void)
{
	open_ring(MOST_PORTS);
	for (int i = 0; i < MOST_PORTS; i++) {
		port_receive(&ports[(i + 1) % MOST_PORTS], 0, MTU);
		OK(port_post(&ports[i], SEND(.length = 100 + (size_t)i)));
	}
	return 0;
}

/* Exits with @status after one request of each kind, and then many sends that get RNR. */
static int job_with_errors(int status)
{
	open_ring(2);
	port_run(&ports[0], READ(.length = 8, .rkey = 999));
	port_run(&ports[0], WRITE(.length = 8));
	for (int i = 0; i < 2; i++)
		port_run(&ports[1], SEND(.length = 8));
	return status;
}

/* Node 1 tells its name and posts a request. Once it has ended, node 0 writes to it. */
static int job_with_a_peer_that_ends(void)
{
	struct port *port = ports;
	struct port_name name;
	int ends[2];

	OK(pipe(ends));
	if (!fork_or_fail()) {
		setenv("EFASIM_NODE", "1", 1);
		port_open(port);
		port_connect(port, &port->name);
		assert_int_equal(write(ends[1], &port->name, sizeof(name)), sizeof(name));
		_exit(port_post(port, WRITE(.length = 8)));
	}
	port_open(port);
	assert_int_equal(read(ends[0], &name, sizeof(name)), sizeof(name));
	port_connect(port, &name);
	wait(NULL);
	return port_run(port, WRITE(.length = 8)) != 0;
}

static int job_that_waits_for_a_write(void)
{
	open_ring(2);
	OK(port_post(&ports[0], WRITE(.length = 8)));
	fclose(fopen("posted", "w"));
	return pause();
}

static int job_that_opens_every_nic(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (int i = 0; devices && devices[i]; i++) {
		struct ibv_context *context = ibv_open_device(devices[i]);

		if (!context || !ibv_create_comp_channel(context))
			return 1;
	}
	return !devices || !*devices;
}

/* Two copies pass their names through files, and node 0 writes to node 1 and reads that back. */
static int job_in_a_container(void)
{
	const bool is_first = !strcmp(getenv("EFASIM_NODE") ?: "", "0");
	struct port *port = ports;
	struct port_name name;
	FILE *file = fopen(is_first ? "name0" : "name1", "w");

	port_open(port);
	OK(fwrite(&port->name, sizeof(name), 1, file) != 1 || fflush(file));
	for (size_t count = 0; !count; usleep(1000))
		if ((file = fopen(is_first ? "name1" : "name0", "r")))
			count = fread(&name, sizeof(name), 1, file), fclose(file);
	port_connect(port, &name);
	port_receive(port, 2 * MIB, 8);
	if (!is_first) {
		OK(port_run(port, SEND(.length = 8)) || port_await(port).vendor_err);
		assert_pattern(port->memory, MIB, 1);
		return 0;
	}
	OK(port_await(port).vendor_err);
	fill_pattern(port->memory, MIB, 1);
	OK(port_run(port, WRITE(.length = MIB)) ||
	   port_run(port, READ(.offset = MIB, .length = MIB)));
	assert_pattern(port->memory + MIB, MIB, 1);
	return port_run(port, SEND(.length = 8)) != 0;
}

static int be_job(const char *name)
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	if (!strcmp(name, "operations"))
		return job_of_each_operation();
	if (!strcmp(name, "ring"))
		return job_in_a_ring();
	if (!strcmp(name, "failing") || !strcmp(name, "recovering"))
		return job_with_errors(!strcmp(name, "failing"));
	if (!strcmp(name, "refused"))
		return job_refused_twice();
	if (!strcmp(name, "bereaved"))
		return job_with_a_peer_that_ends();
	if (!strcmp(name, "waiting"))
		return job_that_waits_for_a_write();
	if (!strcmp(name, "greedy"))
		return job_that_opens_every_nic();
	return job_in_a_container();
}

static void a_failed_run_lists_the_last_errors_with_the_faults_behind_them(void **state)
{
	assert_int_equal(
		shell("efasim run --in-process 2 --fault partition:op=write --fault delay:us=1 " JOB
		      "failing"),
		1);
	assert_says(
		"efasim: the NICs' last errors, of 4 in all:\n"
		"efasim:   node 0 nic 0 qp 0: write to node 1 nic 0 qp 0: the peer stopped answering (status 13), caused by fault partition:op=write\n"
		"efasim:   node 0 nic 0 qp 0: read to node 1 nic 0 qp 0: bad remote key or range (status 7)\n"
		"efasim:   node 1 nic 0 qp 0: send to node 0 nic 0 qp 0, 2 times: receiver not ready (status 10)\n");
	/* An outage that has ended is not the cause of what follows it. */
	assert_int_equal(
		shell("efasim run --in-process 2 --fault nic-down:count=1 --fault rnr:count=1 " JOB
		      "failing"),
		1);
	assert_says("bad remote key or range (status 7)\n");
	assert_says("receiver not ready (status 10), caused by fault rnr:count=1\n");
	assert_says("receiver not ready (status 10)\n");
	assert_int_equal(shell("efasim run --in-process 2 " JOB "refused"), 1);
	assert_says("write to node 1 nic 0 qp 0: bad remote key or range (status 7)\n");
	assert_says("write to node 1 nic 0 qp 1: bad remote key or range (status 7)\n");
	assert_runs("efasim run --in-process 2 " JOB "recovering");
	assert_null(strstr(command_output, "last errors"));
}

static void a_peer_that_a_fault_killed_is_named_as_the_cause(void **state)
{
	assert_int_equal(shell("efasim run --nodes 1 --fault kill:node=1 " JOB "bereaved"), 1);
	assert_says("no such queue pair (status 9), caused by fault kill:node=1\n");
}

/*
 * One process ignores SIGTERM, and one has left its parent, session and process group. The shell's
 * own background job is not the run's. The job is already waiting when the time starts to run.
 */
static void timeout_prints_the_status_and_ends_the_whole_job_and_nothing_else(void **state)
{
	assert_int_equal(
		shell("efasim run --cluster hung --in-process 2 --fault hold " JOB
		      "waiting >/dev/null 2>&1 & echo $! >other; "
		      "until [ -e posted ]; do sleep 0.01; done; "
		      "exec efasim run --cluster hung --timeout 1 -- sh -c '(setsid sleep 100 & echo $! >pids); "
		      "trap \"\" TERM; sleep 100 & echo $! $$ >>pids; kill -STOP $$' >output"),
		124);
	assert_says("efasim: the run has not ended after 1 s, so --timeout ends it\n");
	assert_says("1 of 256 sends in flight");
	assert_says("repeat it with: efasim run --seed 0 --cluster hung --timeout 1 -- sh");
	assert_runs(
		"test ! -s output && for pid in $(cat pids); do test ! -e /proc/$pid || exit; done; "
		"efasim status --cluster hung; status=$?; kill $(cat other); exit $status");
	assert_int_equal(shell("efasim run --timeout 100 -- sh -c 'exit ${EFASIM_TIMEOUT-7}'"), 7);
}

static void stats_give_the_bytes_between_each_pair_of_nodes(void **state)
{
	assert_int_equal(shell("efasim run --in-process 2 --stats=traffic " JOB "operations"),
			 128 + SIGKILL);
	assert_says("BYTES FROM \\ TO              NODE 0       NODE 1\n"
		    "NODE 0                            0           21\n"
		    "NODE 1                         4300            0\n");
	shell("efasim run --stats=json -- sh -c 'for i in 1 2; do efasim run --in-process 2 " JOB
	      "operations; done'");
	assert_says(
		"\"traffic\":[{\"from\":0,\"to\":1,\"bytes\":42},{\"from\":1,\"to\":0,\"bytes\":8600}]");
	assert_runs("efasim run --in-process %d --stats=ring.svg " JOB "ring", MOST_PORTS);
	assert_says("FROM NODE   TO NODE            BYTES\n        0         1              100\n");
	assert_says("       11         0              111\n");
	assert_runs("grep -c '<title>node' ring.svg; grep -o '<title>node 10 [^<]*' ring.svg");
	assert_string_equal(command_output, "12\n<title>node 10 to node 11: 110 bytes\n");
	assert_runs("efasim run --stats=none.svg -- true");
	/* The smallest picture holds its caption, at 7 pixels for each letter. */
	assert_runs(
		"awk -F '[\"<>]' '/^<svg/ { width = $5 } /Bytes through/ { end = $3 + 7 * length($11) } "
		"END { exit !(end > 300 && end <= width) }' none.svg");
	need_program("xmllint", "libxml2's own programs");
	assert_runs("xmllint --noout ring.svg none.svg");
}

static void a_cluster_that_others_can_write_draws_one_warning(void **state)
{
	assert_runs("mkdir -m 777 open && efasim run --cluster open -- efasim run " JOB
		    "greedy 2>&1 | grep -c warning");
	assert_string_equal(command_output, "1\n");
	assert_runs("efasim run --cluster open -- true");
	assert_says("other users can write to the cluster's folder 'open'");
	/* The job is linked with the simulator, and so needs no launcher. */
	assert_runs("EFASIM_CLUSTER=open \"$JOB\" --as greedy");
	assert_says("other users can write");
	assert_runs("chmod go-w open && efasim run --cluster open " JOB "greedy");
	assert_string_equal(command_output, "");
}

static void status_says_when_it_may_not_read_a_cluster(void **state)
{
	const char *plain =
		geteuid() ? "" : "setpriv --bounding-set=-dac_override,-dac_read_search";

	if (shell("%s true", plain))
		skip_always_without("a user who is not root, or setpriv");
	for (int i = 0; i < 2; i++) {
		const char *closed = i ? "closed/efasim.cluster" : "closed";

		assert_int_equal(
			shell("efasim run --cluster closed -- sh -c 'chmod 0 %s; %s efasim status; status=$?; chmod 700 %s; exit $status'",
			      closed, plain, closed),
			1);
		assert_says("you may not read the cluster '/");
	}
}

static void running_out_of_descriptors_names_their_limit(void **state)
{
	static const char *const fronts[] = { "stand-in", "real" };

	for (int limit = 4; limit <= 12; limit++) {
		char text[64];

		assert_int_not_equal(
			shell("exec 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-; LD_LIBRARY_PATH=%s prlimit --nofile=%d efasim run --verbs %s --nodes 1 -- \"$JOB\" --as greedy",
			      verbs_folder(SYSTEM_VERBS), limit, fronts[limit > 8 && limit % 2]),
			0);
		snprintf(text, sizeof(text), "its limit is %d; raise that with `ulimit -n`", limit);
		assert_says(text);
	}
}

/* Each has its own processes, network, IPC and /dev/shm, and they have one folder in common. */
static void two_containers_share_a_cluster(void **state)
{
	const char *container =
		"unshare --map-root-user --pid --fork --mount-proc --net --ipc --uts sh -c 'mount -t tmpfs none /dev/shm && exec \"$@\"' sh";

	if (shell("%s true", container))
		skip_always_without("user namespaces in which /proc can be mounted");
	assert_runs("%s efasim run --cluster common --node 1 " JOB
		    "contained & %s efasim run --cluster common --node 0 --stats " JOB
		    "contained && wait $!",
		    container, container);
	assert_says("nic.relayed                       2\n");
}

static int prepare_jobs(void **state)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/test_reports", tests_folder());
	return enter_folder(state) || setenv("JOB", path, 1) ||
	       shell("printf '[profile]\\nformat=1\\nbase=p5\\n[nic]\\ncount=1\\n' >one.ini");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_run_lists_the_last_errors_with_the_faults_behind_them),
		cmocka_unit_test(a_peer_that_a_fault_killed_is_named_as_the_cause),
		cmocka_unit_test(timeout_prints_the_status_and_ends_the_whole_job_and_nothing_else),
		cmocka_unit_test(stats_give_the_bytes_between_each_pair_of_nodes),
		cmocka_unit_test(a_cluster_that_others_can_write_draws_one_warning),
		cmocka_unit_test(status_says_when_it_may_not_read_a_cluster),
		cmocka_unit_test(running_out_of_descriptors_names_their_limit),
		cmocka_unit_test(two_containers_share_a_cluster),
	};

	if (argc == 3 && !strcmp(argv[1], "--as"))
		return be_job(argv[2]);
	return RUN_TESTS(argc, argv, tests, prepare_jobs, remove_folder);
}
