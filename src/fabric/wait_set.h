/* SPDX-License-Identifier: BSD-2-Clause */
/* The wait sets of fi_poll(3): one descriptor for several CQs, counters and EQs. */
#ifndef FABRIC_WAIT_SET_H
#define FABRIC_WAIT_SET_H

#include "base/list.h"
#include "fabric/wait_object.h"

/* An object's place in a wait set. All zeros is in none. */
struct wait_set_member {
	struct wait_set *set;
	struct list link;
	struct fid *fid;
	int fd;
	int (*try_wait)(struct fid *fid);
};

int wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid);
int wait_set_try_wait(struct fid *fid);

/*
 * Adds the object @fid, which must be ready for use, to @set. @fd is its descriptor, and @try_wait
 * its fi_trywait(). Returns 0 or a negative error.
 */
int wait_set_join(struct fid_wait *set, struct wait_set_member *member, struct fid *fid, int fd,
		  int (*try_wait)(struct fid *fid));

/* Must be called before the object's descriptor is closed. */
void wait_set_leave(struct wait_set_member *member);

#endif
