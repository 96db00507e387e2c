/* SPDX-License-Identifier: BSD-2-Clause */
/* The efasim command. Each subcommand is a file. */
#ifndef SIM_CLI_H
#define SIM_CLI_H

#include "core/paths.h"

#include <stdio.h>

/* Exit statuses of the launcher's own, as env(1) and shells have them. */
#define EXIT_USAGE 2
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Every option is another way to set a variable. */
struct cli_option {
	const char *name;
	const char *variable;
	const char *argument; /* NULL for a switch */
	const char *help;
};

/* Each takes the words after its own name, and returns the exit status. */
int command_run(int count, char **words);
int command_profiles(int count, char **words);
int command_faults(int count, char **words);

void run_help(FILE *out);

/* Says what @error says, and returns EXIT_USAGE. */
int usage_error(const struct sim_error *error);

/* environment.c: makes a command that is started from now on load the simulator and a provider. */
int environment_prepare(bool stock, bool real_gpu, struct sim_error *error);
int environment_set(const char *variable, const char *value, struct sim_error *error);

/* Adds @entry to the front or the end of a list. */
int environment_add(const char *variable, const char *entry, char separator, bool in_front,
		    struct sim_error *error);

/* launch.c. The first returns only if the command cannot be started. */
int launch_one(char **command);
int launch_nodes(char **command, uint32_t nodes);

/* Removes the private clusters that killed runs left behind. If @wanted, makes one for this run. */
int private_cluster_prepare(bool wanted, struct sim_error *error);
void private_cluster_remove(void);

#endif
