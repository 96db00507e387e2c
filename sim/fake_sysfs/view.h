/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A view is /sys as one node sees it. Its tree is in memory. An entry gets a copy in the cluster's
 * folder only when a program uses it, and the kernel then serves that copy:
 *
 *   efasim.state/sys/view-<hash>/sys/...   the copies; all processes of a node share them
 *   efasim.state/sys/contents/<hash>       one file for each content, of which copies are links
 */
#ifndef SIM_SYSFS_VIEW_H
#define SIM_SYSFS_VIEW_H

#include "cluster/cluster.h"
#include "fake_sysfs/tree.h"

#define VIEW_PREFIX "view-"

/* The path of every copy has this in it. */
#define VIEW_MARK "/" SIM_STATE_FOLDER "/sys/" VIEW_PREFIX

struct view {
	uint64_t settings; /* a hash of what chose the node */
	const struct view *earlier;
	uint32_t first_node, node_count, numa_nodes;
	struct tree tree;
	char store[PATH_MAX]; /* efasim.state/sys */
	uint64_t hash;
};

/*
 * Returns the view of this process's node. Until the process has used a device, that follows the
 * variables. Returns NULL after saying why if the settings are wrong.
 */
const struct view *view_current(void);

uint64_t view_hash(uint64_t hash, const void *bytes, size_t size);

#endif
