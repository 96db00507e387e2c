// SPDX-License-Identifier: BSD-2-Clause
#include "tools/selftest_report.h"

#include "tools/record.h"

#include <sys/utsname.h>
#include <time.h>

static __attribute__((format(printf, 2, 3))) void write_markdown(struct selftest_report *report,
								 const char *format, ...)
{
	FILE *const streams[] = { report->file, report->as_json ? NULL : stdout, NULL };

	for (size_t i = 0; streams[i]; i++) {
		va_list arguments;

		va_start(arguments, format);
		vfprintf(streams[i], format, arguments);
		va_end(arguments);
		fflush(streams[i]);
	}
}

bool selftest_report_open(struct selftest_report *report, const char *path, bool as_json)
{
	*report = (struct selftest_report){ .file = fopen(path, "we"), .as_json = as_json };
	return report->file;
}

void selftest_report_begin(struct selftest_report *report, const struct instance *instance,
			   const struct provider_probe *provider)
{
	const char *name = instance->name[0] ? instance->name : NULL;
	const time_t now = time(NULL);
	struct utsname system;
	char date[32];

	uname(&system);
	strftime(date, sizeof(date), "%FT%TZ", gmtime(&now));
	report->json =
		json_pack("{si ss ss so sb so so si s[]}", "format", REPORT_FORMAT, "efasim",
			  PACKAGE_VERSION, "time", date, "kernel", text_to_json(system.release),
			  "simulated", instance->simulated, "instance", text_to_json(name),
			  "provider", provider_probe_to_json(provider), "problems", 0, "checks");
	write_markdown(report, "# efakit selftest\n\nefasim %s, %s, Linux %s, %s %s.\n%s.\n\n",
		       PACKAGE_VERSION, date, system.release,
		       instance->simulated ? "simulated profile" : "instance type",
		       name ? name : "unknown", provider->text);
	write_markdown(report, "| NIC | Test | Result |\n|---|---|---|\n");
}

void selftest_report_add(struct selftest_report *report, const struct nic_summary *nic,
			 const char *title, struct check check)
{
	const bool failed = check.status == CHECK_PROBLEM;

	report->problems += failed;
	write_markdown(report, "| %s | %s | %s%s |\n", nic->name, title,
		       failed ? "**FAILED**: " : "", check.found);
	json_array_append_new(json_object_get(report->json, "checks"), check_to_json(&check));
}

void selftest_report_close(struct selftest_report *report)
{
	write_markdown(report, "\n%d failed.\n", report->problems);
	if (ferror(report->file) | fclose(report->file))
		fputs("efasim: the report's file could not be written in full\n", stderr);
	json_object_set_new(report->json, "problems", json_integer(report->problems));
	if (report->as_json)
		print_json_report(report->json);
	else
		json_decref(report->json);
}
