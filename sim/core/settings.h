/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The EFASIM_* variables. The launcher turns its options into these and reads them back through
 * the same functions as the libraries do, so whatever it accepts works.
 */
#ifndef SIM_SETTINGS_H
#define SIM_SETTINGS_H

#include "core/paths.h"
#include "core/profile.h"

#define SIM_MAX_NODES 65536

/* Returns the variable's value, or NULL if it is unset or empty. */
const char *efasim_setting(const char *variable);

/* EFASIM_NODE, else the rank that an MPI launcher gave this process, else 0. */
int efasim_setting_node(uint32_t *node, struct sim_error *error);

/* The profile of @node: that entry of EFASIM_PROFILE, or its last if the list is shorter. */
int efasim_setting_profile(uint32_t node, struct sim_profile *profile, struct sim_error *error);

/* A variable that is yes or no, and no if it is unset. */
int efasim_setting_flag(const char *variable, bool *value, struct sim_error *error);

int efasim_setting_seed(uint64_t *seed, struct sim_error *error);

/* The cluster's folder, made if it is missing, as an absolute path. */
int efasim_setting_cluster(char folder[PATH_MAX], struct sim_error *error);

/* The folder, made if it is missing, that holds this user's default and private clusters. */
int efasim_user_folder(char folder[PATH_MAX], struct sim_error *error);

#endif
