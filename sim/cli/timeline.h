/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A trace that has been read back: timeline.c reads it, trace.c prints it, and diagram.c draws it.
 */
#ifndef SIM_CLI_TIMELINE_H
#define SIM_CLI_TIMELINE_H

#include "cli/cli.h"

/* A moment is one event of a trace. Its texts are safe to show. */
struct moment {
	double start, end; /* microseconds from the first; they differ only for a work request */
	int32_t node;
	int32_t peer; /* negative unless it is a work request */
	bool failed;
	size_t position; /* in the file */
	char kind[16], name[32];
	char *details;
};

struct timeline {
	struct moment *moments; /* by start */
	size_t count, room;
	bool is_full, is_cut; /* the trace reached its limit; it ends within a line */
};

int timeline_read(FILE *file, const char *path, struct timeline *timeline, struct sim_error *error);
void timeline_free(struct timeline *timeline);

/* Writes SVG. Returns 0, or -ENOMEM. */
int diagram_draw(const struct moment *moments, size_t count, FILE *out);

#endif
