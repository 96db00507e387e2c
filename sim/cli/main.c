// SPDX-License-Identifier: BSD-2-Clause
#include "cli/run.h"

#include "base/text.h"

#include <string.h>

static int command_help(int count, char **words);

static int command_version(int count, char **words)
{
	puts("efasim " PACKAGE_VERSION);
	return 0;
}

static const struct {
	const char *name;
	int (*run)(int count, char **words);
	const char *help;
} commands[] = {
	{ "run", command_run, "run a command on simulated nodes" },
	{ "sweep", command_sweep, "run it for many seeds, or failing each of its calls in turn" },
	{ "fault", command_fault, "add, list, await and clear the faults of a running cluster" },
	{ "status", command_status, "show a running cluster's queues, counters and last errors" },
	{ "trace", command_trace, "print a trace, or draw it as a sequence diagram" },
	{ "profiles", command_profiles, "list the instance types, or print one as a file" },
	{ "faults", command_faults, "list the faults, their keys and the counters" },
	{ "env", command_env, "print the variables that switch the provider on" },
	{ "doctor", command_doctor, "say what will load here, and what would get in its way" },
	{ "selftest", command_selftest, "test the provider on this machine's real devices" },
	{ "capture", command_capture,
	  "record a real device as a profile, and compare the simulator" },
	{ "help", command_help, NULL },
	{ "--help", command_help, NULL },
	{ "-h", command_help, NULL },
	{ "--version", command_version, NULL },
};

static void print_help(FILE *out)
{
	fputs("efasim simulates AWS's Elastic Fabric Adapter and GPU memory.\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i].help)
			fprintf(out, "  efasim %-10s %s\n", commands[i].name, commands[i].help);
	fputs("\nEach takes --help.\n\n", out);
	run_help(out);
}

static int command_help(int count, char **words)
{
	print_help(stdout);
	return 0;
}

int main(int count, char **words)
{
	struct sim_error error;
	int index;

	if (count < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	index = SIM_FIND_NAME(words[1], commands, words[1][0] == '-' ? "option" : "command",
			      &error);
	return index < 0 ? usage_error(&error) : commands[index].run(count - 2, words + 2);
}
