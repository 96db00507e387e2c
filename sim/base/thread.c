// SPDX-License-Identifier: BSD-2-Clause
#include "base/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int efasim_thread_start(const char *name, void *(*run)(void *), void *argument)
{
	sigset_t all, saved;
	pthread_t thread;
	int status;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	status = pthread_create(&thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (status)
		return -status;
	pthread_setname_np(thread, name);
	pthread_detach(thread);
	return 0;
}

bool efasim_program_has_other_threads(void)
{
	static const char prefix[] = "efasim-";
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	int count = 0;

	while (tasks && (task = readdir(tasks))) {
		char path[NAME_MAX + 8], name[sizeof(prefix)] = "";
		int fd;

		snprintf(path, sizeof(path), "%s/comm", task->d_name);
		fd = task->d_name[0] == '.' ? -1 : openat(dirfd(tasks), path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			continue;
		count += read(fd, name, sizeof(name) - 1) > 0 && strcmp(name, prefix) != 0;
		close(fd);
	}
	if (tasks)
		closedir(tasks);
	return count > 1;
}

void efasim_sleep_while(_Atomic uint32_t *word, uint32_t value, uint64_t deadline)
{
	const struct timespec until = { (time_t)(deadline / SECOND), (long)(deadline % SECOND) };
	const int saved_errno = errno;

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET, value, deadline == SIM_FOREVER ? NULL : &until,
		NULL, FUTEX_BITSET_MATCH_ANY);
	errno = saved_errno;
}

void efasim_nap_while(_Atomic uint32_t *word, uint32_t value, uint64_t duration)
{
	const struct timespec time = { (time_t)(duration / SECOND), (long)(duration % SECOND) };

	syscall(SYS_futex, word, FUTEX_WAIT, value, &time, NULL, 0);
}

void efasim_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
