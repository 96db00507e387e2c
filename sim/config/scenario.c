// SPDX-License-Identifier: BSD-2-Clause
#include "config/scenario.h"

#include "base/text.h"
#include "config/ini_file.h"
#include "config/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAULTS "faults"

/*
 * What a healthy but busy network may do. No work request fails, no datagram is lost, and a sender
 * is unknown only while its address handle can be new. The rates fade, so that a test of a few
 * messages meets the faults, and yet a ping-pong of millions waits for few of them.
 */
const char *const efasim_rough_faults[] = {
	"reorder:depth=8,p=0.1,fade=1",
	"delay:us=20,p=0.3,fade=1",
	"late-completion:us=20,p=0.1,fade=1",
	"rnr:retried=yes,p=0.05,fade=1",
	"unknown-sender:count=1",
	NULL,
};

enum kind {
	FORMAT,
	TEXT,
	NUMBER,
	FLAG,
	PROFILES,
	PROVIDER,
	VERBS,
	CHECKS,
};

static const struct key {
	const char *name, *variable;
	enum kind kind;
	uint64_t low, high;
} keys[] = {
	{ "scenario.format", NULL, FORMAT, 1, UINT32_MAX },
	{ "scenario.description", NULL, TEXT, 0, 0 },
	{ "scenario.profile", "EFASIM_PROFILE", PROFILES, 0, 0 },
	{ "scenario.gpus", "EFASIM_GPUS", NUMBER, 1, SIM_MAX_GPUS },
	{ "scenario.provider", "EFASIM_PROVIDER", PROVIDER, 0, 0 },
	{ "scenario.verbs", "EFASIM_VERBS", VERBS, 0, 0 },
	{ "scenario.seed", "EFASIM_SEED", NUMBER, 0, UINT64_MAX - 1 },
	{ "scenario.nodes", "EFASIM_NODES", NUMBER, 1, SIM_MAX_STARTED_NODES },
	{ "scenario.in_process", "EFASIM_IN_PROCESS", NUMBER, 1, SIM_MAX_NODES_IN_PROCESS },
	{ "scenario.gpu_costs", "EFASIM_GPU_COSTS", FLAG, 0, 0 },
	{ "scenario.check", "EFASIM_CHECK", CHECKS, 0, 0 },
	{ "scenario.strict", "EFASIM_STRICT", FLAG, 0, 0 },
	{ "scenario.timeout", "EFASIM_TIMEOUT", NUMBER, 1, INT32_MAX },
};

/* Nothing is set until all of the file has been accepted. */
struct scenario {
	const char *path;
	char *values[ARRAY_SIZE(keys)];
	struct sim_fault faults[SIM_MAX_FAULTS];
	int fault_count;
};

/* Writes the list anew, with each path as it is from the current folder. */
static int scenario_check_profiles(const char *file, char *list, FILE *out, struct sim_error *error)
{
	struct sim_profile profile;
	char path[PATH_MAX];

	for (const char *separator = ""; list; separator = ",") {
		const char *name = efasim_trim(strsep(&list, ","));

		name = efasim_profile_locate(file, name, path);
		if (efasim_profile_load(name, &profile, error))
			return -EINVAL;
		fprintf(out, "%s%s", separator, name);
	}
	return 0;
}

static int check_value(const struct key *key, const char *value, struct sim_error *error)
{
	uint64_t number;
	uint32_t checks;
	bool flag;

	switch (key->kind) {
	case FORMAT:
	case NUMBER:
		if (efasim_parse_number(value, key->low, key->high, &number, error))
			return -EINVAL;
		if (key->kind == NUMBER || number <= SIM_SCENARIO_FORMAT)
			return 0;
		return efasim_refuse(
			error, "format %" PRIu64 " needs a newer efasim; this one reads format %d",
			number, SIM_SCENARIO_FORMAT);
	case FLAG:
		return efasim_parse_flag(value, &flag, error);
	case PROVIDER:
		return efasim_parse_provider(value, &flag, error);
	case VERBS:
		return efasim_parse_verbs(value, &flag, error);
	case CHECKS:
		return efasim_parse_checks(value, &checks, error);
	default:
		return 0;
	}
}

static int scenario_add_faults(struct scenario *scenario, char *line, struct sim_error *error)
{
	while (line) {
		const char *spec = efasim_trim(strsep(&line, ";"));

		if (*spec && scenario->fault_count == SIM_MAX_FAULTS)
			return efasim_refuse(error, "there are more than %d faults",
					     SIM_MAX_FAULTS);
		if (*spec &&
		    efasim_fault_parse(spec, &scenario->faults[scenario->fault_count++], error))
			return -EINVAL;
	}
	return 0;
}

static int scenario_set_key(void *context, const char *name, char *value, struct sim_error *error)
{
	struct scenario *scenario = context;
	int index, status;
	size_t size;
	FILE *kept;

	if (!strcmp(name, FAULTS))
		return scenario_add_faults(scenario, value, error);
	index = SIM_FIND_NAME(name, keys, "key", error);
	if (index < 0 && (!strchr(name, '.') || strncasecmp(name, "scenario.", 9) != 0 ||
			  strcasestr(name, "fault")))
		return efasim_refuse(
			error,
			"'%.80s' is misplaced: options go under [scenario], and faults under [" FAULTS
			"]",
			name);
	if (index < 0)
		return index;
	if (scenario->values[index])
		return efasim_refuse(error, "'%s' is given twice", name);
	kept = open_memstream(&scenario->values[index], &size);
	if (!kept)
		return efasim_refuse(error, "out of memory");
	if (keys[index].kind == PROFILES) {
		status = scenario_check_profiles(scenario->path, value, kept, error);
	} else {
		status = check_value(&keys[index], value, error);
		fputs(value, kept);
	}
	fclose(kept);
	return status ? efasim_refuse_within(error, "%s", name) : 0;
}

static int scenario_set_variables(const struct scenario *scenario, struct sim_error *error)
{
	if (!scenario->values[0])
		return efasim_refuse(
			error,
			"%.300s: 'scenario.format' is missing; begin the file with [scenario] and 'format = 1'",
			scenario->path);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i].variable && scenario->values[i] && !efasim_setting(keys[i].variable) &&
		    efasim_setting_set(keys[i].variable, scenario->values[i], error))
			return -EINVAL;
	for (int i = 0; i < scenario->fault_count; i++)
		if (efasim_setting_add("EFASIM_FAULT", scenario->faults[i].text, ';', false, error))
			return -EINVAL;
	return unsetenv("EFASIM_SCENARIO");
}

static bool is_rough(void)
{
	const char *name = efasim_setting("EFASIM_SCENARIO");

	return name && efasim_same_name(name, SIM_ROUGH);
}

int efasim_scenario_faults(struct sim_fault faults[SIM_MAX_FAULTS], struct sim_error *error)
{
	int count = efasim_fault_parse_list(efasim_setting("EFASIM_FAULT"), faults, error);

	if (count < 0 || !is_rough())
		return count;
	for (const char *const *spec = efasim_rough_faults; *spec; spec++) {
		if (count == SIM_MAX_FAULTS)
			return efasim_refuse(error,
					     "with those of '" SIM_ROUGH
					     "', there are more than %d faults",
					     SIM_MAX_FAULTS);
		if (efasim_fault_parse(*spec, &faults[count], error))
			return -EINVAL;
		faults[count++].is_built_in = true;
	}
	return count;
}

int efasim_scenario_apply(struct sim_error *error)
{
	const char *path = is_rough() ? NULL : efasim_setting("EFASIM_SCENARIO");
	struct scenario *scenario = path ? calloc(1, sizeof(*scenario)) : NULL;
	int status;

	if (!scenario)
		return path ? efasim_refuse(error, "out of memory") : 0;
	scenario->path = path;
	status = efasim_ini_read(&(struct sim_ini){ .path = path,
						    .what = "scenario",
						    .list_section = FAULTS,
						    .set = scenario_set_key,
						    .context = scenario },
				 error);
	if (!status)
		status = scenario_set_variables(scenario, error);
	else if (!strpbrk(path, "/.") && access(path, F_OK))
		efasim_refuse(error,
			      "cannot read scenario '%.300s': it is no file, and only '" SIM_ROUGH
			      "' is built in",
			      path);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		free(scenario->values[i]);
	free(scenario);
	return status;
}
