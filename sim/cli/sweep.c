// SPDX-License-Identifier: BSD-2-Clause
/*
 * `efasim sweep`: many runs of one command, each in a cluster of its own, and a list of the bad
 * ones.
 */
#include "base/text.h"
#include "cli/run.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOWN_OUTPUT 1500 /* bytes from the end of a bad run's output */
#define SHOWN_STATUS 16000
#define TIME_TO_END 30 /* seconds that a launcher has to end a job that hangs */
#define HUNG (-1)

enum {
	SEEDS,
	CALLS,
	MOST,
	TIMEOUT,
};

static const struct cli_option options[] = {
	[SEEDS] = { "--seeds", NULL, "N|FIRST-LAST",
		    "run once for each of these seeds (default 1-100)" },
	[CALLS] = { "--calls", NULL, NULL,
		    "instead, fail each of its verbs and CUDA calls in turn" },
	[MOST] = { "--most", NULL, "N",
		   "of the calls to one function, fail only so many (default 50)" },
	[TIMEOUT] = { "--timeout", NULL, "SECONDS",
		      "a run that takes longer has hung (default 60)" },
};

struct sweep {
	struct run run;
	uint64_t first_seed, last_seed, most;
	bool of_calls;
	char *faults; /* the faults that the user gave */

	struct tally *tally; /* of the latest run, shared with its launcher */
	int output;
	uint64_t planned, done, failures, crashes, hangs, findings;
};

static int parse_seeds(const char *text, struct sweep *sweep, struct sim_error *error)
{
	char copy[64], *last = copy;
	const char *first;

	snprintf(copy, sizeof(copy), "%s", text);
	first = efasim_trim(strsep(&last, "-"));
	sweep->first_seed = 1;
	if (!last)
		return efasim_parse_number(first, 1, INT64_MAX, &sweep->last_seed, error);
	return efasim_parse_number(first, 0, INT64_MAX, &sweep->first_seed, error) ||
	       efasim_parse_number(efasim_trim(last), sweep->first_seed, INT64_MAX,
				   &sweep->last_seed, error);
}

static int check_options(const char *const *given, struct sweep *sweep, struct sim_error *error)
{
	sweep->of_calls = given[CALLS];
	if (given[CALLS] && given[SEEDS])
		return efasim_refuse(error, "give --seeds or --calls, not both");
	if (parse_seeds(given[SEEDS] ? given[SEEDS] : "100", sweep, error))
		return efasim_refuse_within(error, "--seeds");
	if (efasim_parse_number(given[MOST] ? given[MOST] : "50", 1, INT32_MAX, &sweep->most,
				error))
		return efasim_refuse_within(error, "--most");
	if (!sweep->run.timeout)
		sweep->run.timeout = 60;
	if (given[TIMEOUT] &&
	    efasim_parse_number(given[TIMEOUT], 1, INT32_MAX, &sweep->run.timeout, error))
		return efasim_refuse_within(error, "--timeout");
	return 0;
}

static __attribute__((noreturn)) void become_launcher(const struct sweep *sweep,
						      const sigset_t *mask)
{
	struct sim_error error;
	int status;

	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigprocmask(SIG_SETMASK, mask, NULL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(sweep->output, STDOUT_FILENO);
	dup2(sweep->output, STDERR_FILENO);
	/* A sanitizer's plain exit would pass for that of a program which noticed the fault. */
	efasim_setting_add("ASAN_OPTIONS", "abort_on_error=1", ':', true, &error);
	efasim_setting_add("UBSAN_OPTIONS", "abort_on_error=1", ':', true, &error);
	status = run_execute(&sweep->run, sweep->tally, &error);
	_exit(status < 0 ?
		      usage_error(&error) :
		      end_like(sweep->of_calls ? status :
						 report(&sweep->run, sweep->tally, status, NULL)));
}

/* Runs the command once, as the variables are now. Returns its wait status, or HUNG. */
static int run_once(const struct sweep *sweep)
{
	const uint64_t deadline = efasim_now() + (sweep->run.timeout + TIME_TO_END) * SECOND;
	sigset_t watched, original;
	int status = HUNG, number = SIGCHLD;
	pid_t pid;

	madvise(sweep->tally, sizeof(*sweep->tally), MADV_REMOVE);
	(void)!ftruncate(sweep->output, 0);
	(void)!ftruncate(sweep->run.status_fd, 0);
	sigemptyset(&watched);
	sigaddset(&watched, SIGCHLD);
	sigaddset(&watched, SIGINT);
	sigaddset(&watched, SIGTERM);
	sigprocmask(SIG_BLOCK, &watched, &original);
	fflush(NULL);
	pid = fork();
	if (!pid)
		become_launcher(sweep, &original);
	if (pid < 0) {
		efasim_say("cannot start a run: %s", strerror(errno));
		exit(EXIT_CANNOT_RUN);
	}
	setpgid(pid, pid);
	while (number != SIGINT && number != SIGTERM && !waitpid(pid, &status, WNOHANG) &&
	       efasim_now() < deadline)
		number = sigtimedwait(&watched, NULL, &(struct timespec){ 0, 100 * MILLISECOND });
	/* Killing the process group ends whatever the command started. */
	kill(-pid, SIGKILL);
	if (status == HUNG)
		waitpid(pid, NULL, 0);
	if (number == SIGINT || number == SIGTERM)
		exit(end_like(W_EXITCODE(0, number)));
	sigprocmask(SIG_SETMASK, &original, NULL);
	return sweep->tally->timed_out ? HUNG : status;
}

/* Shows the whole lines among the last @most bytes of a file. */
static void show_end_of(int fd, off_t most)
{
	const off_t size = lseek(fd, 0, SEEK_END);
	char text[SHOWN_STATUS + 1] = "", *rest = text;

	if (pread(fd, text, (size_t)most, size > most ? size - most : 0) < 0)
		return;
	if (size > most)
		strsep(&rest, "\n");
	for (char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			printf("    | %s\n", efasim_printable(line));
}

static void show_progress(const struct sweep *sweep)
{
	const bool live = isatty(STDERR_FILENO);
	const uint64_t tenth = larger(sweep->planned / 10, 1);

	if (live || sweep->done % tenth == 0)
		fprintf(stderr, "%sefasim: %" PRIu64 " of %" PRIu64 " runs%s", live ? "\r" : "",
			sweep->done, sweep->planned,
			live && sweep->done < sweep->planned ? "" : "\n");
}

/* Returns whether the run was bad. A program may well exit with an error when a call fails. */
static bool judge_run(struct sweep *sweep, int status, bool may_fail)
{
	const bool crashed = status != HUNG &&
			     (WIFSIGNALED(status) ||
			      (WEXITSTATUS(status) > 128 && WEXITSTATUS(status) <= 128 + SIGSYS));
	char verdict[64], *command;

	if (status == HUNG) {
		sweep->hangs++;
		snprintf(verdict, sizeof(verdict), "hang (over %" PRIu64 " s)", sweep->run.timeout);
	} else if (crashed) {
		sweep->crashes++;
		snprintf(verdict, sizeof(verdict), "crash (%s)",
			 strsignal(WIFSIGNALED(status) ? WTERMSIG(status) :
							 WEXITSTATUS(status) - 128));
	} else if (sweep->tally->totals[SIM_COUNT_FINDINGS]) {
		sweep->findings++;
		snprintf(verdict, sizeof(verdict), "finding");
	} else if (status && !may_fail) {
		sweep->failures++;
		snprintf(verdict, sizeof(verdict), "failure (exit status %d)", WEXITSTATUS(status));
	} else {
		return false;
	}
	command = run_describe(&sweep->run);
	fputs(isatty(STDERR_FILENO) ? "\r\033[K" : "", stderr);
	printf("%s: %s\n", verdict, command ? command : "");
	show_end_of(sweep->output, SHOWN_OUTPUT);
	show_end_of(sweep->run.status_fd, SHOWN_STATUS);
	free(command);
	return true;
}

static void run_case(struct sweep *sweep)
{
	judge_run(sweep, run_once(sweep), sweep->of_calls);
	sweep->done++;
	fflush(stdout);
	show_progress(sweep);
}

static void sweep_seeds(struct sweep *sweep)
{
	char text[24];

	sweep->planned = sweep->last_seed - sweep->first_seed + 1;
	for (uint64_t seed = sweep->first_seed; seed <= sweep->last_seed; seed++) {
		snprintf(text, sizeof(text), "%" PRIu64, seed);
		setenv("EFASIM_SEED", text, 1);
		run_case(sweep);
	}
}

/*
 * Sets the faults to the user's and then @extra. That order leaves the random draws of the user's
 * faults unchanged.
 */
static void set_faults(const struct sweep *sweep, const char *extra)
{
	struct sim_error error;

	setenv("EFASIM_FAULT", sweep->faults, 1);
	if (extra)
		efasim_setting_add("EFASIM_FAULT", extra, ';', false, &error);
}

/*
 * If there are more calls than runs allowed, half the runs fail the first calls, and the rest are
 * spread evenly.
 */
static void fail_each_call(struct sweep *sweep, const struct sim_call_count *call, uint32_t node)
{
	const uint64_t runs = smaller(call->count, sweep->most), first = runs / 2;
	char spec[SIM_LONGEST_SPEC], where[24] = "";

	if (!sweep->run.in_process)
		snprintf(where, sizeof(where), ",node=%u", node);
	for (uint64_t i = 0; i < runs; i++) {
		const uint64_t skipped =
			i < first ? i :
				    first + (i - first) * (call->count - first) / (runs - first);

		snprintf(spec, sizeof(spec), "fail:call=%s%s,after=%" PRIu64 ",count=1", call->name,
			 where, skipped);
		set_faults(sweep, spec);
		run_case(sweep);
	}
}

/*
 * Fails each call that the command makes, one in each run. Returns false if there is nothing to
 * sweep.
 */
static bool sweep_calls(struct sweep *sweep)
{
	static struct tally usual;
	uint32_t nodes;
	int status;

	/* Calls are counted only while a `fail` fault is set. */
	set_faults(sweep, "fail:call=any,count=0");
	status = run_once(sweep);
	set_faults(sweep, NULL);
	if (judge_run(sweep, status, false)) {
		efasim_say("the command must pass before its calls can be failed");
		return false;
	}
	usual = *sweep->tally;
	nodes = (uint32_t)smaller(usual.node_count, TALLIED_CALL_NODES);
	for (uint32_t i = 0; i < nodes * SIM_COUNTED_CALLS; i++)
		sweep->planned +=
			smaller(usual.calls[i / SIM_COUNTED_CALLS][i % SIM_COUNTED_CALLS].count,
				sweep->most);
	if (!sweep->planned)
		efasim_say("the command made no call to the simulated device");
	for (uint32_t i = 0; i < nodes * SIM_COUNTED_CALLS; i++)
		fail_each_call(sweep, &usual.calls[i / SIM_COUNTED_CALLS][i % SIM_COUNTED_CALLS],
			       usual.nodes[i / SIM_COUNTED_CALLS].node);
	return sweep->planned;
}

int command_sweep(int count, char **words)
{
	static struct sweep sweep;
	const char *given[ARRAY_SIZE(options)] = { NULL };
	const struct cli_syntax syntax = {
		"efasim sweep [OPTION]... [OPTION OF efasim run]... -- COMMAND [ARG...]",
		options,
		ARRAY_SIZE(options),
		given,
		&run_syntax,
		true
	};
	const int status = options_parse(&syntax, words);
	struct sim_error error;

	if (status != CLI_GO_ON)
		return status;
	if (run_check(&sweep.run, words, &error) || check_options(given, &sweep, &error))
		return usage_error(&error);
	sweep.run.private_cluster = !efasim_setting("EFASIM_CLUSTER");
	sweep.faults = strdup(efasim_setting("EFASIM_FAULT") ? efasim_setting("EFASIM_FAULT") : "");
	sweep.tally = mmap(NULL, sizeof(*sweep.tally), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sweep.output = memfd_create("efasim-output", MFD_CLOEXEC);
	sweep.run.status_fd = memfd_create("efasim-status", MFD_CLOEXEC);
	if (!sweep.faults || sweep.tally == MAP_FAILED || sweep.output < 0 ||
	    fcntl(sweep.output, F_SETFL, O_APPEND) ||
	    fcntl(sweep.run.status_fd, F_SETFL, O_APPEND)) {
		efasim_say("cannot start the sweep: %s", strerror(errno));
		return EXIT_CANNOT_RUN;
	}
	signal(SIGCHLD, SIG_DFL);
	if (!sweep.of_calls)
		sweep_seeds(&sweep);
	else if (!sweep_calls(&sweep))
		return 1;
	printf("%" PRIu64 " runs: %" PRIu64 " crashed, %" PRIu64 " hung, %" PRIu64 " had findings",
	       sweep.done, sweep.crashes, sweep.hangs, sweep.findings);
	printf(sweep.of_calls ? "\n" : ", %" PRIu64 " failed\n", sweep.failures);
	return sweep.crashes || sweep.hangs || sweep.findings || sweep.failures;
}
