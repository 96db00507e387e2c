// SPDX-License-Identifier: BSD-2-Clause
/* Starting the command, once or once for each node, and standing in for it until it ends. */
#include "cli/run.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct children {
	pid_t *pids;
	uint32_t count, running;
	bool are_nodes;
	int failure;
};

int launch_in_place(char **command)
{
	execvp(command[0], command);
	efasim_say("cannot run '%s': %s", command[0], strerror(errno));
	return errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static pid_t start_child(const struct run *run, uint32_t node, const sigset_t *mask)
{
	const pid_t launcher = getpid(), pid = fork();
	char number[16];

	if (pid)
		return pid;
	/* The launcher cannot pass SIGKILL on by itself. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	snprintf(number, sizeof(number), "%u", node);
	if (getppid() != launcher || (run->nodes && setenv("EFASIM_NODE", number, 1)))
		_exit(EXIT_CANNOT_RUN);
	sigprocmask(SIG_SETMASK, mask, NULL);
	_exit(launch_in_place(run->command));
}

static void signal_all(const struct children *children, int number)
{
	for (uint32_t i = 0; children->pids && i < children->count; i++)
		if (children->pids[i] > 0)
			kill(children->pids[i], number);
}

/* Reaps the children that have ended, and keeps the status of the first that failed. */
static void reap_children(struct children *children)
{
	int status;

	for (uint32_t node = 0; node < children->count; node++) {
		if (children->pids[node] <= 0 ||
		    waitpid(children->pids[node], &status, WNOHANG) <= 0)
			continue;
		children->pids[node] = 0;
		children->running--;
		if (!status || children->failure)
			continue;
		children->failure = status;
		if (children->are_nodes && WIFSIGNALED(status))
			efasim_say("node %u: %s", node, strsignal(WTERMSIG(status)));
		else if (children->are_nodes)
			efasim_say("node %u: exit status %d", node, WEXITSTATUS(status));
	}
}

int launch_and_wait(const struct run *run, void (*tick)(void *context), void *context)
{
	struct children children = { .count = (uint32_t)larger(run->nodes, 1),
				     .are_nodes = run->nodes };
	sigset_t watched, original;
	siginfo_t info;

	/* A terminal stops the launcher together with its children. */
	sigfillset(&watched);
	sigdelset(&watched, SIGTSTP);
	sigdelset(&watched, SIGTTIN);
	sigdelset(&watched, SIGTTOU);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &watched, &original);
	children.pids = calloc(children.count, sizeof(pid_t));
	while (children.pids && children.running < children.count &&
	       (children.pids[children.running] = start_child(run, children.running, &original)) >
		       0)
		children.running++;
	if (children.running < children.count) {
		efasim_say("cannot start node %u: %s", children.running, strerror(errno));
		children.failure = W_EXITCODE(EXIT_CANNOT_RUN, 0);
		signal_all(&children, SIGKILL);
	}
	while (children.running) {
		if (sigtimedwait(&watched, &info, &(struct timespec){ 1, 0 }) < 0)
			tick(context);
		else if (info.si_signo == SIGCHLD)
			reap_children(&children);
		/*
		 * A terminal's signals reach the children anyway, but an inherited alarm does not.
		 */
		else if (info.si_code != SI_KERNEL || info.si_signo == SIGALRM)
			signal_all(&children, info.si_signo);
	}
	free(children.pids);
	return children.failure;
}

/* The launcher dies of the child's signal without leaving a core file of its own. */
int end_like(int status)
{
	sigset_t only;

	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	fflush(NULL);
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
