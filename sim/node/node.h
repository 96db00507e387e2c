/* SPDX-License-Identifier: BSD-2-Clause */
/* The start and the end of a simulated process, which tie the lower folders together. */
#ifndef SIM_NODE_H
#define SIM_NODE_H

#include "cluster/process.h"

/*
 * Joins the cluster if this is the first use of a device, and returns the process's first node.
 * Returns NULL after saying why if the settings are wrong or the cluster is unusable.
 */
const struct sim_node *efasim_start(void);

/* Returns the process's first node, or NULL if it has not joined the cluster yet. */
const struct sim_node *efasim_joined_node(void);

/* Returns the nodes that the variables would give this process now, or NULL. Free the array. */
struct sim_node *efasim_describe_nodes(struct sim_error *error);

#endif
