// SPDX-License-Identifier: BSD-2-Clause
/* Starting the command, once or once for each node, and standing in for it until it ends. */
#include "cli/run.h"

#include <errno.h>
#include <inttypes.h>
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

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		uint32_t node = 0;

		while (node < children->count && children->pids[node] != pid)
			node++;
		if (node == children->count)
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

static void end_for_timeout(const struct run *run, struct children *children, const sigset_t *mask)
{
	efasim_say("the run has not ended after %" PRIu64 " s, so --timeout ends it", run->timeout);
	timeout_print_status(run->status_fd, mask);
	if (!timeout_end_job())
		signal_all(children, SIGKILL);
	children->failure = W_EXITCODE(EXIT_TIMED_OUT, 0);
}

/* Waits for a signal, for a second at most. Returns false if none came. */
static bool await_signal(const sigset_t *watched, uint64_t deadline, siginfo_t *info)
{
	const uint64_t now = efasim_now(), left = smaller(larger(deadline, now) - now, SECOND - 1);

	return sigtimedwait(watched, info, &(struct timespec){ 0, (long)left }) >= 0;
}

int launch_and_wait(const struct run *run, struct tally *tally)
{
	const uint64_t deadline = run->timeout ? efasim_now() + run->timeout * SECOND : SIM_FOREVER;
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
	if (run->timeout)
		timeout_prepare();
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
	while (children.running && !tally->timed_out) {
		if (!await_signal(&watched, deadline, &info))
			tally_update(tally);
		else if (info.si_signo == SIGCHLD)
			reap_children(&children);
		/*
		 * A terminal's signals reach the children anyway, but an inherited alarm does not.
		 */
		else if (info.si_code != SI_KERNEL || info.si_signo == SIGALRM)
			signal_all(&children, info.si_signo);
		tally->timed_out = children.running && efasim_now() >= deadline;
	}
	if (tally->timed_out)
		end_for_timeout(run, &children, &original);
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
