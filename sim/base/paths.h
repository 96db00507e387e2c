/* SPDX-License-Identifier: BSD-2-Clause */
/* Files and folders: where the installation is, and making and removing trees. */
#ifndef SIM_PATHS_H
#define SIM_PATHS_H

#include "base/common.h"

#include <limits.h>

/* Formats a path. Returns 0, or -ENAMETOOLONG. */
SIM_PRINTF(2) int efasim_path(char path[PATH_MAX], const char *format, ...);

/*
 * Finds where the folder that was configured as @configured is now. The answer is relative to the
 * file that holds this code, so an installation can be staged or moved as a whole.
 */
int efasim_installed_path(char path[PATH_MAX], const char *configured);

/* Like `mkdir -p`. Returns 0 or a negative errno. */
int efasim_make_folders(const char *path);

/* Like `rm -rf`, and never follows a link. */
void efasim_remove_tree(const char *path);

#endif
