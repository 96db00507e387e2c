/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a path that a program gave into the one that the kernel is to get. */
#ifndef SIM_SYSFS_REDIRECT_H
#define SIM_SYSFS_REDIRECT_H

#include "base/paths.h"

/* Sanitizers open files while they start, before they can check anything. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/* What a call does with its path. */
enum {
	FOLLOWS = 1 << 0, /* a link at the end of the path */
	OPENS = 1 << 1,	  /* so that a folder may be listed, or be the start of other paths */
	WRITES = 1 << 2,
};

/*
 * Leaves *@path alone, or points it at an absolute path in @room. A relative path starts at
 * @folder_fd. Returns false with errno set if the call is to fail, and otherwise keeps errno.
 */
bool redirect(int folder_fd, const char **path, int uses, char room[PATH_MAX]);

/* Whether @path, which may be a pattern, starts in /sys. */
bool redirect_is_in_sys(const char *path);

/* Whether @fd is open on one of the node's entries. */
bool redirect_is_copy(int fd);

/* Whether /sys shows the NICs of that node. */
bool redirect_has_node(unsigned long number);

/* Returns how many NUMA nodes /sys shows, or 0 if it shows the host's. */
uint32_t redirect_numa_nodes(void);

#endif
