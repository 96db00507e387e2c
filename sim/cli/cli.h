/* SPDX-License-Identifier: BSD-2-Clause */
/* The efasim command. This header has its subcommands and what they share. */
#ifndef SIM_CLI_H
#define SIM_CLI_H

#include "base/paths.h"

#include <stdio.h>

/* These are the launcher's own exit statuses, numbered as env(1) and shells number them. */
#define EXIT_USAGE 2
#define EXIT_TIMED_OUT 124
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Each subcommand takes the words after its own name, and returns the exit status. */
int command_run(int count, char **words);
int command_sweep(int count, char **words);
int command_fault(int count, char **words);
int command_status(int count, char **words);
int command_inspect(int count, char **words);
int command_trace(int count, char **words);
int command_env(int count, char **words);
int command_doctor(int count, char **words);
int command_selftest(int count, char **words);
int command_capture(int count, char **words);
int command_profiles(int count, char **words);
int command_faults(int count, char **words);

/* Prints @error, and returns EXIT_USAGE. */
int usage_error(const struct sim_error *error);

#endif
