/* SPDX-License-Identifier: BSD-2-Clause */
/* The result of one check of `efasim doctor` or `efasim selftest`. docs/ec2.md gives its JSON. */
#ifndef TOOLS_CHECK_H
#define TOOLS_CHECK_H

#include "tools/helper.h"

#define REPORT_FORMAT 1

/* The exit statuses of the commands, apart from 0. */
#define EXIT_PROBLEMS 1
#define EXIT_CANNOT_CHECK 2

enum check_status {
	CHECK_OK,
	CHECK_NOTE, /* worth knowing, but the command still succeeds */
	CHECK_PROBLEM,
};

struct check {
	const char *name;
	enum check_status status;
	char found[1200]; /* for people; no decision depends on it */
	const char *cure; /* or NULL */
	json_t *facts;	  /* an object with what was found, for programs */
};

/* Takes over @facts, which may be NULL. The check starts as CHECK_OK with no text. */
struct check check_new(const char *name, json_t *facts);

/* Sets the verdict, the cure and the text of what was found. */
void check_conclude(struct check *check, enum check_status status, const char *cure,
		    const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Takes over @value. */
void check_add_fact(struct check *check, const char *key, json_t *value);
void check_add_outcome(struct check *check, const char *key, enum helper_outcome outcome);

/* Takes over the check's facts. */
json_t *check_to_json(const struct check *check);

/* Prints a whole report to standard output, and releases it. */
void print_json_report(json_t *report);

#endif
