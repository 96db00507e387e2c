// SPDX-License-Identifier: BSD-2-Clause
/* `efasim doctor`: runs each check in turn, and prints the results as text or as JSON. */
#include "tools/doctor_checks.h"

#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
	"usage: efasim doctor [--json]\n\n"
	"Says which libfabric and provider will load on this machine, and what would get in their way.\n"
	"The exit status is 1 if there is a problem.\n\n"
	"  --json   print the results as JSON";

struct report {
	bool as_json;
	json_t *checks;
	int problems;
};

static void print_check(const struct check *check)
{
	static const char *const labels[] = {
		[CHECK_OK] = "ok",
		[CHECK_NOTE] = "note",
		[CHECK_PROBLEM] = "PROBLEM",
	};

	printf("%-8s %-12s %s\n", labels[check->status], check->name, check->found);
	if (check->cure)
		printf("%22s%s%s\n", "", check->status == CHECK_PROBLEM ? "cure: " : "",
		       check->cure);
}

static void report_add(struct report *report, struct check check)
{
	if (!report->as_json)
		print_check(&check);
	report->problems += check.status == CHECK_PROBLEM;
	json_array_append_new(report->checks, check_to_json(&check));
}

static void run_checks(struct report *report, const struct nic_list *list)
{
	const bool simulated = !list->count;

	for (size_t i = 0; i < list->count; i++)
		report_add(report, check_nic(&list->nics[i]));
	for (size_t i = 0; i < list->count; i++)
		if (!list->nics[i].port_up)
			report_add(report, check_down_port(&list->nics[i]));
	if (simulated)
		report_add(report, check_missing_nics(list));
	report_add(report, check_libfabric());
	report_add(report, check_provider(simulated));
	if (!simulated)
		report_add(report, check_selection());
	report_add(report, check_memlock(simulated));
	report_add(report, check_ptrace());
	report_add(report, check_dev_shm());
	report_add(report, check_p2p(simulated, simulated ? 0 : list->nics[0].nearest_gpu));
}

int main(int argc, char **argv)
{
	struct report report = { 0 };
	struct nic_list list;

	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--json") != 0) {
			const bool asks_for_help =
				!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h");

			puts(usage);
			return asks_for_help ? 0 : EXIT_CANNOT_CHECK;
		}
		report.as_json = true;
	}
	report.checks = json_array();
	list = survey_nics();
	run_checks(&report, &list);
	free(list.nics);
	if (report.as_json)
		print_json_report(json_pack("{si si sO}", "format", REPORT_FORMAT, "problems",
					    report.problems, "checks", report.checks));
	json_decref(report.checks);
	return report.problems ? EXIT_PROBLEMS : 0;
}
