// SPDX-License-Identifier: BSD-2-Clause
/* The files that an endpoint has in /dev/shm, however its process ends. */
#include "support/node.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PATH_SIZE 128
#define BY_EXIT (-1)
#define BY_QUICK_EXIT (-2)

/*
 * The thread sanitizer lets the child of a threaded process start no thread and handle no signal.
 */
#ifdef __SANITIZE_THREAD__
#define CHILD_IS_LIMITED true
#else
#define CHILD_IS_LIMITED false
#endif

static void path_of_node(char path[PATH_SIZE])
{
	char gid[INET6_ADDRSTRLEN];
	uint32_t qkey;
	uint16_t qp;

	memcpy(&qp, node.name + 16, sizeof(qp));
	memcpy(&qkey, node.name + 20, sizeof(qkey));
	snprintf(path, PATH_SIZE, "/dev/shm/%s_%04x_%08x_%04x",
		 inet_ntop(AF_INET6, node.name, gid, sizeof(gid)), qp, qkey, getuid());
}

static size_t files_of(const char *path)
{
	char pattern[PATH_SIZE + 1];
	glob_t found;
	size_t count;

	snprintf(pattern, sizeof(pattern), "%s*", path);
	count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
	globfree(&found);
	return count;
}

/* If shm has no GPUs, an endpoint with FI_HMEM has a marker beside its memory. */
static void open_with_two_files(char path[PATH_SIZE])
{
	node.caps = FI_MSG | FI_RMA | FI_HMEM;
	node_open(&node);
	path_of_node(path);
	assert_int_equal(files_of(path), 2);
}

/* Runs a process that opens an endpoint and ends @how, by a signal or an exit. */
static void run_and_end(int how, void (*before_the_end)(void), char path[PATH_SIZE])
{
	char *shared =
		mmap(NULL, PATH_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const pid_t pid = fork_or_fail();
	int status;

	if (!pid) {
		alarm(time_limit());
		if (how > 0)
			signal(how, SIG_DFL);
		open_with_two_files(shared);
		if (before_the_end)
			before_the_end();
		if (how == BY_EXIT)
			exit(0);
		if (how > 0)
			raise(how);
		_exit(0);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status & ~WCOREFLAG, how > 0 ? how : 0);
	assert_true(shared[0]);
	memcpy(path, shared, PATH_SIZE);
	munmap(shared, PATH_SIZE);
}

static void exit_a_signal_or_a_crash_leaves_no_file(void)
{
	static const int ways[] = { BY_EXIT, SIGINT, SIGTERM, SIGHUP, SIGABRT, SIGSEGV };
	char path[PATH_SIZE];

	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		run_and_end(ways[i], NULL, path);
		assert_int_equal(files_of(path), 0);
	}
}

static int keep_alive[2];

static void leave_a_child_behind(void)
{
	int started[2];

	OK(pipe(started));
	if (!fork_or_fail()) {
		close(keep_alive[1]);
		close(started[1]);
		_exit((int)read(keep_alive[0], &(char){ 0 }, 1));
	}
	close(started[1]);
	OK(read(started[0], &(char){ 0 }, 1));
}

static void the_next_process_removes_what_a_killed_one_has_left(void)
{
	char killed[PATH_SIZE], quit[PATH_SIZE], ours[PATH_SIZE], stock[PATH_SIZE];
	int fd;

	/* The file of a stock endpoint has no lock, and says nothing of whether its owner lives. */
	snprintf(stock, sizeof(stock), "/dev/shm/fe80::efa:0_ffff_%08x_%04x", getpid(), getuid());
	fd = open(stock, O_CREAT | O_RDWR, 0600);
	OK(close(fd));
	OK(pipe(keep_alive));
	run_and_end(SIGKILL, leave_a_child_behind, killed);
	run_and_end(BY_QUICK_EXIT, NULL, quit);
	assert_int_equal(files_of(killed), 0);
	open_with_two_files(ours);
	assert_int_equal(files_of(quit), 0);
	OK(unlink(stock));
	close(keep_alive[1]);

	/* A process that starts or ends leaves a living one's files alone. */
	if (!CHILD_IS_LIMITED)
		run_and_end(SIGTERM, NULL, killed);
	assert_int_equal(files_of(ours), 2);
	node_close(&node);
	assert_int_equal(files_of(ours), 0);
}

static volatile sig_atomic_t handled;
static struct sigaction replaced;

static void note_signal(int number)
{
	handled++;
}

static void note_and_pass_on(int number)
{
	handled++;
	replaced.sa_handler(number);
}

static void pass_faults_on(void)
{
	OK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = note_and_pass_on }, &replaced));
}

/* A process that survived would meet the same fault again, for ever. */
static void a_fault_that_a_later_handler_passes_on_is_fatal(void)
{
	char path[PATH_SIZE];

	run_and_end(SIGSEGV, pass_faults_on, path);
	assert_int_equal(files_of(path), 0);
}

/* shm's own handler would remove the files in each of these cases. */
static void a_process_that_survives_a_signal_keeps_its_files(void)
{
	char path[PATH_SIZE];
	int status;
	pid_t child;

	signal(SIGINT, note_signal);
	signal(SIGBUS, SIG_IGN);
	signal(SIGTERM, SIG_DFL);
	open_with_two_files(path);
	raise(SIGINT);
	raise(SIGBUS);
	child = fork_or_fail();
	if (!child)
		_exit(raise(SIGTERM));
	assert_int_equal(waitpid(child, &status, 0), child);
	if (!CHILD_IS_LIMITED)
		assert_int_equal(status, SIGTERM);
	OK(sigaction(SIGTERM, &(struct sigaction){ .sa_handler = note_and_pass_on }, &replaced));
	raise(SIGTERM);
	assert_int_equal(handled, 2);
	assert_int_equal(files_of(path), 2);
	node_close(&node);
}

/* The scenario runs itself once more, on a cluster of its own. */
static void the_launcher_removes_what_a_killed_job_has_left(void)
{
	char path[PATH_SIZE];

	if (getenv("IS_THE_JOB")) {
		node_open(&node);
		path_of_node(path);
		assert_int_equal(files_of(path), 1);
		printf("%s\n", path);
		raise(SIGKILL);
	}
	shell("IS_THE_JOB=1 xargs -0 -a /proc/%d/cmdline efasim run --cluster \"$EFASIM_CLUSTER/inner\" --",
	      getpid());
	assert_says("/dev/shm/fe80:");
	assert_int_equal(sscanf(strstr(command_output, "/dev/shm/fe80:"), "%127s", path), 1);
	assert_int_equal(files_of(path), 0);
}

static const struct scenario scenarios[] = {
	ALONE(exit_a_signal_or_a_crash_leaves_no_file, BOTH(LIBFABRIC_2_6)),
	ALONE(the_next_process_removes_what_a_killed_one_has_left, BOTH(LIBFABRIC_2_6)),
	ALONE(a_fault_that_a_later_handler_passes_on_is_fatal, BOTH(LIBFABRIC_2_6)),
	ALONE(a_process_that_survives_a_signal_keeps_its_files, BOTH(LIBFABRIC_1_22)),
	ALONE(a_process_that_survives_a_signal_keeps_its_files, BOTH(LIBFABRIC_2_6)),
	ALONE(the_launcher_removes_what_a_killed_job_has_left, BOTH(LIBFABRIC_2_6)),
	ALONE(the_launcher_removes_what_a_killed_job_has_left, BOTH(LIBFABRIC_2_6),
	      .stock = { true }),
};

RUN_SCENARIOS(scenarios)
