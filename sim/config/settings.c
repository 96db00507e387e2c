// SPDX-License-Identifier: BSD-2-Clause
#include "config/settings.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRACE_LIMIT (256 * MIB)

const char *const efasim_check_names[] = {
	[SIM_CHECK_CHANGED] = "changed",     [SIM_CHECK_FREED] = "freed",
	[SIM_CHECK_CLOSED] = "closed",	     [SIM_CHECK_STALE] = "stale",
	[SIM_CHECK_GPU_FREED] = "gpu-freed", [SIM_CHECK_UNLANDED] = "unlanded",
	[SIM_CHECK_LEAK] = "leak",	     [SIM_CHECK_RING] = "ring",
	[SIM_CHECK_RACE] = "race",
};

int efasim_parse_checks(const char *text, uint32_t *checks, struct sim_error *error)
{
	const uint32_t all = (1U << SIM_CHECKS) - 1;
	uint32_t named = 0, excepted = 0;
	char copy[256], *rest = copy;
	bool yes;

	if (!efasim_parse_flag(text, &yes, error)) {
		*checks = yes ? all : 0;
		return 0;
	}
	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return efasim_refuse(error, "the list of checks is too long");
	while (rest) {
		const char *name = efasim_trim(strsep(&rest, ","));
		const int check =
			SIM_FIND_NAME(name + (*name == '-'), efasim_check_names, "check", error);

		if (check < 0)
			return check;
		*(*name == '-' ? &excepted : &named) |= 1U << check;
	}
	*checks = (named ? named : all) & ~excepted;
	return 0;
}

int efasim_parse_provider(const char *name, bool *stock, struct sim_error *error)
{
	static const char *const providers[] = { "efakit", "stock" };
	const int index = SIM_FIND_NAME(name, providers, "provider", error);

	*stock = index == 1;
	return index < 0 ? index : 0;
}

int efasim_parse_verbs(const char *name, bool *real, struct sim_error *error)
{
	static const char *const libraries[] = { "stand-in", "real" };
	const int index = SIM_FIND_NAME(name, libraries, "kind of verbs library", error);

	*real = index == 1;
	return index < 0 ? index : 0;
}

const char *efasim_setting(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value ? value : NULL;
}

int efasim_setting_set(const char *variable, const char *value, struct sim_error *error)
{
	if (setenv(variable, value, 1))
		return efasim_refuse(error, "cannot set %s: %s", variable, strerror(errno));
	return 0;
}

int efasim_setting_add(const char *variable, const char *entry, char separator, bool in_front,
		       struct sim_error *error)
{
	const char *list = getenv(variable);
	char *joined;
	int status;

	if (!list || !*list)
		return efasim_setting_set(variable, entry, error);
	if (asprintf(&joined, "%s%c%s", in_front ? entry : list, separator,
		     in_front ? list : entry) < 0)
		return efasim_refuse(error, "out of memory");
	status = efasim_setting_set(variable, joined, error);
	free(joined);
	return status;
}

int efasim_setting_node(uint32_t *node, struct sim_error *error)
{
	static const char *const sources[] = { "EFASIM_NODE", "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
					       "PMI_RANK", "SLURM_PROCID" };
	const char *sharing = efasim_setting("EFASIM_RANKS_PER_NODE");
	uint64_t value = 0, ranks = 1;

	if (sharing && efasim_parse_number(sharing, 1, SIM_MAX_NODES, &ranks, error))
		return efasim_refuse_within(error, "--ranks-per-node");
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		const char *text = efasim_setting(sources[i]);

		if (!text)
			continue;
		if (efasim_parse_number(text, 0, SIM_MAX_NODES - 1, &value, error))
			return efasim_refuse_within(error, "%s", sources[i]);
		value /= i ? ranks : 1;
		break;
	}
	*node = (uint32_t)value;
	return 0;
}

/* In a list of profiles, --gpus passes over those that have no GPU. */
static int apply_gpu_settings(struct sim_profile *profile, bool in_list, struct sim_error *error)
{
	const char *text = efasim_setting("EFASIM_GPUS");
	uint64_t gpus;

	if (text && (efasim_parse_number(text, 1, SIM_MAX_GPUS, &gpus, error) ||
		     ((profile->gpus || !in_list) && efasim_profile_cut(profile, gpus, error))))
		return efasim_refuse_within(error, "--gpus");
	return efasim_setting_flag("EFASIM_REAL_GPU", &profile->real_gpu, error);
}

int efasim_setting_profile(uint32_t node, struct sim_profile *profile, struct sim_error *error)
{
	const char *list = efasim_setting("EFASIM_PROFILE");
	const char *entry = list ? list : "p5";
	char name[PATH_MAX];

	for (; node && strchr(entry, ','); node--)
		entry = strchr(entry, ',') + 1;
	if (efasim_path(name, "%.*s", (int)strcspn(entry, ","), entry))
		return efasim_refuse(error, "the profile's name is too long");
	if (!*efasim_trim(name))
		return efasim_refuse(error, "the list of profiles '%.200s' has an empty entry",
				     list);
	if (efasim_profile_load(efasim_trim(name), profile, error))
		return -EINVAL;
	return apply_gpu_settings(profile, list && strchr(list, ','), error);
}

uint32_t efasim_setting_profile_count(void)
{
	uint32_t count = 1;

	for (const char *at = efasim_setting("EFASIM_PROFILE"); at && *at; at++)
		count += *at == ',';
	return count;
}

int efasim_setting_flag(const char *variable, bool *value, struct sim_error *error)
{
	const char *text = efasim_setting(variable);

	*value = false;
	if (text && efasim_parse_flag(text, value, error))
		return efasim_refuse_within(error, "%s", variable);
	return 0;
}

int efasim_setting_seed(uint64_t *seed, struct sim_error *error)
{
	const char *text = efasim_setting("EFASIM_SEED");

	*seed = 0;
	if (text && efasim_parse_number(text, 0, UINT64_MAX - 1, seed, error))
		return efasim_refuse_within(error, "seed");
	return 0;
}

int efasim_setting_checks(uint32_t *checks, struct sim_error *error)
{
	const char *text = efasim_setting("EFASIM_CHECK");

	return efasim_parse_checks(text ? text : "no", checks, error);
}

int efasim_setting_trace_limit(uint64_t *bytes, struct sim_error *error)
{
	const char *text = efasim_setting("EFASIM_TRACE_LIMIT");

	*bytes = TRACE_LIMIT;
	if (text && efasim_parse_size(text, 4 * KIB, INT64_MAX, bytes, error))
		return efasim_refuse_within(error, "--trace-limit");
	return 0;
}

int efasim_setting_in_process(uint64_t *nodes, struct sim_error *error)
{
	const char *text = efasim_setting("EFASIM_IN_PROCESS");

	*nodes = 0;
	if (text && efasim_parse_number(text, 1, SIM_MAX_NODES_IN_PROCESS, nodes, error))
		return efasim_refuse_within(error, "--in-process");
	return 0;
}

bool efasim_setting_launcher(int depth, char folder[PATH_MAX])
{
	const char *entry = efasim_setting("EFASIM_LAUNCHERS");

	for (; entry && depth; depth--)
		entry = strchr(entry, '\n') ? strchr(entry, '\n') + 1 : NULL;
	return entry && !efasim_path(folder, "%.*s", (int)strcspn(entry, "\n"), entry);
}

int efasim_user_folder(char folder[PATH_MAX], struct sim_error *error)
{
	const char *parent = access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm";
	struct stat status;

	efasim_path(folder, "%s/efasim-%u", parent, geteuid());
	if ((mkdir(folder, 0700) && errno != EEXIST) || lstat(folder, &status))
		return efasim_refuse(error, "cannot make %s: %s", folder, strerror(errno));
	/*
	 * The folder's name is predictable and its parent is open to everyone, so check who owns
	 * it.
	 */
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 022)
		return efasim_refuse(error,
				     "%s is not a folder of yours alone; remove it, or name "
				     "another with --cluster",
				     folder);
	return 0;
}

void efasim_warn_if_others_can_write(const char *folder)
{
	struct stat status;

	if (stat(folder, &status) || !S_ISDIR(status.st_mode))
		return;
	if (status.st_mode & (S_IWGRP | S_IWOTH))
		efasim_say(
			"warning: other users can write to the cluster's folder '%.300s', and so can disturb the run; use `chmod go-w`, or another folder",
			folder);
	else if (status.st_uid && status.st_uid != geteuid())
		efasim_say(
			"warning: another user (uid %u) owns the cluster's folder '%.300s', and so can write to it and disturb the run",
			status.st_uid, folder);
}

int efasim_setting_cluster(char folder[PATH_MAX], struct sim_error *error)
{
	const char *named = efasim_setting("EFASIM_CLUSTER");
	char parent[PATH_MAX], standard[PATH_MAX];
	struct stat found;
	int status;

	if (!named) {
		if (efasim_user_folder(parent, error))
			return -EINVAL;
		efasim_path(standard, "%s/default", parent);
		named = standard;
	}
	status = efasim_make_folders(named);
	if (!status && (!realpath(named, folder) || stat(folder, &found)))
		status = -errno;
	else if (!status && !S_ISDIR(found.st_mode))
		status = -ENOTDIR;
	if (!status && access(folder, W_OK | X_OK))
		status = -errno;
	if (status)
		return efasim_refuse(error, "cannot use '%.300s' as the cluster's folder: %s",
				     named, strerror(-status));
	return 0;
}
