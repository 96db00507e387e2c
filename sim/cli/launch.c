// SPDX-License-Identifier: BSD-2-Clause
/* Starting the command: in place of this process, or once for each node. */
#include "cli/cli.h"

#include "core/cluster.h"
#include "core/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRIVATE_PREFIX "run-"

/* A private cluster is in use while its launcher holds a lock on its folder, or it has members. */
static char private_folder[PATH_MAX];

static int lock_folder(const char *path, int how)
{
	const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);

	if (fd < 0 || !flock(fd, how))
		return fd;
	close(fd);
	return -1;
}

static void remove_abandoned(const char *parent)
{
	DIR *folder = opendir(parent);
	const struct dirent *entry;
	char path[PATH_MAX];

	while (folder && (entry = readdir(folder))) {
		int lock;

		if (strncmp(entry->d_name, PRIVATE_PREFIX, strlen(PRIVATE_PREFIX)) != 0 ||
		    efasim_path(path, "%s/%s", parent, entry->d_name))
			continue;
		lock = lock_folder(path, LOCK_EX | LOCK_NB);
		if (lock < 0)
			continue;
		if (efasim_cluster_sweep(path))
			efasim_remove_tree(path);
		close(lock);
	}
	if (folder)
		closedir(folder);
}

int private_cluster_prepare(bool wanted, struct sim_error *error)
{
	char parent[PATH_MAX];
	int gate, status = 0;

	if (efasim_user_folder(parent, error))
		return wanted ? -EINVAL : 0;
	/* Keeps another launcher from finding the new folder before it is locked. */
	gate = lock_folder(parent, LOCK_EX);
	remove_abandoned(parent);
	if (wanted && (efasim_path(private_folder, "%s/" PRIVATE_PREFIX "XXXXXX", parent) ||
		       !mkdtemp(private_folder) || lock_folder(private_folder, LOCK_SH) < 0))
		status = efasim_refuse(error, "cannot make a cluster in %s: %s", parent,
				       strerror(errno));
	if (gate >= 0)
		close(gate);
	return wanted && !status ? environment_set("EFASIM_CLUSTER", private_folder, error) :
				   status;
}

void private_cluster_remove(void)
{
	if (private_folder[0] && efasim_cluster_sweep(private_folder))
		efasim_remove_tree(private_folder);
}

int launch_one(char **command)
{
	execvp(command[0], command);
	efasim_say("cannot run '%s': %s", command[0], strerror(errno));
	return errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static pid_t start_node(char **command, uint32_t node, const sigset_t *mask)
{
	const pid_t launcher = getpid(), pid = fork();
	char number[16];

	if (pid)
		return pid;
	/* SIGKILL is the one signal that the launcher cannot pass on by itself. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	snprintf(number, sizeof(number), "%u", node);
	if (getppid() != launcher || setenv("EFASIM_NODE", number, 1))
		_exit(EXIT_CANNOT_RUN);
	sigprocmask(SIG_SETMASK, mask, NULL);
	_exit(launch_one(command));
}

static void signal_all(const pid_t *pids, uint32_t nodes, int number)
{
	for (uint32_t node = 0; node < nodes; node++)
		if (pids[node] > 0)
			kill(pids[node], number);
}

/* Collects the nodes that have ended, and keeps the first failure. Returns how many there were. */
static uint32_t collect(pid_t *pids, uint32_t nodes, int *failure)
{
	uint32_t ended = 0;
	int status;

	for (uint32_t node = 0; node < nodes; node++) {
		if (pids[node] <= 0 || waitpid(pids[node], &status, WNOHANG) <= 0)
			continue;
		pids[node] = 0;
		ended++;
		if (!status || *failure)
			continue;
		*failure = status;
		if (WIFSIGNALED(status))
			efasim_say("node %u: %s", node, strsignal(WTERMSIG(status)));
		else
			efasim_say("node %u: exit status %d", node, WEXITSTATUS(status));
	}
	return ended;
}

/* Ends this process the way that the command ended, without a core of its own. */
static int end_like(int status)
{
	sigset_t only;

	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	private_cluster_remove();
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}

int launch_nodes(char **command, uint32_t nodes)
{
	static const int watched[] = { SIGCHLD, SIGHUP,	 SIGINT,  SIGQUIT,
				       SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };
	pid_t *pids = calloc(nodes, sizeof(*pids));
	uint32_t running = 0;
	sigset_t set, original;
	siginfo_t info;
	int failure = 0;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++)
		sigaddset(&set, watched[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, &original);
	while (pids && running < nodes &&
	       (pids[running] = start_node(command, running, &original)) > 0)
		running++;
	if (running < nodes) {
		efasim_say("cannot start node %u: %s", running, strerror(errno));
		failure = W_EXITCODE(EXIT_CANNOT_RUN, 0);
		signal_all(pids, running, SIGKILL);
	}
	while (running) {
		if (sigwaitinfo(&set, &info) < 0)
			continue;
		if (info.si_signo == SIGCHLD)
			running -= collect(pids, nodes, &failure);
		else if (info.si_code != SI_KERNEL) /* what a terminal sends reaches them anyway */
			signal_all(pids, nodes, info.si_signo);
	}
	free(pids);
	return end_like(failure);
}
