// SPDX-License-Identifier: BSD-2-Clause
#include "fake_host/mpirun.h"

#include "base/paths.h"
#include "base/text.h"
#include "config/settings.h"
#include "fake_host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Options are listed without their dashes, as the launchers take one or two. */
#define COUNT_OPTIONS " n np c "
#define HOST_OPTIONS " H host hosts hostlist "
#define HOST_FILE_OPTIONS " f hostfile machinefile machine default-hostfile rankfile rf "
#define LAUNCHER_OPTIONS " launcher launcher-exec bootstrap bootstrap-exec rmk dvm hnp "
#define JOB_FILE_OPTIONS " app configfile "
#define PARAMETER_OPTIONS " mca gmca omca prtemca gprtemca pmixmca gpmixmca "
#define VARIABLE_OPTIONS " env genv "
/* The values of these options may be mistaken for programs: `node` is one. */
#define NAMING_OPTIONS \
	" rank-by bind-to x output output-filename outfile-pattern errfile-pattern launch-agent "

static bool is_among(const char *name, size_t length, const char *list)
{
	char word[64];

	return snprintf(word, sizeof(word), " %.*s ", (int)length, name) < (int)sizeof(word) &&
	       strstr(list, word);
}

/* Takes a list or a line of hosts. Of what follows a name, such as "slots=2", only nodes count. */
static void note_hosts(const char *text, struct mpirun_request *request)
{
	static const char separators[] = " \t\r\n,:=@";
	bool is_host = true;
	char word[32];
	uint32_t node;

	while (*(text += strspn(text, separators)) && *text != '#') {
		const size_t length = strcspn(text, separators);

		snprintf(word, sizeof(word), "%.*s", (int)length, text);
		if (host_find_name_or_address(word, &node))
			request->names_nodes = true;
		else if (is_host && !is_among(text, length, " localhost 127.0.0.1 "))
			request->names_machines = true;
		text += length;
		is_host = *text == ',';
	}
}

static bool is_regular_file(const char *path)
{
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode);
}

void mpirun_note_host_file(const char *path, struct mpirun_request *request)
{
	/* What is read from a pipe would be lost to the launcher. */
	FILE *file = is_regular_file(path) ? fopen(path, "re") : NULL;
	char *line = NULL;
	size_t size;

	request->names_hosts = true;
	if (!file)
		return;
	while (getline(&line, &size, file) > 0)
		note_hosts(line, request);
	free(line);
	fclose(file);
}

static bool is_program(const char *word)
{
	const char *folder = strchr(word, '/') ? NULL : getenv("PATH");
	char path[PATH_MAX];

	while (folder && *folder) {
		const int length = (int)strcspn(folder, ":");

		if (!efasim_path(path, "%.*s/%s", length, folder, word) && is_regular_file(path) &&
		    !access(path, X_OK))
			return true;
		folder += length + (folder[length] == ':');
	}
	return is_regular_file(word) && !access(word, X_OK);
}

static void note_parameter(const char *name, const char *value, struct mpirun_request *request)
{
	if (strstr(name, "default_hostfile"))
		mpirun_note_host_file(value, request);
	request->chooses_launcher |= !strcmp(name, "plm") || strstr(name, "sh_agent");
}

static void note_mapping(const char *policy, struct mpirun_request *request)
{
	const size_t length = strcspn(policy, ":");

	request->maps_by_hardware |=
		length && !is_among(policy, length, " slot SLOT node NODE ppr PPR seq SEQ ");
	request->oversubscribes |= strcasestr(policy, ":oversubscribe") != NULL;
	request->names_hosts |= strcasestr(policy, "rankfile") || strcasestr(policy, ":file=");
}

/* Takes the option at @words, with its values. Returns the word after them. */
static char **parse_option(char **words, uint64_t *ranks, struct mpirun_request *request)
{
	const char *name = *words + strspn(*words, "-");
	const size_t length = strcspn(name, "=");
	const char *value = name[length] ? name + length + 1 : words[1];
	char **next = words + (name[length] || !value ? 1 : 2);
	struct sim_error error;

	request->oversubscribes |= is_among(name, length, " oversubscribe ");
	if (!value)
		return next;
	if (is_among(name, length, COUNT_OPTIONS)) {
		if (efasim_parse_number(value, 1, SIM_MAX_NODES, ranks, &error))
			*ranks = 0;
	} else if (is_among(name, length, HOST_OPTIONS)) {
		request->names_hosts = true;
		note_hosts(value, request);
	} else if (is_among(name, length, HOST_FILE_OPTIONS JOB_FILE_OPTIONS)) {
		mpirun_note_host_file(value, request);
	} else if (is_among(name, length, LAUNCHER_OPTIONS)) {
		request->chooses_launcher = true;
	} else if (is_among(name, length, " map-by ")) {
		note_mapping(value, request);
	} else if (is_among(name, length, PARAMETER_OPTIONS) && *next) {
		note_parameter(value, *next++, request);
	} else if (is_among(name, length, VARIABLE_OPTIONS)) {
		next += *next && !strchr(value, '=');
	} else if (!is_among(name, length, NAMING_OPTIONS) &&
		   (*value == '-' || is_program(value))) {
		/* Any other option has a value unless an option or the program follows it. */
		next = words + 1;
	}
	return next;
}

struct mpirun_request mpirun_parse(char **words)
{
	struct mpirun_request request = { 0 };
	bool all_counted = true;

	/* Each of a job's programs has options, then its name and arguments, and then ":". */
	while (*words) {
		uint64_t ranks = 0;

		while (*words && **words == '-' && strcmp(*words, "--") != 0)
			words = parse_option(words, &ranks, &request);
		while (*words && strcmp(*words++, ":") != 0)
			;
		request.programs++;
		request.ranks += ranks;
		all_counted &= ranks > 0;
	}
	if (!all_counted)
		request.ranks = 0;
	return request;
}
