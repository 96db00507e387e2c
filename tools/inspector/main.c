// SPDX-License-Identifier: BSD-2-Clause
/* `efasim inspect` reads what the provider shows in running processes, which take no part. */
#include "tools/check.h"
#include "tools/inspector/describe.h"
#include "tools/inspector/print.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TEXT_LIMIT 10
#define PAUSE_SECONDS 0.2
#define WATCH_SECONDS 1
#define MAX_SECONDS 86400
#define CLEAR_SCREEN "\033[H\033[J"

static const char usage[] =
	"usage: efasim inspect [OPTION]... [PID]...\n\n"
	"Shows the endpoints of running processes that use efakit's provider, or of all of yours, and\n"
	"says what they wait for. The exit status is 1 if a process cannot be read, or there is none.\n\n"
	"  --json               print JSON; with --watch, one line for each reading\n"
	"  --limit N|all        list at most N items of a kind (default: 10, and all in JSON)\n"
	"  --watch              show the counts and their rates until the processes end\n"
	"  --count N            with --watch, stop after N readings\n"
	"  --interval SECONDS   the time between two readings (default: 0.2, and 1 with --watch)";

struct request {
	bool as_json, watches, has_limit;
	size_t limit, readings;
	double seconds;
	pid_t *pids;
	size_t pid_count;
};

static __attribute__((noreturn)) void refuse(const char *what, const char *given)
{
	fprintf(stderr, "efasim: %s, not '%.80s'; see efasim inspect --help\n", what, given);
	exit(EXIT_CANNOT_CHECK);
}

static size_t parse_number(const char *text, long lowest, const char *what)
{
	char *end;
	const long number = strtol(text, &end, 10);

	if (end == text || *end || number < lowest || number > INT_MAX)
		refuse(what, text);
	return (size_t)number;
}

static double parse_seconds(const char *text)
{
	char *end;
	const double seconds = strtod(text, &end);

	if (end == text || *end || !(seconds > 0 && seconds <= MAX_SECONDS))
		refuse("--interval takes seconds, above 0 and up to a day", text);
	return seconds;
}

static void request_parse(struct request *request, int argc, char **argv)
{
	static const struct option options[] = {
		{ .name = "json", .val = 'j' },
		{ .name = "watch", .val = 'w' },
		{ .name = "help", .val = 'h' },
		{ .name = "limit", .has_arg = required_argument, .val = 'l' },
		{ .name = "count", .has_arg = required_argument, .val = 'c' },
		{ .name = "interval", .has_arg = required_argument, .val = 'i' },
		{ 0 },
	};
	static char name[] = "efasim inspect";

	argv[0] = name;
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		request->as_json |= option == 'j';
		request->watches |= option == 'w';
		request->has_limit |= option == 'l';
		if (option == 'l')
			request->limit = strcmp(optarg, "all") ?
						 parse_number(optarg, 0, "--limit takes a number") :
						 SIZE_MAX;
		if (option == 'c')
			request->readings =
				parse_number(optarg, 1, "--count takes a number from 1");
		if (option == 'i')
			request->seconds = parse_seconds(optarg);
		if (option == 'h')
			puts(usage);
		if (option == 'h' || option == '?')
			exit(option == 'h' ? 0 : EXIT_CANNOT_CHECK);
	}
	for (int i = optind; i < argc; i++)
		*ARRAY_ADD(request->pids, request->pid_count) =
			(pid_t)parse_number(argv[i], 1, "a process is named by its id");
	if (request->readings && !request->watches) {
		fputs("efasim: --count needs --watch; --limit shortens the lists\n", stderr);
		exit(EXIT_CANNOT_CHECK);
	}
	if (!request->has_limit)
		request->limit = request->watches ? 0 : request->as_json ? SIZE_MAX : TEXT_LIMIT;
	if (!request->seconds)
		request->seconds = request->watches ? WATCH_SECONDS : PAUSE_SECONDS;
	if (!request->readings)
		request->readings = request->watches ? SIZE_MAX : 1;
}

static void pause_for(double seconds)
{
	struct timespec left = { .tv_sec = (time_t)seconds };

	left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

static size_t job_count_read(const struct job *job)
{
	size_t count = 0;

	for (size_t i = 0; i < job->count; i++)
		count += !*job->processes[i].problem;
	return count;
}

static void job_print(const struct job *job, const struct job *before,
		      const struct request *request)
{
	json_t *report = job_describe(job, before, request->limit);

	if (request->as_json) {
		json_dumpf(report, stdout,
			   JSON_REAL_PRECISION(6) | (request->watches ? 0 : JSON_INDENT(2)));
		putchar('\n');
	} else if (request->watches) {
		fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
		print_rates(report);
	} else {
		print_report(report);
	}
	fflush(stdout);
	json_decref(report);
}

/* Says what could not be read, and returns the exit status. */
static int job_complain(const struct job *job)
{
	for (size_t i = 0; i < job->count; i++)
		if (*job->processes[i].problem)
			fprintf(stderr, "efasim: process %d: %s\n", job->processes[i].pid,
				job->processes[i].problem);
	if (!job->count)
		fputs("efasim: no process of yours has an endpoint of efakit's provider\n", stderr);
	return job->count && job_count_read(job) == job->count ? 0 : EXIT_PROBLEMS;
}

int main(int argc, char **argv)
{
	struct request request = { 0 };
	struct job before, job;
	int status = 0;

	request_parse(&request, argc, argv);
	job_read(&before, request.pids, request.pid_count);
	if (request.watches)
		status = job_complain(&before);
	for (size_t i = 0; i < request.readings && (!request.watches || job_count_read(&before));
	     i++) {
		if (job_count_read(&before))
			pause_for(request.seconds);
		job_read(&job, request.pids, request.pid_count);
		job_note_activity(&job, &before);
		if (!request.watches || job_count_read(&job))
			job_print(&job, &before, &request);
		if (!request.watches)
			status = job_complain(&job);
		job_free(&before);
		before = job;
	}
	job_free(&before);
	free(request.pids);
	return status;
}
