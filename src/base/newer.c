// SPDX-License-Identifier: BSD-2-Clause
/*
 * The trial runs in a process of its own for two reasons. The provider can step aside only while it
 * loads, when any call of fi_getinfo() would deadlock; and a changed interface may crash.
 */
#include "base/newer.h"

#include "base/params.h"
#include "compat/fabric.h"
#include "compat/trial.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEARCH_PATH "LD_LIBRARY_PATH"

static bool has_passed;

/* Whether the trial's environment must not have this entry of ours. */
static bool is_left_out(const char *entry)
{
	static const char *const starts[] = { (SEARCH_PATH "="),
					      "FI_PROVIDER=", "FI_HMEM=", "FI_HOOK=", "FI_LOG_" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (!strncmp(entry, starts[i], strlen(starts[i])))
			return true;
	return false;
}

/*
 * Returns an environment in which the trial loads @library, and stock probes no GPU. The caller
 * frees it and its first entry.
 */
static char **trial_environment(const char *library)
{
	static char *const added[] = { TRIAL_VARIABLE "=1", "FI_PROVIDER=efa", "FI_HMEM=system" };
	const char *path = getenv(SEARCH_PATH), *slash = strrchr(library, '/');
	char **const inherited = environ, **entries;
	size_t count = 0, used = 1 + ARRAY_SIZE(added);

	while (inherited && inherited[count])
		count++;
	entries = slash ? calloc(used + count + 1, sizeof(*entries)) : NULL;
	if (!entries || asprintf(entries, SEARCH_PATH "=%.*s%s%s", (int)(slash - library), library,
				 path && *path ? ":" : "", path ? path : "") < 0) {
		free(entries);
		return NULL;
	}
	memcpy(entries + 1, added, sizeof(added));
	for (size_t i = 0; i < count && inherited[i]; i++)
		if (!is_left_out(inherited[i]))
			entries[used++] = inherited[i];
	return entries;
}

/* Returns 0 or an errno. The trial's time limit needs SIGALRM as it is by default. */
static int trial_start(pid_t *pid, char *program, const char *library, int output)
{
	char *words[] = { program, (char *)library,
			  params.enable_shm_transfer ? "with-shm" : "without-shm", NULL };
	char **entries = trial_environment(library);
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int error;

	if (!entries)
		return ENOMEM;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigaddset(&signals, SIGALRM);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	error = posix_spawn(pid, program, &files, &attributes, words, entries);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	free(entries[0]);
	free(entries);
	return error;
}

/*
 * The answer comes through a pipe, as the application may reap the child. It is read once the child
 * has ended, as another thread's child may keep the pipe open.
 */
static const char *trial_run(char *program, const char *library)
{
	static char answer[PATH_MAX + 64];
	ssize_t length;
	int ends[2], error;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return "there is no descriptor left to try it with";
	error = trial_start(&pid, program, library, ends[1]);
	while (!error && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		;
	length = read(ends[0], answer, sizeof(answer) - 1);
	close(ends[0]);
	close(ends[1]);
	if (error)
		snprintf(answer, sizeof(answer), "%s cannot be run: %s", program, strerror(error));
	else if (length <= 0)
		return "a trial of it crashed or hung";
	else
		answer[length] = '\0';
	return strcmp(answer, TRIAL_PASSED) ? answer : NULL;
}

const char *library_examine(const void *libfabric)
{
	char module[PATH_MAX], program[PATH_MAX + sizeof(TRIAL_PROGRAM)];
	Dl_info ours, theirs;
	const char *reason;

	if (fi_version() <= NEWEST_TESTED_API)
		return NULL;
	if (FI_MAJOR(fi_version()) != FI_MAJOR(NEWEST_TESTED_API))
		return "a new major version may change any call";
	if (!dladdr(libfabric, &theirs) || !dladdr(&has_passed, &ours) ||
	    !realpath(ours.dli_fname, module))
		return "the program that would try it cannot be found";
	snprintf(program, sizeof(program), "%.*s/" TRIAL_PROGRAM,
		 (int)(strrchr(module, '/') - module), module);
	reason = trial_run(program, theirs.dli_fname);
	has_passed = !reason;
	return reason;
}

bool peer_interface_is_known(void)
{
	return library_is_at_least(1, 22) && (fi_version() <= NEWEST_TESTED_API || has_passed);
}
