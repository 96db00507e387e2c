// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ranges are registered for write protection, but no page is ever protected. So there are no faults
 * to serve, and only the events of munmap(), mremap() and madvise() arrive.
 *
 * Such a call returns as soon as its event is read, which is before the event is in the log. The
 * monitor's thread therefore sets @reading first, and a reader of the log waits until that is
 * clear. The thread takes no lock and allocates nothing, because the caller that waits for it may
 * be inside free(), with any lock held.
 */
#include "mem/monitor.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOG_SIZE 256
#define USER_MODE_ONLY 1 /* needs no privilege, since Linux 5.11 */
#define PAGE_IS_FILE_OR_SHARED (1ULL << 61)

static pthread_mutex_t monitor_lock = PTHREAD_MUTEX_INITIALIZER;
static bool tried;
static int uffd = -1, stop_fd = -1;
static pthread_t thread;

static atomic_bool reading;
static _Atomic uint64_t logged;
static struct {
	_Atomic uintptr_t start, end;
} changes[LOG_SIZE];

static void monitor_log_change(uintptr_t start, uintptr_t end)
{
	const uint64_t position = logged;

	changes[position % LOG_SIZE].start = start;
	changes[position % LOG_SIZE].end = end;
	logged = position + 1;
}

static void *monitor_thread(void *unused)
{
	struct pollfd watched[] = { { .fd = uffd, .events = POLLIN },
				    { .fd = stop_fd, .events = POLLIN } };
	struct uffd_msg message;

	while (poll(watched, ARRAY_SIZE(watched), -1) < 0 || !watched[1].revents) {
		reading = true;
		if (read(uffd, &message, sizeof(message)) != sizeof(message))
			message.event = 0;
		if (message.event == UFFD_EVENT_REMAP)
			monitor_log_change(message.arg.remap.from,
					   message.arg.remap.from + message.arg.remap.len);
		else if (message.event == UFFD_EVENT_UNMAP || message.event == UFFD_EVENT_REMOVE)
			monitor_log_change(message.arg.remove.start, message.arg.remove.end);
		reading = false;
	}
	/* The thread's exit unmaps its stack, and nobody would read that event, so close first. */
	close(uffd);
	return NULL;
}

static void monitor_close_fds(void)
{
	if (uffd >= 0)
		close(uffd);
	if (stop_fd >= 0)
		close(stop_fd);
	uffd = stop_fd = -1;
}

/* A forked child has neither the monitor's thread nor the registered ranges. */
static void monitor_after_fork(void)
{
	pthread_mutex_init(&monitor_lock, NULL);
	monitor_close_fds();
	tried = false;
	reading = false;
}

static void monitor_start(void)
{
	struct uffdio_api api = { .api = UFFD_API,
				  .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
					      UFFD_FEATURE_EVENT_REMAP };
	sigset_t all, saved;
	bool started = false;

	tried = true;
	uffd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
	if (uffd < 0)
		uffd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	if (uffd >= 0 && !ioctl(uffd, UFFDIO_API, &api))
		stop_fd = eventfd(0, EFD_CLOEXEC);
	if (stop_fd >= 0) {
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &saved);
		started = !pthread_create(&thread, NULL, monitor_thread, NULL);
		pthread_sigmask(SIG_SETMASK, &saved, NULL);
	}
	if (started)
		return;
	log_info("registrations will not be cached, as userfaultfd cannot be used: %s",
		 strerror(errno));
	monitor_close_fds();
}

bool monitor_watch(const void *address, size_t length)
{
	const uint64_t first = round_down((uintptr_t)address, page_size());
	struct uffdio_register request = {
		.range = { first, round_up((uintptr_t)address + length, page_size()) - first },
		.mode = UFFDIO_REGISTER_MODE_WP,
	};

	pthread_mutex_lock(&monitor_lock);
	if (!tried)
		monitor_start();
	pthread_mutex_unlock(&monitor_lock);
	return uffd >= 0 && !ioctl(uffd, UFFDIO_REGISTER, &request);
}

/* Any holder of the file behind a shared mapping can take its pages away, with no event. */
bool monitor_is_private(const void *address, size_t length)
{
	const uint64_t end = round_up((uintptr_t)address + length, page_size()) / page_size();
	const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	bool all_private = fd >= 0;
	uint64_t entries[512];

	for (uint64_t page = (uintptr_t)address / page_size(); all_private && page < end;) {
		const size_t count = smaller(end - page, ARRAY_SIZE(entries));
		const size_t size = count * sizeof(entries[0]);

		all_private = pread(fd, entries, size, (off_t)(page * sizeof(entries[0]))) ==
			      (ssize_t)size;
		for (size_t i = 0; all_private && i < count; i++)
			all_private = !(entries[i] & PAGE_IS_FILE_OR_SHARED);
		page += count;
	}
	if (fd >= 0)
		close(fd);
	return all_private;
}

uint64_t monitor_position(void)
{
	while (reading)
		sched_yield();
	return logged;
}

void monitor_catch_up(uint64_t *seen,
		      void (*changed)(uintptr_t start, uintptr_t end, void *argument),
		      void *argument)
{
	for (const uint64_t end = monitor_position(); *seen < end; ++*seen) {
		const uintptr_t start = changes[*seen % LOG_SIZE].start;
		const uintptr_t stop = changes[*seen % LOG_SIZE].end;

		/*
		 * If the thread may have overwritten the entry just read, any range may have
		 * changed.
		 */
		if (logged - *seen >= LOG_SIZE) {
			*seen = end;
			changed(0, UINTPTR_MAX, argument);
			return;
		}
		changed(start, stop, argument);
	}
}

void monitor_stop(void)
{
	if (uffd >= 0 && !eventfd_write(stop_fd, 1)) {
		pthread_join(thread, NULL);
		uffd = -1;
		monitor_close_fds();
	}
}

__attribute__((constructor)) static void monitor_register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, monitor_after_fork);
}
