/* SPDX-License-Identifier: BSD-2-Clause */
/* Command lines, from tables that also give --help. */
#ifndef SIM_CLI_OPTIONS_H
#define SIM_CLI_OPTIONS_H

#include "cli/cli.h"

struct cli_option {
	const char *name;
	const char *variable; /* the environment variable that the option sets, or NULL */
	const char *argument; /* NULL for a switch, and in brackets if it may be left out */
	const char *help;
};

/*
 * A command's usage and options. @values gets the last value of each, which is "yes" for a switch.
 */
struct cli_syntax {
	const char *usage;
	const struct cli_option *options;
	size_t count;
	const char **values;
	const struct cli_syntax *more; /* another command's syntax, whose options apply too */
	bool ends_in_command;	       /* the words end in a command with options of its own */
};

#define CLI_GO_ON (-1)

/*
 * Takes the options out of @words, and leaves the rest there in order. Returns CLI_GO_ON, or an
 * exit status after printing the help or a mistake.
 */
int options_parse(const struct cli_syntax *syntax, char **words);
void options_help(const struct cli_syntax *syntax, FILE *out);
bool asks_for_help(const char *word);

/* Writes @word so that a shell reads it back. */
void print_quoted(const char *word, FILE *out);

#endif
