/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins what `efasim inspect` finds in a cluster's processes to what their NICs show. */
#ifndef SIM_CLI_INSPECTION_H
#define SIM_CLI_INSPECTION_H

#include <jansson.h>

/*
 * Adds "rank" and "provider" to each process of @cluster, which is an item of the report of
 * `efasim status`, and "conclusions" to the cluster itself.
 */
void cluster_add_inspection(json_t *cluster);

#endif
