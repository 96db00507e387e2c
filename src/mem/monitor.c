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
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOG_SIZE 16384
#define USER_MODE_ONLY 1 /* needs no privilege, since Linux 5.11 */
#define PAGE_IS_FILE_OR_SHARED (1ULL << 61)

static pthread_mutex_t monitor_lock = PTHREAD_MUTEX_INITIALIZER;
static bool tried;
static int uffd = -1;

static struct intervals watches;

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
	struct pollfd watched = { .fd = uffd, .events = POLLIN };
	struct uffd_msg message;

	while (poll(&watched, 1, -1) < 0 || !(watched.revents & POLLNVAL)) {
		reading = true;
		if (read(watched.fd, &message, sizeof(message)) != sizeof(message))
			message.event = 0;
		if (message.event == UFFD_EVENT_REMAP)
			monitor_log_change(message.arg.remap.from,
					   message.arg.remap.from + message.arg.remap.len);
		else if (message.event == UFFD_EVENT_UNMAP || message.event == UFFD_EVENT_REMOVE)
			monitor_log_change(message.arg.remove.start, message.arg.remove.end);
		reading = false;
	}
	return NULL;
}

static void monitor_close_fd(void)
{
	if (uffd >= 0)
		close(uffd);
	uffd = -1;
}

/* A forked child has neither the monitor's thread nor the registered ranges. */
static void monitor_after_fork(void)
{
	pthread_mutex_init(&monitor_lock, NULL);
	monitor_close_fd();
	tried = false;
	reading = false;
	watches.root = NULL;
}

static bool range_register(uintptr_t start, uintptr_t end)
{
	struct uffdio_register request = { .range = { start, end - start },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return !ioctl(uffd, UFFDIO_REGISTER, &request);
}

/* By now the range may be another monitor's, and only registering it again can tell. */
static void range_unregister(uintptr_t start, uintptr_t end)
{
	if (range_register(start, end))
		ioctl(uffd, UFFDIO_UNREGISTER, &(struct uffdio_range){ start, end - start });
}

/* Lifting a protection that was never set changes nothing, and fails on any other mapping. */
static bool range_is_registered(uintptr_t start, uintptr_t end)
{
	struct uffdio_writeprotect request = { .range = { start, end - start },
					       .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE };

	return !ioctl(uffd, UFFDIO_WRITEPROTECT, &request);
}

/* Some kernels have userfaultfd without its write protection, as on arm64 before Linux 6.10. */
static bool kernel_can_watch(void)
{
	void *page =
		mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_range range = { (uintptr_t)page, page_size() };
	const bool can = page != MAP_FAILED && range_register(range.start, range.start + range.len);

	/* No thread reads events yet, so unmapping a page that is still registered would hang. */
	if (page != MAP_FAILED && (!can || !ioctl(uffd, UFFDIO_UNREGISTER, &range)))
		munmap(page, page_size());
	return can;
}

static void monitor_start(void)
{
	struct uffdio_api api = { .api = UFFD_API,
				  .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
					      UFFD_FEATURE_EVENT_REMAP };
	sigset_t all, saved;
	pthread_t thread;
	bool started = false;

	tried = true;
	uffd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
	if (uffd < 0)
		uffd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	if (uffd >= 0 && !ioctl(uffd, UFFDIO_API, &api) && kernel_can_watch()) {
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &saved);
		started = !pthread_create(&thread, NULL, monitor_thread, NULL);
		pthread_sigmask(SIG_SETMASK, &saved, NULL);
	}
	if (started) {
		pthread_detach(thread);
		return;
	}
	log_warning("registrations cannot be cached, as userfaultfd cannot be used (%s), so large "
		    "unregistered buffers are copied: register them, or allow that system call",
		    strerror(errno));
	monitor_close_fd();
}

bool monitor_is_available(void)
{
	bool is_available;

	pthread_mutex_lock(&monitor_lock);
	if (!tried)
		monitor_start();
	is_available = uffd >= 0;
	pthread_mutex_unlock(&monitor_lock);
	return is_available;
}

static struct interval pages_of(const void *address, size_t length)
{
	return (struct interval){ .start = round_down((uintptr_t)address, page_size()),
				  .end = round_up((uintptr_t)address + length, page_size()) };
}

/* Returns the first address from @start on that no watch has, or @end if that comes first. */
static uintptr_t watched_until(uintptr_t start, uintptr_t end)
{
	const struct interval *found;

	while (start < end && (found = intervals_find_overlap(&watches, start, start + 1)))
		start = found->end;
	return smaller(start, end);
}

/* Returns the first address from @start on that a watch has, or @end if there is none. */
static uintptr_t unwatched_until(uintptr_t start, uintptr_t end)
{
	const struct interval *found = intervals_find_overlap(&watches, start, end);

	return found ? larger(found->start, start) : end;
}

/*
 * A watch whose mapping was replaced with no event must not seem intact once this range is watched.
 */
static void break_outlived_watches(uintptr_t start, uintptr_t end)
{
	while ((start = unwatched_until(start, end)) < end) {
		const uintptr_t stop = watched_until(start, end);
		const bool is_intact = range_is_registered(start, stop);
		struct interval *found;

		while (!is_intact && (found = intervals_find_overlap(&watches, start, stop))) {
			intervals_remove(&watches, found);
			atomic_store(&container_of(found, struct watch, pages)->is_broken, true);
		}
		start = stop;
	}
}

bool monitor_watch(struct watch *watch, const void *address, size_t length)
{
	bool is_watched;

	watch->pages = pages_of(address, length);
	watch->forks = fork_count();
	atomic_init(&watch->is_broken, false);
	pthread_mutex_lock(&monitor_lock);
	break_outlived_watches(watch->pages.start, watch->pages.end);
	is_watched = range_register(watch->pages.start, watch->pages.end);
	if (is_watched)
		intervals_add(&watches, &watch->pages);
	pthread_mutex_unlock(&monitor_lock);
	return is_watched;
}

void monitor_unwatch(struct watch *watch)
{
	const uintptr_t end = watch->pages.end;
	uintptr_t start = watch->pages.start;

	if (watch->forks != fork_count())
		return;
	pthread_mutex_lock(&monitor_lock);
	if (!atomic_load(&watch->is_broken))
		intervals_remove(&watches, &watch->pages);
	while ((start = watched_until(start, end)) < end) {
		const uintptr_t stop = unwatched_until(start, end);

		range_unregister(start, stop);
		start = stop;
	}
	pthread_mutex_unlock(&monitor_lock);
}

bool monitor_still_watches(const struct watch *watch, const void *address, size_t length)
{
	const struct interval pages = pages_of(address, length);

	return range_is_registered(pages.start, pages.end) && !atomic_load(&watch->is_broken);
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

__attribute__((constructor)) static void monitor_register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, monitor_after_fork);
}
