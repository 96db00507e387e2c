// SPDX-License-Identifier: BSD-2-Clause
/* `efasim run`: turns options into variables, checks them all, and only then starts the command. */
#include "cli/run.h"

#include "base/text.h"
#include "cli/clusters.h"
#include "cluster/cluster.h"
#include "config/provider_path.h"
#include "config/scenario.h"
#include "observe/trace_file.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum {
	PROFILE,
	GPUS,
	PROVIDER,
	VERBS,
	FAULT,
	SCENARIO,
	SEED,
	CLUSTER,
	NODE,
	NODES,
	RANKS_PER_NODE,
	IN_PROCESS,
	CHECK,
	STRICT,
	TIMEOUT,
	STATS,
	TRACE,
	TRACE_LIMIT,
	GPU_COSTS,
	REAL_GPU,
};

static const struct cli_option options[] = {
	[PROFILE] = { "--profile", "EFASIM_PROFILE", "NAME[,NAME...]",
		      "instance type, or a file; node i gets the i-th (default p5)" },
	[GPUS] = { "--gpus", "EFASIM_GPUS", "N", "keep only the first N GPUs, and their NICs" },
	[PROVIDER] = { "--provider", "EFASIM_PROVIDER", "efakit|stock",
		       "which efa provider libfabric loads (default efakit)" },
	[VERBS] = { "--verbs", "EFASIM_VERBS", "stand-in|real",
		    "whose libibverbs and libefa run (default stand-in)" },
	[FAULT] = { "--fault", "EFASIM_FAULT", "SPEC",
		    "a fault, as `efasim faults` lists; may be repeated" },
	[SCENARIO] = { "--scenario", "EFASIM_SCENARIO", "rough|FILE",
		       "what a busy network may do, or faults and options from a file" },
	[SEED] = { "--seed", "EFASIM_SEED", "N|random", "seed of every random choice (default 0)" },
	[CLUSTER] = { "--cluster", "EFASIM_CLUSTER", "DIR",
		      "runs that name one folder see each other" },
	[NODE] = { "--node", "EFASIM_NODE", "N",
		   "the node to run on (default: the MPI rank, or 0)" },
	[NODES] = { "--nodes", "EFASIM_NODES", "N", "start N copies, on nodes 0 to N-1" },
	[RANKS_PER_NODE] = { "--ranks-per-node", "EFASIM_RANKS_PER_NODE", "N",
			     "put so many MPI ranks on each node (default 1)" },
	[IN_PROCESS] = { "--in-process", "EFASIM_IN_PROCESS", "N",
			 "put N nodes in one process, on a virtual clock" },
	[CHECK] = { "--check", "EFASIM_CHECK", "[=LIST]",
		    "fail on what hardware punishes only sometimes" },
	[STRICT] = { "--strict", "EFASIM_STRICT", NULL, "fail if a fault never fires" },
	[TIMEOUT] = { "--timeout", "EFASIM_TIMEOUT", "SECONDS",
		      "after so long, print the job's status and end it" },
	[STATS] = { "--stats", "EFASIM_STATS", "[=FORM]",
		    "print counts at the end: table, json, traffic or FILE.svg" },
	[TRACE] = { "--trace", "EFASIM_TRACE", "FILE", "write a timeline in Trace Event JSON" },
	[TRACE_LIMIT] = { "--trace-limit", "EFASIM_TRACE_LIMIT", "SIZE",
			  "end the trace at that size (default 256M)" },
	[GPU_COSTS] = { "--gpu-costs", "EFASIM_GPU_COSTS", NULL,
			"GPU calls take their published times" },
	[REAL_GPU] = { "--real-gpu", "EFASIM_REAL_GPU", NULL,
		       "simulate the NIC alone, beside NVIDIA's driver" },
};

static const char *given[ARRAY_SIZE(options)];

const struct cli_syntax run_syntax = { "efasim run [OPTION]... -- COMMAND [ARG...]",
				       options,
				       ARRAY_SIZE(options),
				       given,
				       NULL,
				       true };

void run_help(FILE *out)
{
	options_help(&run_syntax, out);
}

static const char *setting(int option)
{
	return efasim_setting(options[option].variable);
}

static int check_nodes(struct run *run, struct sim_error *error)
{
	uint32_t node;

	/* Each of --node and --nodes outranks the other option's variable. */
	if (given[NODE] && !given[NODES])
		unsetenv(options[NODES].variable);
	if (given[NODES] && !given[NODE])
		unsetenv(options[NODE].variable);
	if (setting(NODES) && (setting(NODE) || setting(IN_PROCESS)))
		return efasim_refuse(error, "give %s or --nodes, not both",
				     options[setting(NODE) ? NODE : IN_PROCESS].name);
	if (setting(NODES) &&
	    efasim_parse_number(setting(NODES), 1, SIM_MAX_STARTED_NODES, &run->nodes, error))
		return efasim_refuse_within(error, "--nodes");
	unsetenv(options[NODES].variable);
	return efasim_setting_in_process(&run->in_process, error) ||
	       efasim_setting_node(&node, error);
}

/* Checks each profile. A file's path becomes absolute, as the command may change its folder. */
static int check_profiles(struct sim_error *error)
{
	const char *rest = setting(PROFILE);
	char list[4 * PATH_MAX] = "", name[PATH_MAX], path[PATH_MAX];
	struct sim_profile profile;
	size_t length = 0;

	for (uint32_t node = 0; !node || rest; node++) {
		const char *entry;

		if (efasim_setting_profile(node, &profile, error))
			return -EINVAL;
		if (!rest)
			return 0;
		efasim_path(name, "%.*s", (int)strcspn(rest, ","), rest);
		entry = efasim_trim(name);
		if (profile.from_file && realpath(entry, path) && !strchr(path, ','))
			entry = path;
		length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%s",
					   node ? "," : "", entry);
		if (length >= sizeof(list))
			return efasim_refuse(error, "the list of profiles is too long");
		rest = strchr(rest, ',');
		rest += rest != NULL;
	}
	return efasim_setting_set(options[PROFILE].variable, list, error);
}

static int check_seed(struct sim_error *error)
{
	uint32_t chosen = 0;
	uint64_t seed;
	char text[16];

	if (setting(SEED) && !efasim_same_name(setting(SEED), "random"))
		return efasim_setting_seed(&seed, error);
	if (setting(SEED) && getrandom(&chosen, sizeof(chosen), 0) != sizeof(chosen))
		chosen = (uint32_t)efasim_now();
	snprintf(text, sizeof(text), "%u", chosen);
	return efasim_setting_set(options[SEED].variable, text, error);
}

static int check_picture(struct run *run, struct sim_error *error)
{
	char copy[PATH_MAX];

	run->stats = STATS_TRAFFIC;
	if (efasim_path(run->picture, "%s", setting(STATS)))
		return efasim_refuse(error, "--stats: the path is too long");
	memcpy(copy, run->picture, sizeof(copy));
	if (access(run->picture, W_OK) && (errno != ENOENT || access(dirname(copy), W_OK)))
		return efasim_refuse(error, "cannot write '%.300s': %s", run->picture,
				     strerror(errno));
	return 0;
}

static int check_stats(struct run *run, struct sim_error *error)
{
	static const char *const forms[] = { [STATS_TABLE] = "table",
					     [STATS_JSON] = "json",
					     [STATS_TRAFFIC] = "traffic",
					     "FILE.svg" };
	const char *suffix = setting(STATS) ? strrchr(setting(STATS), '.') : NULL;
	bool yes = false;
	int form;

	if (suffix && efasim_same_name(suffix, ".svg"))
		return check_picture(run, error);
	if (!setting(STATS) || !efasim_parse_flag(setting(STATS), &yes, error))
		form = yes ? STATS_TABLE : STATS_NONE;
	else
		form = SIM_FIND_NAME(setting(STATS), forms, "form of --stats", error);
	run->stats = form < 0 ? STATS_NONE : (enum stats)form;
	return form < 0 ? form : 0;
}

static int check_timeout(struct run *run, struct sim_error *error)
{
	if (setting(TIMEOUT) &&
	    efasim_parse_number(setting(TIMEOUT), 1, INT32_MAX, &run->timeout, error))
		return efasim_refuse_within(error, "--timeout");
	return 0;
}

/* The files in a cluster's folder steer its processes, and lead to their memory. */
static void warn_of_open_cluster(void)
{
	const bool is_inherited = !given[CLUSTER] && efasim_setting("EFASIM_LAUNCHERS");

	if (setting(CLUSTER) && !is_inherited)
		efasim_warn_if_others_can_write(setting(CLUSTER));
}

int run_check(struct run *run, char **command, struct sim_error *error)
{
	static struct sim_fault faults[SIM_MAX_FAULTS];
	uint64_t limit;
	uint32_t checks;
	bool flag;

	*run = (struct run){ .command = command,
			     .new_trace = given[TRACE],
			     .status_fd = STDERR_FILENO };
	if (efasim_scenario_apply(error) || check_nodes(run, error) || check_profiles(error) ||
	    (setting(PROVIDER) && efasim_parse_provider(setting(PROVIDER), &run->stock, error)) ||
	    (setting(VERBS) && efasim_parse_verbs(setting(VERBS), &run->real_verbs, error)) ||
	    efasim_scenario_faults(faults, error) < 0 || check_seed(error) ||
	    efasim_setting_checks(&checks, error) || check_stats(run, error) ||
	    check_timeout(run, error) || efasim_setting_trace_limit(&limit, error) ||
	    efasim_setting_flag(options[STRICT].variable, &run->strict, error) ||
	    efasim_setting_flag(options[GPU_COSTS].variable, &flag, error) ||
	    efasim_setting_flag(options[REAL_GPU].variable, &run->real_gpu, error))
		return -EINVAL;
	run->private_cluster = (run->nodes || run->in_process) && !setting(CLUSTER);
	if (!command[0])
		return efasim_refuse(error, "no command to run; write: %s", run_syntax.usage);
	warn_of_open_cluster();
	return 0;
}

static void describe_option(int option, const char *value, FILE *out)
{
	const char *argument = options[option].argument;
	struct sim_error error;
	char text[4 * PATH_MAX];
	bool yes;

	if ((!argument || *argument == '[') && !efasim_parse_flag(value, &yes, &error)) {
		fprintf(out, "%s%s", yes ? " " : "", yes ? options[option].name : "");
	} else if (argument && *argument == '[') {
		snprintf(text, sizeof(text), "%s=%s", options[option].name, value);
		fputc(' ', out);
		print_quoted(text, out);
	} else {
		fprintf(out, " %s ", options[option].name);
		print_quoted(value, out);
	}
}

char *run_describe(const struct run *run)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	fputs("efasim run", out);
	for (int option = 0; option < (int)ARRAY_SIZE(options); option++)
		if (setting(option))
			describe_option(option, setting(option), out);
	if (run->nodes)
		fprintf(out, " --nodes %u", (unsigned int)run->nodes);
	fputs(" --", out);
	for (char **word = run->command; *word; word++) {
		fputc(' ', out);
		print_quoted(*word, out);
	}
	fclose(out);
	return text;
}

/*
 * An inherited trace belongs to an outer run, and is appended to. Sets @fd to -1 without a trace.
 */
static int start_trace(const struct run *run, int *fd, struct sim_error *error)
{
	char path[PATH_MAX];

	*fd = setting(TRACE) ? efasim_trace_file_open(setting(TRACE), run->new_trace, error) : -1;
	if (*fd < 0)
		return setting(TRACE) ? -EINVAL : 0;
	return realpath(setting(TRACE), path) ?
		       efasim_setting_set(options[TRACE].variable, path, error) :
		       0;
}

static int choose_cluster(const struct run *run, struct sim_error *error)
{
	char folder[PATH_MAX], sysfs[PATH_MAX];

	if (private_cluster_prepare(run->private_cluster, error) ||
	    efasim_setting_cluster(folder, error) ||
	    efasim_setting_set(options[CLUSTER].variable, folder, error))
		return -EINVAL;
	if (efasim_path(sysfs, "%s/" SIM_STATE_FOLDER "/sys", folder))
		return efasim_refuse(error, "the path of the cluster is too long");
	return efasim_setting_set("SYSFS_PATH", sysfs, error);
}

int run_execute(const struct run *run, struct tally *tally, struct sim_error *error)
{
	int trace = -1, status = -EINVAL;

	/* A nested run must not inherit these options, which are about this run's command. */
	unsetenv(options[TIMEOUT].variable);
	unsetenv(options[STATS].variable);
	unsetenv(options[STRICT].variable);
	if (!environment_prepare(run, error) && !choose_cluster(run, error) &&
	    !start_trace(run, &trace, error)) {
		if (!tally && !efasim_provider_path_choose(run->stock, error))
			exit(launch_in_place(run->command));
		if (tally && !tally_open(error)) {
			if (!efasim_provider_path_choose(run->stock, error) &&
			    !topology_prepare(error))
				status = launch_and_wait(run, tally);
			tally_close(tally);
		}
	}
	if (trace >= 0)
		efasim_trace_file_close(trace);
	private_cluster_remove();
	return status;
}

static bool is_being_debugged(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	bool traced = false;
	char line[128];

	while (status && fgets(line, sizeof(line), status))
		traced |= !strncmp(line, "TracerPid:", 10) && strtol(line + 10, NULL, 10);
	if (status)
		fclose(status);
	return traced;
}

int command_run(int count, char **words)
{
	static struct tally tally;
	int status = options_parse(&run_syntax, words);
	struct sim_error error;
	struct run run;
	char *repeat;
	bool steps_aside;

	if (status != CLI_GO_ON)
		return status;
	if (run_check(&run, words, &error))
		return usage_error(&error);
	if (hardware_count_nics())
		efasim_say(
			"this machine's own EFA devices are hidden from the command; `efasim env` is for those");
	/* A debugger follows an exec, but not a fork. */
	steps_aside =
		!run.nodes && !run.strict && !run.stats && !run.timeout && is_being_debugged();
	repeat = run_describe(&run);
	status = run_execute(&run, steps_aside ? NULL : &tally, &error);
	if (status >= 0)
		status = report(&run, &tally, status, repeat);
	free(repeat);
	return status < 0 ? usage_error(&error) : end_like(status);
}
