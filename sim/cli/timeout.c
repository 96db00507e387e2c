// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ending a job that has passed its --timeout. The job shares the launcher's process group, for the
 * sake of the terminal, and MPI's daemons leave it. So the job is found in /proc, as the launcher's
 * descendants, and the launcher adopts those whose parents end.
 */
#include "cli/run.h"

#include "cluster/cluster.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_SECONDS 20
#define GRACE (2 * SECOND) /* between SIGTERM and SIGKILL, and again after SIGKILL */

struct processes {
	struct process {
		pid_t pid, parent;
	} * list;
	size_t count;
};

/* A shell that execs efasim leaves it the shell's background jobs, which are not the run's. */
static struct processes inherited;

/* Returns the parent of a process, or 0 if that process has ended. */
static pid_t parent_of(pid_t pid)
{
	char path[32], text[256] = "";
	const char *state;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file = fopen(path, "re");
	if (!file)
		return 0;
	(void)!fread(text, 1, sizeof(text) - 1, file);
	fclose(file);
	state = strrchr(text, ')');
	return state && strlen(state) > 4 ? (pid_t)strtol(state + 4, NULL, 10) : 0;
}

/* The numbers in a /proc of another PID namespace would name other processes. */
static bool proc_is_ours(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

static struct processes list_processes(void)
{
	DIR *folder = proc_is_ours() ? opendir("/proc") : NULL;
	struct processes all = { 0 };
	const struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct process *longer =
			pid > 0 ? reallocarray(all.list, all.count + 1, sizeof(*longer)) : NULL;

		if (!longer)
			continue;
		all.list = longer;
		all.list[all.count++] = (struct process){ pid, parent_of(pid) };
	}
	if (folder)
		closedir(folder);
	return all;
}

static bool is_inherited(pid_t pid)
{
	for (size_t i = 0; i < inherited.count; i++)
		if (inherited.list[i].pid == pid)
			return true;
	return false;
}

/* Moves the descendants that are not inherited to the front of @all, and drops the rest. */
static void keep_descendants(struct processes *all)
{
	size_t kept = 0;

	for (size_t done = 0; done <= kept; done++) {
		const pid_t parent = done ? all->list[done - 1].pid : getpid();

		for (size_t i = kept; i < all->count; i++) {
			const struct process process = all->list[i];

			if (process.parent != parent || is_inherited(process.pid))
				continue;
			all->list[i] = all->list[kept];
			all->list[kept++] = process;
		}
	}
	all->count = kept;
}

void timeout_prepare(void)
{
	struct processes all = list_processes();

	keep_descendants(&all);
	inherited = all;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Returns how many processes the job has. */
static size_t signal_job(int number)
{
	struct processes job;

	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	job = list_processes();
	keep_descendants(&job);
	for (size_t i = 0; i < job.count; i++)
		kill(job.list[i].pid, number);
	free(job.list);
	return job.count;
}

static void signal_until_gone(int number)
{
	const uint64_t deadline = efasim_now() + GRACE;

	while (signal_job(number) && efasim_now() < deadline)
		usleep(20000);
}

/* A process may be a member of a cluster only once, so a child asks for the status. */
void timeout_print_status(int fd, const sigset_t *mask)
{
	const pid_t child = fork();

	if (!child) {
		efasim_cluster_forget();
		sigprocmask(SIG_SETMASK, mask, NULL);
		alarm(STATUS_SECONDS);
		dup2(fd, STDOUT_FILENO);
		command_status(0, (char *[]){ NULL });
		fflush(stdout);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
}

bool timeout_end_job(void)
{
	if (!proc_is_ours())
		return false;
	signal_job(SIGTERM);
	signal_until_gone(SIGCONT);
	signal_until_gone(SIGKILL);
	return true;
}
