// SPDX-License-Identifier: BSD-2-Clause
#undef _FORTIFY_SOURCE
#include "intercept/waits.h"

#include "base/clock.h"
#include "device/doorbells.h"
#include "device/engine.h"
#include "intercept/next.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Sanitizers read the clock while they start, before they can check anything. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/* Within a call that may block, ThreadSanitizer sees accesses but not the lock around them. */
#ifdef __SANITIZE_THREAD__
// NOLINTBEGIN(bugprone-reserved-identifier)
void __tsan_ignore_thread_begin(void);
void __tsan_ignore_thread_end(void);
// NOLINTEND(bugprone-reserved-identifier)
#define UNWATCHED(statement) (__tsan_ignore_thread_begin(), (statement), __tsan_ignore_thread_end())
#else
#define UNWATCHED(statement) (statement)
#endif

static __typeof__(clock_gettime) *next_clock_gettime;

static bool may_run_device(void)
{
	return atomic_load_explicit(&any_ring_exposed, memory_order_relaxed) &&
	       !sim_caller.in_device;
}

/*
 * Returns whether the calling thread may be reading a ring in a loop of its own. An exiting thread
 * is left to the watcher: LeakSanitizer yields there while it holds the allocator's locks.
 */
static bool may_spin_on_ring(void)
{
	return rings_are_unattended() && !sim_caller.is_exiting;
}

/* Runs the device in one turn of a loop that may be reading a ring. */
static void run_device_in_spin(const char *call)
{
	const int saved_errno = errno;

	sim_before_poll(sim_caller.domain, call);
	sim_after_poll(false);
	errno = saved_errno;
}

static void pause_in(const char *call)
{
	const int saved_errno = errno;

	if (!may_run_device())
		return;
	if (sim_caller.waiting_in)
		sim_before_poll(sim_caller.domain, sim_caller.waiting_in);
	sim_before_pause(call);
	errno = saved_errno;
}

/* A thread that never comes through libfabric's front may be a provider's own, and arm any CQ. */
static void sleep_in(const char *call, int timeout_ms)
{
	const int saved_errno = errno;

	if (!may_run_device())
		return;
	if (sim_caller.waiting_in)
		sim_before_sleep(sim_caller.domain, sim_caller.waiting_in);
	else if (!timeout_ms && !sim_clock_is_virtual())
		sim_after_post(call);
	else if (sim_caller.has_called_fabric)
		sim_before_pause(call);
	else
		sim_before_sleep(NULL, call);
	errno = saved_errno;
}

SIM_EXPORT EARLY int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!next_clock_gettime)
		return (int)syscall(SYS_clock_gettime, clock, time);
	if (unlikely(sim_caller.waiting_in || (sim_clock_is_virtual() && may_spin_on_ring())) &&
	    !efasim_reads_clock && may_run_device())
		run_device_in_spin(sim_caller.waiting_in ? sim_caller.waiting_in : __func__);
	return next_clock_gettime(clock, time);
}

/* A provider that yields is waiting, even in a call that seldom waits, such as a post. */
SIM_EXPORT int sched_yield(void)
{
	if (may_run_device() && (sim_caller.domain || sim_caller.waiting_in || may_spin_on_ring()))
		run_device_in_spin(sim_caller.waiting_in ? sim_caller.waiting_in : __func__);
	return (int)syscall(SYS_sched_yield);
}

SIM_EXPORT int usleep(useconds_t time)
{
	UNWATCHED(pause_in(__func__));
	return NEXT(usleep)(time);
}

SIM_EXPORT int nanosleep(const struct timespec *time, struct timespec *rest)
{
	UNWATCHED(pause_in(__func__));
	return NEXT(nanosleep)(time, rest);
}

SIM_EXPORT int poll(struct pollfd *set, nfds_t count, int timeout_ms)
{
	UNWATCHED(sleep_in(__func__, timeout_ms));
	return NEXT(poll)(set, count, timeout_ms);
}

SIM_EXPORT int epoll_wait(int fd, struct epoll_event *events, int room, int timeout_ms)
{
	UNWATCHED(sleep_in(__func__, timeout_ms));
	return NEXT(epoll_wait)(fd, events, room, timeout_ms);
}

void sim_before_read(int channel)
{
	if (!sim_clock_is_virtual() && !may_run_device())
		return;
	/* Only a poll lets virtual time pass. */
	if (!(fcntl(channel, F_GETFL) & O_NONBLOCK))
		poll(&(struct pollfd){ channel, POLLIN, 0 }, 1, -1);
}

__attribute__((constructor)) static void waits_on_load(void)
{
	next_clock_gettime = NEXT(clock_gettime);
}
