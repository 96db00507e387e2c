// SPDX-License-Identifier: BSD-2-Clause
#include "tools/helper.h"

#include "tools/record.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The loader exits with this status too, when it cannot find a library. */
#define EXIT_NOT_STARTED 127
#define EXIT_OUT_OF_RESOURCES 2

#define GRACE_SECONDS 2
#define POLL_US 2000

static __attribute__((noreturn)) void die(const char *what)
{
	fprintf(stderr, "efasim: %s: %s\n", what, strerror(errno));
	exit(EXIT_OUT_OF_RESOURCES);
}

/* Returns the path of @name relative to the folder of this program. The caller frees it. */
static char *path_beside_self(const char *name)
{
	char self[PATH_MAX], *path;

	if (!realpath("/proc/self/exe", self) ||
	    asprintf(&path, "%.*s/%s", (int)(strrchr(self, '/') - self), self, name) < 0)
		die("cannot find the installation");
	return path;
}

static void set_helper_environment(const struct helper_call *call)
{
	if (call->provider == PROVIDER_EFAKIT) {
		char *folder = path_beside_self("../provider");

		setenv("FI_PROVIDER_PATH", folder, 1);
		free(folder);
	} else if (call->provider == PROVIDER_STOCK) {
		unsetenv("FI_PROVIDER_PATH");
	}
	if (call->profile) {
		unsetenv("EFASIM_FAULT");
		unsetenv("EFASIM_SCENARIO");
		unsetenv("EFASIM_CLUSTER");
	}
}

static __attribute__((noreturn)) void exec_helper(const struct helper_call *call)
{
	const char *launcher = getenv("EFASIM_COMMAND");
	const char *efasim = launcher ? launcher : "efasim";
	const char *argv[HELPER_MAX_ARGUMENTS + 9], **next = argv;

	if (call->simulated) {
		*next++ = efasim;
		*next++ = "run";
		*next++ = "--nodes";
		*next++ = "1";
		if (call->profile) {
			*next++ = "--profile";
			*next++ = call->profile;
		}
		*next++ = "--";
	}
	if (call->program == HELPER_EFASIM)
		*next++ = efasim;
	else
		*next++ = path_beside_self(call->program == HELPER_VERBS ? "examine-verbs" :
									   "examine-fabric");
	memcpy(next, call->arguments, sizeof(call->arguments));
	set_helper_environment(call);
	execvp(argv[0], (char *const *)argv);
	fprintf(stderr, "cannot run %s: %s\n", argv[0], strerror(errno));
	_exit(EXIT_NOT_STARTED);
}

/* Unlike a pipe, a file in memory never blocks a helper, and a hung helper cannot hold it open. */
static int open_output_file(void)
{
	const int fd = memfd_create("efasim-helper", MFD_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
		die("cannot collect a helper's output");
	return fd;
}

/* Closes @fd, and returns its contents. The caller frees them. */
static char *read_output_file(int fd)
{
	struct stat status;
	char *text = fstat(fd, &status) ? NULL : calloc(1, (size_t)status.st_size + 1);

	if (!text || pread(fd, text, (size_t)status.st_size, 0) < 0)
		die("cannot read a helper's output");
	close(fd);
	return text;
}

static pid_t start_helper(const struct helper_call *call, int output, int log)
{
	pid_t pid;

	/* With SIGCHLD ignored, waitpid() could not return the helper's status. */
	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	pid = fork();
	if (pid < 0)
		die("cannot start a helper");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (dup2(output, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
		_exit(EXIT_NOT_STARTED);
	exec_helper(call);
}

static long long milliseconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static bool ends_within(pid_t pid, int seconds, int *status)
{
	const long long deadline = milliseconds_now() + seconds * 1000LL;

	while (waitpid(pid, status, WNOHANG) != pid) {
		if (milliseconds_now() > deadline)
			return false;
		usleep(POLL_US);
	}
	return true;
}

/*
 * SIGTERM comes first, so that `efasim run` can remove its cluster. A process that is stuck inside
 * a driver survives even SIGKILL, and is then left behind.
 */
static void stop_helper(pid_t pid)
{
	int status;

	kill(pid, SIGTERM);
	if (ends_within(pid, GRACE_SECONDS, &status))
		return;
	kill(pid, SIGKILL);
	ends_within(pid, GRACE_SECONDS, &status);
}

static enum helper_outcome outcome_of_status(int status)
{
	if (WIFSIGNALED(status))
		return HELPER_CRASHED;
	switch (WEXITSTATUS(status)) {
	case 0:
		return HELPER_SUCCEEDED;
	case HELPER_EXIT_NOT_OFFERED:
		return HELPER_NOT_OFFERED;
	case EXIT_NOT_STARTED:
		return HELPER_NOT_STARTED;
	default:
		return HELPER_FAILED;
	}
}

/* A helper of two processes may report two errors. The first is the cause, and is kept. */
static void parse_records(struct helper_result *result)
{
	for (const char *line = result->output; *line; line += *line == '\n') {
		const size_t length = strcspn(line, "\n");
		json_t *record = json_loadb(line, length, 0, NULL);
		const char *error = json_string_value(json_object_get(record, "error"));

		if (error && !result->error[0])
			snprintf(result->error, sizeof(result->error), "%.*s",
				 (int)strcspn(error, "\n"), error);
		if (record && !error)
			json_array_append(result->records, record);
		json_decref(record);
		line += length;
	}
}

/* Describes the end of a helper that wrote no error record, with the first line that it logged. */
static void describe_failure(struct helper_result *result, int status, const char *log)
{
	char how[64];

	if (result->outcome == HELPER_HUNG)
		snprintf(how, sizeof(how), "it hung");
	else if (result->outcome == HELPER_CRASHED)
		snprintf(how, sizeof(how), "it crashed (%s)", strsignal(WTERMSIG(status)));
	else
		snprintf(how, sizeof(how), "it exited with status %d", WEXITSTATUS(status));
	snprintf(result->error, sizeof(result->error), "%s%s%.*s", how, *log ? ": " : "",
		 (int)strcspn(log, "\n"), log);
}

void helper_run(const struct helper_call *call, struct helper_result *result)
{
	const int output_fd = open_output_file(), log_fd = open_output_file();
	const pid_t pid = start_helper(call, output_fd, log_fd);
	int status = 0;
	char *log;

	*result = (struct helper_result){ .outcome = HELPER_HUNG, .records = json_array() };
	if (ends_within(pid, call->seconds ? call->seconds : HELPER_DEFAULT_SECONDS, &status))
		result->outcome = outcome_of_status(status);
	else
		stop_helper(pid);
	result->output = read_output_file(output_fd);
	log = read_output_file(log_fd);
	parse_records(result);
	if (result->outcome != HELPER_SUCCEEDED && !result->error[0])
		describe_failure(result, status, log);
	if (!call->quiet)
		fputs(log, stderr);
	free(log);
}

void helper_result_free(struct helper_result *result)
{
	free(result->output);
	json_decref(result->records);
}

const char *helper_outcome_name(enum helper_outcome outcome)
{
	static const char *const names[] = {
		[HELPER_SUCCEEDED] = "succeeded", [HELPER_NOT_OFFERED] = "not-offered",
		[HELPER_FAILED] = "failed",	  [HELPER_NOT_STARTED] = "not-started",
		[HELPER_CRASHED] = "crashed",	  [HELPER_HUNG] = "hung",
	};

	return names[outcome];
}

bool helper_unpack(struct helper_result *result, const char *format, ...)
{
	va_list arguments;
	int error;

	if (result->outcome != HELPER_SUCCEEDED)
		return false;
	va_start(arguments, format);
	error = json_vunpack_ex(json_array_get(result->records, 0), NULL, 0, format, arguments);
	va_end(arguments);
	if (error) {
		result->outcome = HELPER_FAILED;
		snprintf(result->error, sizeof(result->error), "it ended without a result");
	}
	return !error;
}
