// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's time and chance, as a program on the virtual clock sees them; see base/clock.h.
 * On the real clock every call passes straight through.
 */
#undef _FORTIFY_SOURCE
#include "base/clock.h"
#include "base/event.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

/* Sanitizers call some of these while they start, before they can check anything. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/* The function that this one stands in front of. */
#define NEXT(name) ((__typeof__(&(name)))(next.name ? next.name : dlsym(RTLD_NEXT, #name)))

static struct {
	void *clock_gettime, *clock_nanosleep, *poll, *epoll_wait, *getrandom, *timerfd_settime;
} next;

/* A timerfd that is set. The real one is made to expire when the virtual time has come. */
struct timer {
	struct sim_event event;
	int fd;
	uint64_t interval;
	struct timer *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct timer *timers;

/* Only the main thread's waits move the clock. Another's would do so at a time of its own. */
static bool waits_virtually(void)
{
	return sim_clock_is_virtual() && syscall(SYS_gettid) == getpid();
}

static uint64_t nanoseconds(const struct timespec *time)
{
	return smaller((uint64_t)time->tv_sec, SIM_FOREVER / SECOND / 4) * SECOND +
	       (uint64_t)time->tv_nsec;
}

SIM_EXPORT EARLY int clock_gettime(clockid_t clock, struct timespec *time)
{
	uint64_t now;

	if (clock != CLOCK_MONOTONIC || !efasim_virtual_time)
		return next.clock_gettime ? NEXT(clock_gettime)(clock, time) :
					    (int)syscall(SYS_clock_gettime, clock, time);
	now = efasim_clock_read();
	*time = (struct timespec){ (time_t)(now / SECOND), (long)(now % SECOND) };
	return 0;
}

SIM_EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
			       struct timespec *rest)
{
	uint64_t deadline;

	if (!waits_virtually() || (flags & TIMER_ABSTIME && clock != CLOCK_MONOTONIC))
		return NEXT(clock_nanosleep)(clock, flags, time, rest);
	deadline = nanoseconds(time) + (flags & TIMER_ABSTIME ? 0 : efasim_clock_read());
	do
		efasim_clock_skip(deadline);
	while (efasim_clock_read() < deadline);
	return 0;
}

SIM_EXPORT int nanosleep(const struct timespec *time, struct timespec *rest)
{
	const int error = clock_nanosleep(CLOCK_REALTIME, 0, time, rest);

	if (error)
		errno = error;
	return error ? -1 : 0;
}

SIM_EXPORT int usleep(useconds_t time)
{
	return nanosleep(&(struct timespec){ time / 1000000, time % 1000000 * 1000L }, NULL);
}

SIM_EXPORT unsigned int sleep(unsigned int time)
{
	struct timespec rest = { time, 0 };

	return nanosleep(&rest, &rest) ? (unsigned int)rest.tv_sec : 0;
}

/*
 * Passes virtual time until one of @set is ready or the time is up. Returns the time-out that is
 * left.
 */
static int pass_time(struct pollfd *set, nfds_t count, int timeout_ms)
{
	uint64_t deadline;

	if (!timeout_ms || !waits_virtually())
		return timeout_ms;
	deadline = timeout_ms < 0 ? SIM_FOREVER :
				    efasim_clock_read() + (uint64_t)timeout_ms * MILLISECOND;
	while (!NEXT(poll)(set, count, 0) && efasim_clock_read() < deadline)
		if (!efasim_clock_skip(deadline))
			return -1; /* only the world outside can end this */
	return 0;
}

SIM_EXPORT int poll(struct pollfd *set, nfds_t count, int timeout_ms)
{
	return NEXT(poll)(set, count, pass_time(set, count, timeout_ms));
}

SIM_EXPORT int epoll_wait(int fd, struct epoll_event *events, int room, int timeout_ms)
{
	return NEXT(epoll_wait)(fd, events, room,
				pass_time(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms));
}

SIM_EXPORT ssize_t getrandom(void *bytes, size_t size, unsigned int flags)
{
	if (!sim_clock_is_virtual())
		return NEXT(getrandom)(bytes, size, flags);
	for (size_t at = 0; at < size; at += sizeof(uint64_t))
		memcpy((char *)bytes + at, &(uint64_t){ efasim_clock_random() },
		       smaller(size - at, sizeof(uint64_t)));
	return (ssize_t)size;
}

static void expire_timer(struct sim_event *event, uint64_t now)
{
	const struct timer *timer = OWNER_OF(event, struct timer, event);
	const struct itimerspec at_once = { .it_value.tv_nsec = 1 };

	/* timerfd_settime() fails if the program has closed the descriptor. */
	if (NEXT(timerfd_settime)(timer->fd, 0, &at_once, NULL))
		return;
	NEXT(poll)(&(struct pollfd){ timer->fd, POLLIN, 0 }, 1, 1000);
	if (timer->interval)
		efasim_event_schedule(event, now + timer->interval);
}

static struct timer *timer_for(int fd)
{
	struct timer *timer;

	pthread_mutex_lock(&lock);
	for (timer = timers; timer && timer->fd != fd;)
		timer = timer->next;
	if (!timer && (timer = malloc(sizeof(*timer)))) {
		*timer = (struct timer){ .event.run = expire_timer, .fd = fd, .next = timers };
		timers = timer;
	}
	pthread_mutex_unlock(&lock);
	return timer;
}

SIM_EXPORT int timerfd_settime(int fd, int flags, const struct itimerspec *when,
			       struct itimerspec *earlier)
{
	struct timer *timer = sim_clock_is_virtual() ? timer_for(fd) : NULL;

	if (!timer)
		return NEXT(timerfd_settime)(fd, flags, when, earlier);
	efasim_event_cancel(&timer->event);
	if (NEXT(timerfd_settime)(fd, 0, &(struct itimerspec){ 0 }, earlier))
		return -1;
	timer->interval = nanoseconds(&when->it_interval);
	if (nanoseconds(&when->it_value))
		efasim_event_schedule(&timer->event,
				      nanoseconds(&when->it_value) + (flags & TFD_TIMER_ABSTIME ?
									      0 :
									      efasim_clock_read()));
	return 0;
}

__attribute__((constructor)) static void fake_clock_on_load(void)
{
	next.clock_gettime = NEXT(clock_gettime);
	next.clock_nanosleep = NEXT(clock_nanosleep);
	next.poll = NEXT(poll);
	next.epoll_wait = NEXT(epoll_wait);
	next.getrandom = NEXT(getrandom);
	next.timerfd_settime = NEXT(timerfd_settime);
	efasim_clock_attach();
}
