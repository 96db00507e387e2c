// SPDX-License-Identifier: BSD-2-Clause
#include "cli/options.h"

#include "base/text.h"
#include "config/settings.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define HELP_COLUMN 28

void options_help(const struct cli_syntax *syntax, FILE *out)
{
	fprintf(out, "usage: %s\n\n", syntax->usage);
	for (const struct cli_option *option = syntax->options;
	     option < syntax->options + syntax->count; option++) {
		const char *argument = option->argument ? option->argument : "";
		const int length = fprintf(out, "  %s%s%s", option->name,
					   *argument == '[' ? "" : " ", argument);

		fprintf(out, "%*s%s\n", HELP_COLUMN - length, "", option->help);
		if (option->variable)
			fprintf(out, "%*s%s\n", HELP_COLUMN, "", option->variable);
	}
}

static const struct cli_option *find_option(const struct cli_syntax *syntax, const char *name,
					    const char ***value, struct sim_error *error)
{
	struct sim_guess guess = { .typed = name };

	for (; syntax; syntax = syntax->more) {
		for (size_t i = 0; i < syntax->count; i++) {
			*value = &syntax->values[i];
			if (efasim_same_name(name, syntax->options[i].name))
				return &syntax->options[i];
			efasim_guess_offer(&guess, syntax->options[i].name);
		}
	}
	efasim_guess_offer(&guess, "--help");
	efasim_guess_refuse(&guess, "option", error);
	return NULL;
}

/* Returns whether the word after @option is its value. An optional value needs "--" further on. */
static bool value_follows(const struct cli_option *option, char *const *rest)
{
	if (!option->argument || !*rest || !strncmp(*rest, "--", 2))
		return false;
	if (option->argument[0] != '[')
		return true;
	return rest[1] && !strncmp(rest[1], "--", 2);
}

/* Takes the option at *@words, and moves on to its last word. */
static int take_option(const struct cli_syntax *syntax, char ***words, struct sim_error *error)
{
	char *given = **words;
	const char *name = strsep(&given, "="), *value = given, **place;
	const struct cli_option *option = find_option(syntax, name, &place, error);
	bool is_list;

	if (!option)
		return -EINVAL;
	if (!value && value_follows(option, *words + 1))
		value = *++*words;
	if (!option->argument && value)
		return efasim_refuse(error, "%s takes no value", option->name);
	if (!value && (!option->argument || option->argument[0] == '['))
		value = "yes";
	if (!value || !value[strspn(value, " \t")])
		return efasim_refuse(error, "%s needs a value: %s", option->name, option->argument);
	is_list = *place && !strcmp(option->name, "--fault");
	*place = value;
	if (is_list)
		return efasim_setting_add(option->variable, value, ';', false, error);
	return option->variable ? efasim_setting_set(option->variable, value, error) : 0;
}

bool asks_for_help(const char *word)
{
	return !strcmp(word, "--help") || !strcmp(word, "-h");
}

int options_parse(const struct cli_syntax *syntax, char **words)
{
	char **kept = words;
	struct sim_error error;

	for (bool in_options = true; *words; words++) {
		if (in_options && !strcmp(*words, "--")) {
			in_options = false;
		} else if (!in_options || (*words)[0] != '-' || !(*words)[1]) {
			*kept++ = *words;
			in_options &= !syntax->ends_in_command;
		} else if (asks_for_help(*words)) {
			options_help(syntax, stdout);
			return 0;
		} else if (take_option(syntax, &words, &error)) {
			return usage_error(&error);
		}
	}
	*kept = NULL;
	return CLI_GO_ON;
}

void print_quoted(const char *word, FILE *out)
{
	bool plain = *word;

	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at);
	fputs(plain ? "" : "'", out);
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\''", out);
		else
			fputc(*word, out);
	}
	fputs(plain ? "" : "'", out);
}

int usage_error(const struct sim_error *error)
{
	efasim_say("%s", error->text);
	return EXIT_USAGE;
}
