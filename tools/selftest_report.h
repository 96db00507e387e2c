/* SPDX-License-Identifier: BSD-2-Clause */
/* The report of `efasim selftest`: Markdown in a file, and the same or JSON on standard output. */
#ifndef TOOLS_SELFTEST_REPORT_H
#define TOOLS_SELFTEST_REPORT_H

#include "tools/check.h"
#include "tools/instance.h"
#include "tools/survey.h"

#include <stdio.h>

struct selftest_report {
	FILE *file;
	bool as_json;
	json_t *json;
	int problems;
};

/* Returns false, with errno set, if the file cannot be created. */
bool selftest_report_open(struct selftest_report *report, const char *path, bool as_json);

void selftest_report_begin(struct selftest_report *report, const struct instance *instance,
			   const struct provider_probe *provider);

/*
 * Adds a row at once, so that an interrupted run leaves its results. Takes over the check's facts.
 */
void selftest_report_add(struct selftest_report *report, const struct nic_summary *nic,
			 const char *title, struct check check);

void selftest_report_close(struct selftest_report *report);

#endif
