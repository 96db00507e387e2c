// SPDX-License-Identifier: BSD-2-Clause
#include "base/common.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__thread bool efasim_reads_clock;

uint64_t efasim_now(void)
{
	struct timespec now;

	efasim_reads_clock = true;
	clock_gettime(CLOCK_MONOTONIC, &now);
	efasim_reads_clock = false;
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint64_t efasim_page_size(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE);
}

void efasim_yield(void)
{
	syscall(SYS_sched_yield);
}

int efasim_refuse(struct sim_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

int efasim_refuse_within(struct sim_error *error, const char *format, ...)
{
	const struct sim_error cause = *error;
	char place[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(place, sizeof(place), format, arguments);
	va_end(arguments);
	return efasim_refuse(error, "%s: %s", place, cause.text);
}

void efasim_explain_open_failure(void)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	struct rlimit limit;

	if ((errno != EMFILE && errno != ENFILE) || atomic_flag_test_and_set(&said))
		return;
	if (errno == ENFILE)
		efasim_say("the machine has run out of file descriptors; raise fs.file-max");
	else if (!getrlimit(RLIMIT_NOFILE, &limit))
		efasim_say(
			"%s has run out of file descriptors: its limit is %llu; raise that with `ulimit -n`",
			program_invocation_short_name, (unsigned long long)limit.rlim_cur);
}

void efasim_say(const char *format, ...)
{
	const int saved_errno = errno;
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	/* The line goes out in one write, so that lines from several nodes do not mix. */
	dprintf(STDERR_FILENO, "efasim: %s\n", line);
	errno = saved_errno;
}
