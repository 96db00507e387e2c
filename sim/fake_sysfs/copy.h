/* SPDX-License-Identifier: BSD-2-Clause */
/* The copies of a view's entries in the cluster's folder; see view.h. */
#ifndef SIM_SYSFS_COPY_H
#define SIM_SYSFS_COPY_H

#include "fake_sysfs/view.h"

/*
 * Makes the copy of @entry, whose path in /sys is @path, and writes the copy's path to @copy. With
 * @listed, a folder also gets all that it lists. Returns 0 or a negative errno.
 */
int copy_entry(const struct view *view, const struct entry *entry, const char *path, bool listed,
	       char copy[PATH_MAX]);

/* If @path is that of a copy, returns the end of it, which is the path in /sys. Else NULL. */
const char *copy_original(const char *path);

#endif
