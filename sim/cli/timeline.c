// SPDX-License-Identifier: BSD-2-Clause
/* A trace is read a line at a time, so that what a crash left is as readable as a whole file. */
#include "cli/timeline.h"

#include "base/text.h"
#include "cli/clusters.h"
#include "config/settings.h"
#include "observe/trace_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_LINE 8192

/*
 * Returns whether @key is left out: a work request's line shows it anyway, or few readers want it.
 */
static bool is_plumbing(const char *key)
{
	static const char *const keys[] = { "id",	"nic",	   "qp",      "peer_node",
					    "peer_nic", "peer_qp", "took_ns", "status" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(key, keys[i]))
			return true;
	return false;
}

static char *describe_event(json_t *arguments)
{
	char text[400] = "";
	const json_t *value;
	const char *key;

	json_object_foreach(arguments, key, value) {
		const size_t used = strlen(text);
		const char *gap = used ? ", " : "";

		if (is_plumbing(key))
			continue;
		if (!strcmp(key, "bytes"))
			snprintf(text + used, sizeof(text) - used, "%s%lld B", gap,
				 json_integer_value(value));
		else if (!strcmp(key, "detail") || !strcmp(key, "error"))
			snprintf(text + used, sizeof(text) - used, "%s%s", gap,
				 text_in(arguments, key));
		else if (json_is_string(value))
			snprintf(text + used, sizeof(text) - used, "%s%s %s", gap, key,
				 json_string_value(value));
		else
			snprintf(text + used, sizeof(text) - used, "%s%s %lld", gap, key,
				 json_integer_value(value));
	}
	return strdup(efasim_printable(text));
}

static int add_moment(struct timeline *timeline, const json_t *event, struct sim_error *error)
{
	json_t *arguments = json_object_get(event, "args");
	const double start = json_number_value(json_object_get(event, "ts"));
	const long long pid = number_in(event, "pid"), peer = number_in(arguments, "peer_node");
	struct moment *moment;

	if (pid < 1 || pid > SIM_MAX_NODES || peer < 0 || peer >= SIM_MAX_NODES || start < 0 ||
	    start > 1e18)
		return efasim_refuse(error, "the event's node or time is out of range");
	if (timeline->count == timeline->room) {
		moment = reallocarray(timeline->moments, 2 * timeline->room + 256, sizeof(*moment));
		if (!moment)
			return efasim_refuse(error, "out of memory");
		timeline->moments = moment;
		timeline->room = 2 * timeline->room + 256;
	}
	moment = &timeline->moments[timeline->count];
	*moment = (struct moment){
		.start = start,
		.end = start + (number_in(arguments, "took_ns") > 0 ?
					(double)number_in(arguments, "took_ns") / MICROSECOND :
					0),
		.node = (int32_t)pid - 1,
		.peer = json_object_get(arguments, "peer_node") ? (int32_t)peer : -1,
		.failed = json_object_get(arguments, "error"),
		.position = timeline->count,
		.details = describe_event(arguments),
	};
	if (!moment->details)
		return efasim_refuse(error, "out of memory");
	snprintf(moment->kind, sizeof(moment->kind), "%s", text_in(event, "cat"));
	snprintf(moment->name, sizeof(moment->name), "%s", text_in(event, "name"));
	efasim_printable(moment->kind);
	efasim_printable(moment->name);
	timeline->count++;
	return 0;
}

static int take_event(struct timeline *timeline, const json_t *event, bool is_first,
		      struct sim_error *error)
{
	const char *phase = text_in(event, "ph"), *name = text_in(event, "name");
	const long long format = number_in(json_object_get(event, "args"), "format");

	if (is_first && strcmp(name, SIM_TRACE_START) != 0)
		return efasim_refuse(error, "this is not a trace of efasim's");
	if (is_first && format != SIM_TRACE_FORMAT)
		return efasim_refuse(error,
				     "format %lld needs a newer efasim; this one reads format %d",
				     format, SIM_TRACE_FORMAT);
	timeline->is_full |= !strcmp(name, SIM_TRACE_FULL);
	/* Arrows and arrivals are for viewers, and repeat what the work request says. */
	if ((strcmp(phase, "X") != 0 && strcmp(phase, "i") != 0) ||
	    !strcmp(text_in(event, "cat"), "arrival"))
		return 0;
	return add_moment(timeline, event, error);
}

static int by_start(const void *a, const void *b)
{
	const struct moment *first = a, *second = b;

	if (first->start != second->start)
		return first->start < second->start ? -1 : 1;
	return first->position < second->position ? -1 : 1;
}

/* Returns the event's text without its comma, which is empty for a line that has none. */
static char *strip_event_line(char *line)
{
	char *text = efasim_trim(line + (strncmp(line, "\xef\xbb\xbf", 3) ? 0 : 3));
	size_t length;

	text += *text == '[' || *text == ']';
	length = strlen(text);
	if (length && text[length - 1] == ',')
		text[length - 1] = '\0';
	return text;
}

int timeline_read(FILE *file, const char *path, struct timeline *timeline, struct sim_error *error)
{
	char line[LONGEST_LINE];
	size_t events = 0;

	*timeline = (struct timeline){ 0 };
	for (size_t number = 1; fgets(line, sizeof(line), file); number++) {
		const bool is_whole = strchr(line, '\n');
		const char *text = strip_event_line(line);
		json_error_t problem;
		json_t *event;
		int status;

		if (!*text && is_whole)
			continue;
		event = json_loads(text, 0, &problem);
		if (!event && events && feof(file)) {
			timeline->is_cut = *text;
			break;
		}
		status = event || !events ? take_event(timeline, event, !events++, error) :
					    efasim_refuse(error, "expected one event on a line: %s",
							  efasim_printable(problem.text));
		json_decref(event);
		if (status)
			return efasim_refuse_within(error, "%.200s:%zu", path, number);
	}
	if (ferror(file) || !events)
		return efasim_refuse(error, "cannot read the trace '%.300s': %s", path,
				     ferror(file) ? strerror(errno) : "it is empty");
	if (timeline->count)
		qsort(timeline->moments, timeline->count, sizeof(*timeline->moments), by_start);
	for (size_t i = timeline->count; i--;) {
		timeline->moments[i].end -= timeline->moments[0].start;
		timeline->moments[i].start -= timeline->moments[0].start;
	}
	return 0;
}

void timeline_free(struct timeline *timeline)
{
	for (size_t i = 0; i < timeline->count; i++)
		free(timeline->moments[i].details);
	free(timeline->moments);
}
