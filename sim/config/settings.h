/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The EFASIM_* variables. The launcher turns its options into these and reads them back through
 * the same functions as the libraries do, so whatever it accepts works.
 */
#ifndef SIM_SETTINGS_H
#define SIM_SETTINGS_H

#include "base/paths.h"
#include "config/profile.h"

#define SIM_MAX_NODES 65536
#define SIM_MAX_STARTED_NODES 4096
#define SIM_MAX_NODES_IN_PROCESS 32 /* each takes a PCI domain */

#define SIM_TOPOLOGY_FILE "topology.xml" /* for hwloc, in a launcher's folder */

/* What the checker looks for. */
enum sim_check {
	SIM_CHECK_CHANGED,
	SIM_CHECK_FREED,
	SIM_CHECK_CLOSED,
	SIM_CHECK_STALE,
	SIM_CHECK_GPU_FREED,
	SIM_CHECK_UNLANDED,
	SIM_CHECK_LEAK,
	SIM_CHECK_RING,
	SIM_CHECK_RACE,
	SIM_CHECKS
};

extern const char *const efasim_check_names[SIM_CHECKS];

/*
 * Parses yes, no, or a list of checks; with '-' in front of each, all but those. Sets a bit for
 * each check.
 */
int efasim_parse_checks(const char *text, uint32_t *checks, struct sim_error *error);

int efasim_parse_provider(const char *name, bool *stock, struct sim_error *error);
int efasim_parse_verbs(const char *name, bool *real, struct sim_error *error);

/* Returns the variable's value, or NULL if it is unset or empty. */
const char *efasim_setting(const char *variable);

int efasim_setting_set(const char *variable, const char *value, struct sim_error *error);

/* Adds @entry to the front or the end of a list. */
int efasim_setting_add(const char *variable, const char *entry, char separator, bool in_front,
		       struct sim_error *error);

/* Reads EFASIM_NODE, else the node of the rank that an MPI launcher gave this process, else 0. */
int efasim_setting_node(uint32_t *node, struct sim_error *error);

/*
 * The profile of @node: that entry of EFASIM_PROFILE, or its last if the list is shorter, cut to
 * EFASIM_GPUS.
 */
int efasim_setting_profile(uint32_t node, struct sim_profile *profile, struct sim_error *error);

/* How many entries EFASIM_PROFILE has. */
uint32_t efasim_setting_profile_count(void);

/* Reads a variable that is yes or no, and counts as no if it is unset. */
int efasim_setting_flag(const char *variable, bool *value, struct sim_error *error);

int efasim_setting_seed(uint64_t *seed, struct sim_error *error);
int efasim_setting_checks(uint32_t *checks, struct sim_error *error);
int efasim_setting_trace_limit(uint64_t *bytes, struct sim_error *error);

/* How many nodes live in one process, on a virtual clock; 0 for one on the real clock. */
int efasim_setting_in_process(uint64_t *nodes, struct sim_error *error);

/* The exit status of a run that fails for what the checker found, or for --strict. */
#define SIM_EXIT_FINDING 3

/*
 * The folder of the launcher that started this process, or with a @depth above 0, of one that it is
 * nested in. Returns false if there is none. They pass these on in EFASIM_LAUNCHERS.
 */
bool efasim_setting_launcher(int depth, char folder[PATH_MAX]);

/* The cluster's folder, made if it is missing, as an absolute path. */
int efasim_setting_cluster(char folder[PATH_MAX], struct sim_error *error);

/* Warns if a cluster's @folder exists, and another user can write to it. */
void efasim_warn_if_others_can_write(const char *folder);

/* The folder, made if it is missing, that holds this user's default and private clusters. */
int efasim_user_folder(char folder[PATH_MAX], struct sim_error *error);

#endif
