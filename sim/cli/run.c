// SPDX-License-Identifier: BSD-2-Clause
/* `efasim run`: turns options into variables, checks them all, and only then starts the command. */
#include "cli/cli.h"

#include "core/cluster.h"
#include "core/fault_spec.h"
#include "core/settings.h"
#include "core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_STARTED_NODES 4096

enum {
	PROFILE,
	PROVIDER,
	FAULT,
	SEED,
	CLUSTER,
	NODE,
	NODES,
	TRACE,
	GPU_COSTS,
	REAL_GPU,
	HELP,
};

static const struct cli_option options[] = {
	[PROFILE] = { "--profile", "EFASIM_PROFILE", "NAME[,NAME...]",
		      "instance type, or a file; node i gets the i-th (default p5)" },
	[PROVIDER] = { "--provider", "EFASIM_PROVIDER", "efakit|stock",
		       "which efa provider libfabric loads (default efakit)" },
	[FAULT] = { "--fault", "EFASIM_FAULT", "SPEC",
		    "a fault, as `efasim faults` lists; may be repeated" },
	[SEED] = { "--seed", "EFASIM_SEED", "N", "seed of every random choice (default 0)" },
	[CLUSTER] = { "--cluster", "EFASIM_CLUSTER", "DIR",
		      "runs that name one folder see each other" },
	[NODE] = { "--node", "EFASIM_NODE", "N",
		   "the node to run on (default: the MPI rank, or 0)" },
	[NODES] = { "--nodes", "EFASIM_NODES", "N", "start N copies, on nodes 0 to N-1" },
	[TRACE] = { "--trace", "EFASIM_TRACE", "FILE", "write a timeline in Trace Event JSON" },
	[GPU_COSTS] = { "--gpu-costs", "EFASIM_GPU_COSTS", NULL,
			"GPU calls take their published times" },
	[REAL_GPU] = { "--real-gpu", "EFASIM_REAL_GPU", NULL,
		       "simulate the NIC alone, beside NVIDIA's driver" },
	[HELP] = { "--help", NULL, NULL, NULL },
};

struct run {
	char **command;
	unsigned int given; /* a bit for each option on the command line */
	uint64_t nodes;	    /* 0 without --nodes */
	bool stock, real_gpu;
};

void run_help(FILE *out)
{
	fputs("usage: efasim run [OPTION]... -- COMMAND [ARG...]\n\n", out);
	for (const struct cli_option *option = options; option->help; option++) {
		const int length = fprintf(out, "  %s %s", option->name,
					   option->argument ? option->argument : "");

		fprintf(out, "%*s%s\n%28s%s\n", 28 - length, "", option->help, "",
			option->variable);
	}
}

static int apply_option(struct run *run, int index, const char *value, struct sim_error *error)
{
	const struct cli_option *option = &options[index];
	const bool repeated = run->given & 1U << index;

	run->given |= 1U << index;
	if (index == HELP)
		return 0;
	if (!option->argument && value)
		return efasim_refuse(error, "%s takes no value", option->name);
	if (option->argument && (!value || !value[strspn(value, " \t")]))
		return efasim_refuse(error, "%s needs a value: %s", option->name, option->argument);
	if (index == FAULT && repeated)
		return environment_add(option->variable, value, ';', false, error);
	return environment_set(option->variable, value ? value : "yes", error);
}

static int parse_options(struct run *run, char **words, struct sim_error *error)
{
	for (; *words && (*words)[0] == '-'; words++) {
		char *value = *words;
		const char *name = strsep(&value, "=");
		int index;

		if (!strcmp(name, "--")) {
			words++;
			break;
		}
		index = SIM_FIND_NAME(strcmp(name, "-h") != 0 ? name : "--help", options, "option",
				      error);
		if (index < 0)
			return index;
		if (!value && options[index].argument && words[1] &&
		    strncmp(words[1], "--", 2) != 0)
			value = *++words;
		if (apply_option(run, index, value, error))
			return -EINVAL;
	}
	run->command = words;
	return 0;
}

static int check_nodes(struct run *run, struct sim_error *error)
{
	const char *count;
	uint32_t node;

	/* An option outranks the other one's variable. */
	if (run->given & 1U << NODE && !(run->given & 1U << NODES))
		unsetenv(options[NODES].variable);
	if (run->given & 1U << NODES && !(run->given & 1U << NODE))
		unsetenv(options[NODE].variable);
	count = efasim_setting(options[NODES].variable);
	if (count && efasim_setting(options[NODE].variable))
		return efasim_refuse(error, "give --node or --nodes, not both");
	if (count && efasim_parse_number(count, 1, MOST_STARTED_NODES, &run->nodes, error))
		return efasim_refuse_within(error, "--nodes");
	unsetenv(options[NODES].variable);
	return efasim_setting_node(&node, error);
}

/* Checks each profile. A file's path becomes absolute, as the command may change its folder. */
static int check_profiles(struct sim_error *error)
{
	const char *given = efasim_setting(options[PROFILE].variable);
	char list[4 * PATH_MAX] = "", name[PATH_MAX], path[PATH_MAX];
	struct sim_profile profile;
	size_t length = 0;

	for (uint32_t node = 0; !node || given; node++) {
		const char *entry;

		if (efasim_setting_profile(node, &profile, error))
			return -EINVAL;
		if (!given)
			return 0;
		efasim_path(name, "%.*s", (int)strcspn(given, ","), given);
		entry = efasim_trim(name);
		if (profile.from_file && realpath(entry, path) && !strchr(path, ','))
			entry = path;
		length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%s",
					   node ? "," : "", entry);
		if (length >= sizeof(list))
			return efasim_refuse(error, "the list of profiles is too long");
		given = strchr(given, ',');
		given += given != NULL;
	}
	return environment_set(options[PROFILE].variable, list, error);
}

static int check_provider(struct run *run, struct sim_error *error)
{
	static const char *const providers[] = { "efakit", "stock" };
	const char *name = efasim_setting(options[PROVIDER].variable);
	const int index = name ? SIM_FIND_NAME(name, providers, "provider", error) : 0;

	run->stock = index == 1;
	return index < 0 ? index : 0;
}

static int check_settings(struct run *run, struct sim_error *error)
{
	struct sim_fault faults[SIM_MAX_FAULTS];
	uint64_t seed;
	bool flag;

	if (check_nodes(run, error) || check_profiles(error) || check_provider(run, error) ||
	    efasim_fault_parse_list(efasim_setting(options[FAULT].variable), faults, error) < 0 ||
	    efasim_setting_seed(&seed, error) ||
	    efasim_setting_flag(options[GPU_COSTS].variable, &flag, error) ||
	    efasim_setting_flag(options[REAL_GPU].variable, &run->real_gpu, error))
		return -EINVAL;
	if (!run->command[0])
		return efasim_refuse(error,
				     "no command to run; write: efasim run [OPTION]... -- COMMAND");
	return 0;
}

/* A trace that is inherited belongs to an outer run, and is added to. */
static int start_trace(const struct run *run, struct sim_error *error)
{
	const char *name = efasim_setting(options[TRACE].variable);
	const int flags = O_WRONLY | O_CREAT | (run->given & 1U << TRACE ? O_TRUNC : 0);
	const int fd = name ? open(name, flags, 0666) : -1;
	char path[PATH_MAX];

	if (!name)
		return 0;
	if (fd < 0)
		return efasim_refuse(error, "cannot write the trace '%.300s': %s", name,
				     strerror(errno));
	close(fd);
	return realpath(name, path) ? environment_set(options[TRACE].variable, path, error) : 0;
}

static int choose_cluster(const struct run *run, struct sim_error *error)
{
	char folder[PATH_MAX], sysfs[PATH_MAX];

	if (private_cluster_prepare(run->nodes && !efasim_setting(options[CLUSTER].variable),
				    error) ||
	    efasim_setting_cluster(folder, error) ||
	    environment_set(options[CLUSTER].variable, folder, error))
		return -EINVAL;
	efasim_cluster_sweep(folder);
	if (efasim_path(sysfs, "%s/" SIM_STATE_FOLDER "/sys", folder))
		return efasim_refuse(error, "the path of the cluster is too long");
	return environment_set("SYSFS_PATH", sysfs, error);
}

int command_run(int count, char **words)
{
	struct run run = { 0 };
	struct sim_error error;
	int status;

	if (parse_options(&run, words, &error))
		return usage_error(&error);
	if (run.given & 1U << HELP) {
		run_help(stdout);
		return 0;
	}
	if (check_settings(&run, &error) || environment_prepare(run.stock, run.real_gpu, &error) ||
	    choose_cluster(&run, &error) || start_trace(&run, &error))
		status = usage_error(&error);
	else
		status = run.nodes ? launch_nodes(run.command, (uint32_t)run.nodes) :
				     launch_one(run.command);
	private_cluster_remove();
	return status;
}
