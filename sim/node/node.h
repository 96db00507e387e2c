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

#endif
