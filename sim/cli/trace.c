// SPDX-License-Identifier: BSD-2-Clause
/* `efasim trace`. */
#include "base/text.h"
#include "cli/options.h"
#include "cli/timeline.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_DRAWN 500

enum {
	SVG,
	ONLY,
	SKIP,
	COUNT,
};

static const struct cli_option options[] = {
	[SVG] = { "--svg", NULL, "FILE",
		  "draw a sequence diagram there instead; - is standard output" },
	[ONLY] = { "--only", NULL, "KIND[,KIND...]",
		   "send, read, write, registration, copy, fault or finding" },
	[SKIP] = { "--skip", NULL, "N", "leave out the first N events" },
	[COUNT] = { "--count", NULL, "N", "show so many (default: all, or 500 in a diagram)" },
};

static const char *const kinds[] = { "send", "read",  "write",	"registration",
				     "copy", "fault", "finding" };

static int keep_only(struct timeline *timeline, const char *list, struct sim_error *error)
{
	char copy[256], *rest = copy;
	unsigned int wanted = 0;
	size_t kept = 0;

	snprintf(copy, sizeof(copy), "%s", list);
	while (rest) {
		const int kind = SIM_FIND_NAME(efasim_trim(strsep(&rest, ",")), kinds,
					       "kind of event", error);

		if (kind < 0)
			return kind;
		wanted |= 1U << kind;
	}
	for (size_t i = 0; i < timeline->count; i++) {
		const int kind =
			SIM_FIND_NAME(timeline->moments[i].kind, kinds, "kind of event", error);

		if (kind >= 0 && wanted >> kind & 1)
			timeline->moments[kept++] = timeline->moments[i];
		else
			free(timeline->moments[i].details);
	}
	timeline->count = kept;
	return 0;
}

static void print_moments(const struct moment *moments, size_t count)
{
	printf("%12s %10s  %-12s %-13s %s\n", "TIME (us)", "TOOK", "NODE", "KIND", "EVENT");
	for (const struct moment *moment = moments; count; moment++, count--) {
		char where[32], took[32] = "";

		snprintf(where, sizeof(where), moment->peer < 0 ? "%d" : "%d -> %d", moment->node,
			 moment->peer);
		if (moment->peer >= 0)
			snprintf(took, sizeof(took), "%.3f", moment->end - moment->start);
		printf("%12.3f %10s  %-12s %-13s %s: %s\n", moment->start, took, where,
		       moment->kind, moment->name, moment->details);
	}
}

static int trace_draw(const char *path, const struct moment *moments, size_t count,
		      struct sim_error *error)
{
	FILE *out = strcmp(path, "-") != 0 ? fopen(path, "we") : stdout;
	const int status = out ? diagram_draw(moments, count, out) : 0;

	if (!out || (out == stdout ? fflush(out) : fclose(out)) || status)
		return efasim_refuse(error, "cannot write '%.300s': %s", path,
				     strerror(status ? -status : errno));
	return 0;
}

static int trace_show(struct timeline *timeline, const char *const *given, struct sim_error *error)
{
	uint64_t skip = 0, count = given[SVG] ? MOST_DRAWN : SIZE_MAX;

	if ((given[ONLY] && keep_only(timeline, given[ONLY], error)) ||
	    (given[SKIP] && efasim_parse_number(given[SKIP], 0, INT64_MAX, &skip, error)) ||
	    (given[COUNT] && efasim_parse_number(given[COUNT], 0, INT64_MAX, &count, error)))
		return -EINVAL;
	skip = smaller(skip, timeline->count);
	if (!given[COUNT] && timeline->count - skip > count)
		efasim_say("drawing %d of %zu events; choose with --only, --skip and --count",
			   MOST_DRAWN, timeline->count);
	count = smaller(count, timeline->count - skip);
	if (timeline->is_full)
		efasim_say("the trace reached its size limit, and lacks the end of the run");
	if (timeline->is_cut)
		efasim_say("the trace ends in the middle of an event, which is left out");
	if (given[SVG])
		return trace_draw(given[SVG], count ? timeline->moments + skip : NULL, count,
				  error);
	print_moments(count ? timeline->moments + skip : NULL, count);
	return 0;
}

static bool is_that_file(FILE *file, const char *path)
{
	struct stat one, other;

	return !fstat(fileno(file), &one) && !stat(path, &other) && one.st_dev == other.st_dev &&
	       one.st_ino == other.st_ino;
}

int command_trace(int count, char **words)
{
	const char *given[ARRAY_SIZE(options)] = { NULL };
	const struct cli_syntax syntax = {
		"efasim trace FILE [OPTION]...", options, ARRAY_SIZE(options), given, NULL, false
	};
	int status = options_parse(&syntax, words);
	struct timeline timeline = { 0 };
	struct sim_error error;
	FILE *file;

	if (status != CLI_GO_ON)
		return status;
	if (!words[0] || words[1]) {
		options_help(&syntax, stderr);
		return EXIT_USAGE;
	}
	file = fopen(words[0], "re");
	if (!file)
		status = efasim_refuse(&error, "cannot read the trace '%.300s': %s", words[0],
				       strerror(errno));
	else if (given[SVG] && is_that_file(file, given[SVG]))
		status = efasim_refuse(
			&error, "the diagram would overwrite the trace; give --svg another file");
	else
		status = timeline_read(file, words[0], &timeline, &error);
	if (!status)
		status = trace_show(&timeline, given, &error);
	if (file)
		fclose(file);
	timeline_free(&timeline);
	return status ? usage_error(&error) : 0;
}
