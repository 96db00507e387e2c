// SPDX-License-Identifier: BSD-2-Clause
/* `efasim selftest`: its options, and which checks it runs on each NIC. */
#include "tools/selftest_checks.h"
#include "tools/selftest_report.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#define MAX_SECONDS 600

static const char usage[] =
	"usage: efasim selftest [OPTION]...\n\n"
	"Checks every byte of messages, RMA and atomics on each EFA of this machine, in host memory and on its\n"
	"nearest GPU, with efakit's provider and with stock as the peer. Compares their bandwidth.\n\n"
	"  --listen [ADDRESS:]PORT   be the peer of another instance, which has as many NICs\n"
	"  --connect HOST:PORT       test against such a peer\n"
	"  --gpudirect yes|no        whether bouncing is a failure (default: as the instance type's profile says)\n"
	"  --report FILE             where the report goes (default efakit-selftest.md)\n"
	"  --timeout SECONDS         when a check counts as hung (default 120, at most 600)\n"
	"  --json                    print the results as JSON; the report's file is still Markdown\n";

struct options {
	struct selftest_settings settings;
	bool gpudirect_is_given, as_json;
	const char *report_path;
};

static bool set_rendezvous(struct selftest_settings *settings, const char *role, const char *where)
{
	return snprintf(settings->rendezvous, sizeof(settings->rendezvous), "%s=%s", role, where) <
	       (int)sizeof(settings->rendezvous);
}

static bool set_timeout(struct selftest_settings *settings, const char *value)
{
	char *rest;
	const long seconds = strtol(value, &rest, 10);

	settings->seconds = (int)seconds;
	return !*rest && seconds > 0 && seconds <= MAX_SECONDS;
}

/* Returns false if the option or its value is not valid. */
static bool set_option(struct options *options, int option, const char *value)
{
	struct selftest_settings *settings = &options->settings;

	switch (option) {
	case 'l':
		return (strchr(value, ':') || isdigit((unsigned char)value[0])) &&
		       set_rendezvous(settings, "listen", value);
	case 'c':
		return strchr(value, ':') && set_rendezvous(settings, "connect", value);
	case 'g':
		options->gpudirect_is_given = true;
		settings->expects_gpudirect = !strcmp(value, "yes");
		return settings->expects_gpudirect || !strcmp(value, "no");
	case 'r':
		options->report_path = value;
		return value[0];
	case 't':
		return set_timeout(settings, value);
	case 'j':
		options->as_json = true;
		return true;
	default:
		return false;
	}
}

/* Exits after --help or a mistake. */
static void parse_options(struct options *options, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "connect", required_argument, NULL, 'c' },
		{ "gpudirect", required_argument, NULL, 'g' },
		{ "report", required_argument, NULL, 'r' },
		{ "timeout", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	opterr = 0;
	while (optind < argc) {
		const int at = optind, option = getopt_long(argc, argv, "+h", long_options, NULL);
		const bool has_value = optind == at + 2;

		if (option == 'h') {
			fputs(usage, stdout);
			exit(0);
		}
		if (!set_option(options, option, optarg)) {
			fprintf(stderr, "efasim: '%s%s%s' is not understood\n%s", argv[at],
				has_value ? " " : "", has_value ? argv[at + 1] : "", usage);
			exit(EXIT_CANNOT_CHECK);
		}
	}
}

/* Two instances stay in step because both run the same checks in the same order. */
static void test_target(struct selftest_report *report, const struct selftest_settings *settings,
			const struct selftest_target *target)
{
	const char *fabric = target_fabric(target);
	char memory[32] = "host", title[80];

	if (target->gpu != NO_GPU)
		snprintf(memory, sizeof(memory), "GPU %d", target->gpu);
	snprintf(title, sizeof(title), "%s, %s, with efakit", fabric, memory);
	selftest_report_add(report, target->nic, title,
			    check_data(settings, target, PROVIDER_EFAKIT));
	snprintf(title, sizeof(title), "%s, %s, with stock", fabric, memory);
	selftest_report_add(report, target->nic, title,
			    check_data(settings, target, PROVIDER_STOCK));
	if (target->direct)
		return;
	snprintf(title, sizeof(title), "%s, %s, 1 MiB messages", fabric, memory);
	selftest_report_add(report, target->nic, title, check_bandwidth(settings, target));
}

static void test_nic(struct selftest_report *report, const struct selftest_settings *settings,
		     const struct nic_summary *nic)
{
	const struct selftest_target host = { .nic = nic, .gpu = NO_GPU };
	const struct selftest_target direct = { .nic = nic, .gpu = NO_GPU, .direct = true };
	const struct selftest_target gpu = { .nic = nic, .gpu = nic->nearest_gpu };

	test_target(report, settings, &host);
	test_target(report, settings, &direct);
	if (nic->nearest_gpu != NO_GPU)
		test_target(report, settings, &gpu);
}

static int test_all_nics(struct options *options, const struct nic_list *list)
{
	struct selftest_report report;
	struct provider_probe provider;
	struct instance instance;

	if (!selftest_report_open(&report, options->report_path, options->as_json)) {
		fprintf(stderr, "efasim: cannot create %s: %s\n", options->report_path,
			strerror(errno));
		return EXIT_CANNOT_CHECK;
	}
	instance_identify(&instance);
	if (!options->gpudirect_is_given)
		options->settings.expects_gpudirect = instance_has_gpudirect(&instance);
	provider = survey_provider(PROVIDER_EFAKIT, false, NO_GPU);
	selftest_report_begin(&report, &instance, &provider);
	for (size_t i = 0; i < list->count; i++)
		test_nic(&report, &options->settings, &list->nics[i]);
	selftest_report_close(&report);
	return report.problems ? EXIT_PROBLEMS : 0;
}

int main(int argc, char **argv)
{
	struct options options = { .report_path = "efakit-selftest.md" };
	int status = EXIT_CANNOT_CHECK;
	struct nic_list list;

	parse_options(&options, argc, argv);
	list = survey_nics();
	if (list.count)
		status = test_all_nics(&options, &list);
	else if (list.broken)
		fprintf(stderr, "efasim: the devices cannot be listed: %s\n", list.error);
	else
		fputs("efasim: there is no EFA device here; to try this on the simulator: efasim run -- efasim selftest\n",
		      stderr);
	free(list.nics);
	return status;
}
