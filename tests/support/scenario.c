// SPDX-License-Identifier: BSD-2-Clause
/* Starts the ranks of a scenario under efasim, connects them, and judges how they end. */
#include "harness.h"

#include <dlfcn.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define PEER_SOCKET 9 /* the descriptor of the socket between the ranks */
#define FOLDER_TEMPLATE "/dev/shm/efakit-test-XXXXXX"

int rank;
const struct scenario *scenario;
void (*while_waiting)(void);

static const struct scenario *all_scenarios;
static char program[PATH_MAX];
static bool verbose;
static int debugged_rank = -1;

bool peer_is_at_barrier(void)
{
	return poll(&(struct pollfd){ PEER_SOCKET, POLLIN, 0 }, 1, 0);
}

void exchange_with_peer(void *data, size_t size)
{
	assert_int_equal(send(PEER_SOCKET, data, size, MSG_NOSIGNAL), size);
	while (while_waiting && !peer_is_at_barrier())
		while_waiting();
	if (recv(PEER_SOCKET, data, size, MSG_WAITALL) != (ssize_t)size)
		fail_msg("the other rank has gone");
}

void barrier(void)
{
	exchange_with_peer(&(char){ 0 }, 1);
}

void leave_the_run(void)
{
	const char *cluster = getenv("EFASIM_CLUSTER");

	assert_int_equal(!cluster || chdir(cluster) || setenv("LSAN_OPTIONS", "detect_leaks=0", 1),
			 0);
	for (const char *const *name =
		     (const char *[]){ "EFASIM_PROFILE", "EFASIM_NODE", "EFASIM_SEED",
				       "EFASIM_PROVIDER", "EFASIM_CLUSTER", NULL };
	     *name; name++)
		unsetenv(*name);
}

static const char *const releases[] = { "",    "1_22", "2_0", "2_1",  "2_2", "2_3",
					"2_4", "2_5",  "2_6", "CUDA", "MAIN" };

const char *libfabric_prefix(enum libfabric library)
{
	char variable[64], what[160];

	snprintf(variable, sizeof(variable), "EFAKIT_LIBFABRIC_%s", releases[library]);
	snprintf(what, sizeof(what), "another build of libfabric, with its prefix in %s", variable);
	if (!getenv(variable))
		(library >= LIBFABRIC_CUDA ? skip_always_without : skip_without)(what);
	return getenv(variable);
}

const char *verbs_folder(enum verbs verbs)
{
	static char folder[PATH_MAX];
	Dl_info library;

	if (verbs == NEWEST_VERBS && !getenv("EFAKIT_RDMA_CORE"))
		skip_without("rdma-core 65, with its two libraries in the folder EFAKIT_RDMA_CORE");
	if (verbs == NEWEST_VERBS)
		return getenv("EFAKIT_RDMA_CORE");
	assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));
	snprintf(folder, sizeof(folder), "%.*s",
		 (int)(strrchr(library.dli_fname, '/') - library.dli_fname), library.dli_fname);
	return folder;
}

static enum verbs verbs_of(const struct scenario *chosen)
{
	const char *wanted = getenv("EFAKIT_TEST_VERBS");

	if (chosen->verbs || !wanted)
		return chosen->verbs;
	/* Other builds of libfabric link to symbols that the system's rdma-core lacks. */
	if (chosen->library[0] || chosen->library[1])
		return NEWEST_VERBS;
	return strcmp(wanted, "system") ? NEWEST_VERBS : SYSTEM_VERBS;
}

/* The tests' run path leads to the stand-ins, and the search path outranks it. */
static void choose_real_verbs(enum verbs verbs)
{
	const char *rest = getenv("LD_LIBRARY_PATH");
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s", rest ? rest : "", rest ? ":" : "",
		 verbs_folder(verbs));
	setenv("LD_LIBRARY_PATH", path, 1);
	setenv("EFASIM_VERBS", "real", 1);
}

/* A profile of several lines is written to a file. */
static void choose_profile(const struct scenario *chosen, const char *folder)
{
	char path[PATH_MAX];
	FILE *file;

	if (!chosen->profile || !strchr(chosen->profile, '\n')) {
		setenv("EFASIM_PROFILE", chosen->profile ? chosen->profile : "p5", 1);
		return;
	}
	snprintf(path, sizeof(path), "%s/profile-%d.ini", folder, rank);
	file = fopen(path, "w");
	fprintf(file, "[profile]\nformat = 1\nbase = %s\n", chosen->profile);
	fclose(file);
	setenv("EFASIM_PROFILE", path, 1);
}

static void exec_rank(const struct scenario *chosen, const char *folder)
{
	const char *node = rank && !chosen->one_node ? "1" : "0";
	const char *provider = chosen->stock[rank] ? "stock" : "efakit";
	char index[24];
	// clang-format off
	const char *words[] = {
		"gdb", "-q", "--args",
		"efasim", "run", "--cluster", folder, "--node", node, "--provider", provider, "--",
		program, "--rank", rank ? "1" : "0", index, NULL
	};
	// clang-format on
	const char **command = rank == debugged_rank ? words : words + 3;

	snprintf(index, sizeof(index), "%td", chosen - all_scenarios);
	execvp(command[0], (char **)command);
	perror(command[0]);
	_exit(127);
}

static void become_rank(const struct scenario *chosen, const char *folder, int to_other, int output)
{
	char *settings = strdupa(chosen->environment ? chosen->environment : "");
	char text[PATH_MAX];

	if (debugged_rank < 0) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
	}
	if (rank == debugged_rank)
		signal(SIGINT, SIG_DFL);
	dup2(to_other, PEER_SOCKET);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(time_limit());
	choose_profile(chosen, folder);
	setenv("EFASIM_FAULT", chosen->fault ? chosen->fault : "", 1);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	/* Debian's libfabric links a library that would catch a crash and leave a file. */
	setenv("IPATH_NO_BACKTRACE", "1", 1);
	for (char *setting; (setting = strsep(&settings, " ")) && *setting;)
		putenv(setting);
	if (chosen->library[rank] >= LIBFABRIC_CUDA) {
		/*
		 * This libfabric may need a newer libefa than the system's, so it cannot be
		 * preloaded into efasim itself.
		 */
		snprintf(text, sizeof(text), "%s/lib", libfabric_prefix(chosen->library[rank]));
		setenv("LD_LIBRARY_PATH", text, 1);
	} else if (chosen->library[rank]) {
		snprintf(text, sizeof(text), "%s/lib/libfabric.so.1",
			 libfabric_prefix(chosen->library[rank]));
		setenv("LD_PRELOAD", text, 1);
	}
	if (verbs_of(chosen))
		choose_real_verbs(verbs_of(chosen));
	/* What the stock provider leaks is not ours to find. */
	if (chosen->stock[rank])
		setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
	exec_rank(chosen, folder);
}

/* Waits for every rank. If one rank fails, the other is killed. */
static bool wait_for_ranks(const struct scenario *chosen, pid_t pids[2])
{
	bool passed = true;

	while (pids[0] || pids[1]) {
		int status;
		const pid_t pid = wait(&status);
		const int which = pid == pids[1], expected = chosen->ends_by_signal[which];

		pids[which] = 0;
		if (expected ? WIFSIGNALED(status) && WTERMSIG(status) == expected :
			       status == W_EXITCODE(chosen->exits_with, 0))
			continue;
		if (passed)
			print_error("rank %d %s %d\n", which,
				    WIFSIGNALED(status) ? "ended by signal" : "exited with",
				    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
		passed = false;
		if (pids[!which] && debugged_rank != !which)
			kill(pids[!which], SIGKILL);
	}
	return passed;
}

static void run_ranks(void **state)
{
	static char folder[sizeof(FOLDER_TEMPLATE)];
	static pid_t pids[2];
	const struct scenario *chosen = *state;
	FILE *output;
	int ends[2];
	bool passed;

	for (int i = 0; i < 2; i++)
		if (chosen->library[i])
			libfabric_prefix(chosen->library[i]);
	if (verbs_of(chosen))
		verbs_folder(verbs_of(chosen));
	if (chosen->needs_userfaultfd && !kernel_allows_userfaultfd())
		skip_always_without("userfaultfd, which the kernel or a seccomp filter denies");
	output = tmpfile();
	assert_non_null(output);
	assert_true(make_temporary_folder(memcpy(folder, FOLDER_TEMPLATE, sizeof(folder)), pids));
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	for (rank = 0; rank < 2 - chosen->alone; rank++) {
		pids[rank] = fork_or_fail();
		if (!pids[rank])
			become_rank(chosen, folder, ends[rank], fileno(output));
	}
	close(ends[0]);
	close(ends[1]);
	passed = wait_for_ranks(chosen, pids);
	shell("rm -rf %s", folder);
	rewind(output);
	command_output[fread(command_output, 1, COMMAND_OUTPUT_SIZE - 1, output)] = '\0';
	fclose(output);
	if (!passed || verbose)
		fputs(command_output, stderr);
	if (debugged_rank >= 0) {
		print_message(
			"skipped: the status and output of a rank under gdb are not judged\n");
		skip();
	}
	assert_true(passed);
	if (chosen->says)
		assert_says(chosen->says);
}

static char *scenario_label(const struct scenario *chosen)
{
	const char *details[] = { chosen->profile,
				  chosen->fault,
				  chosen->environment,
				  chosen->one_node ? "one node" : NULL,
				  chosen->direct ? "efa-direct" : NULL,
				  chosen->verbs ? "real verbs" : NULL };
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	fputs(chosen->name, out);
	for (int i = 0; i < 2 - chosen->alone; i++)
		if (chosen->stock[0] || chosen->stock[1] || chosen->library[0] ||
		    chosen->library[1])
			fprintf(out, " %s%s%s%s", i ? "and " : "on ",
				chosen->stock[i] ? "stock" : "ours", chosen->library[i] ? " " : "",
				releases[chosen->library[i]]);
	for (size_t i = 0; i < COUNT_OF(details); i++)
		if (details[i])
			fprintf(out, " [%s]", details[i]);
	fclose(out);
	for (char *at = text; (at = strchr(at, '\n'));)
		*at = ' ';
	return text;
}

int run_scenarios(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
	const char *gdb = getenv("EFAKIT_TEST_GDB");
	struct CMUnitTest *tests;
	int status;

	if (argc == 4 && !strcmp(argv[1], "--rank")) {
		rank = argv[2][0] == '1';
		scenario = &scenarios[strtol(argv[3], NULL, 10)];
		setvbuf(stdout, NULL, _IONBF, 0);
		scenario->run();
		return 0;
	}
	all_scenarios = scenarios;
	verbose = argc > 1;
	if (gdb) {
		debugged_rank = *gdb == '1';
		setenv("EFAKIT_TEST_SECONDS", "0", 1);
		/* Ctrl-C is meant for gdb, so this process and the other rank ignore it. */
		signal(SIGINT, SIG_IGN);
	}
	tests = calloc(count, sizeof(*tests));
	if (!tests || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		abort();
	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ .name = scenario_label(&scenarios[i]),
						.test_func = run_ranks,
						.initial_state = (void *)&scenarios[i] };
	status = run_filtered(argc, argv, tests, count, NULL, NULL);
	for (size_t i = 0; i < count; i++)
		free((char *)tests[i].name);
	free(tests);
	return status;
}
