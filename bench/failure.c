// SPDX-License-Identifier: BSD-2-Clause
#include "bench/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_failure(const char *message)
{
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
}

static void (*report_failure)(const char *message) = print_failure;

void set_failure_reporter(void (*report)(const char *message))
{
	report_failure = report;
}

void fail(const char *format, ...)
{
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	report_failure(message);
	exit(EXIT_FAILURE);
}

static __attribute__((noreturn)) void fail_fi_call(long result, const char *call)
{
	char message[256];

	snprintf(message, sizeof(message), "%.*s: %s", (int)strcspn(call, "("), call,
		 fi_strerror((int)labs(result)));
	report_failure(message);
	exit(result == -FI_ENODATA ? EXIT_NOT_OFFERED : EXIT_FAILURE);
}

void fail_not_offered(const char *call)
{
	fail_fi_call(-FI_ENODATA, call);
}

void check_fi_result(long result, const char *call)
{
	if (result)
		fail_fi_call(result, call);
}
