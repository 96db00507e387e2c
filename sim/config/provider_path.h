/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_PROVIDER_PATH, by which libfabric loads efakit's provider or keeps the stock one. */
#ifndef SIM_PROVIDER_PATH_H
#define SIM_PROVIDER_PATH_H

#include "base/common.h"

/*
 * Puts this installation's provider first in FI_PROVIDER_PATH, or for @stock takes every copy of
 * efakit's out of it. The user's other providers stay. That may take a folder of links, which is
 * made in the folder of the nearest launcher.
 */
int efasim_provider_path_choose(bool stock, struct sim_error *error);

/* Returns whether an entry of FI_PROVIDER_PATH is this installation's provider, or its folder. */
bool efasim_provider_path_has_own(void);

/* Returns whether @folder holds the providers of Intel MPI's libfabric. */
bool efasim_provider_folder_is_intels(const char *folder);

#endif
