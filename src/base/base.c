// SPDX-License-Identifier: BSD-2-Clause
/* Time, randomness, the fork count and messages to the user. */
#include "base/base.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

struct fi_provider provider;

static atomic_uint forks;

uint64_t time_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint32_t random_number(void)
{
	uint32_t number;

	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) == sizeof(number))
		return number;
	return (uint32_t)((time_now() ^ (uint64_t)getpid() << 32) * 0x9e3779b97f4a7c15 >> 32);
}

size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

unsigned int fork_count(void)
{
	return atomic_load_explicit(&forks, memory_order_relaxed);
}

void tell_user(const char *format, ...)
{
	char line[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	if (fi_log_enabled(&provider, FI_LOG_WARN, FI_LOG_CORE))
		log_warning("%s", line);
	else
		dprintf(STDERR_FILENO, "libfabric efa provider: %s\n", line);
}

static void count_fork(void)
{
	atomic_fetch_add(&forks, 1);
}

__attribute__((constructor)) static void register_fork_counter(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}
