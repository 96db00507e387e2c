/* SPDX-License-Identifier: BSD-2-Clause */
/* Error handling for programs that take one measurement: the first error ends the process. */
#ifndef BENCH_FAILURE_H
#define BENCH_FAILURE_H

#include <rdma/fi_errno.h>

/* The exit status when the provider does not offer what was asked for. Other errors give 1. */
#define EXIT_NOT_OFFERED FI_ENODATA

/* Ends the process unless @condition holds. */
#define REQUIRE(condition) \
	(__builtin_expect(!(condition), 0) ? fail("this check failed: %s", #condition) : (void)0)

/* Ends the process if a libfabric call returns an error. */
#define FI_CHECK(call) check_fi_result(call, #call)

__attribute__((noreturn)) void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
__attribute__((noreturn)) void fail_not_offered(const char *call);
void check_fi_result(long result, const char *call);

/* Sends the message of a failure to @report instead of standard error. */
void set_failure_reporter(void (*report)(const char *message));

#endif
