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
	{ .name = "run", .run = command_run, .help = "run a command on simulated nodes" },
	{ .name = "sweep",
	  .run = command_sweep,
	  .help = "run it for many seeds, or failing each of its calls in turn" },
	{ .name = "fault",
	  .run = command_fault,
	  .help = "add, list, await and clear the faults of a running cluster" },
	{ .name = "status",
	  .run = command_status,
	  .help = "show a running cluster's queues and last errors, and say why it hangs" },
	{ .name = "inspect",
	  .run = command_inspect,
	  .help = "show what the provider waits for in running processes, here or on EC2" },
	{ .name = "trace",
	  .run = command_trace,
	  .help = "print a trace, or draw it as a sequence diagram" },
	{ .name = "profiles",
	  .run = command_profiles,
	  .help = "list the instance types, or print one as a file" },
	{ .name = "faults",
	  .run = command_faults,
	  .help = "list the faults, their keys and the counters" },
	{ .name = "env",
	  .run = command_env,
	  .help = "print the variable that switches the provider on" },
	{ .name = "doctor",
	  .run = command_doctor,
	  .help = "say what will load here, and what would get in its way" },
	{ .name = "selftest",
	  .run = command_selftest,
	  .help = "test the provider on this machine's real devices" },
	{ .name = "capture",
	  .run = command_capture,
	  .help = "record a real device as a profile, and compare the simulator" },
	{ .name = "help", .run = command_help },
	{ .name = "--help", .run = command_help },
	{ .name = "-h", .run = command_help },
	{ .name = "--version", .run = command_version },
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
