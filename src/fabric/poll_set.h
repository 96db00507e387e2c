/* SPDX-License-Identifier: BSD-2-Clause */
/* The poll sets of fi_poll(3). */
#ifndef FABRIC_POLL_SET_H
#define FABRIC_POLL_SET_H

#include "compat/fabric.h"

int poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid);

#endif
