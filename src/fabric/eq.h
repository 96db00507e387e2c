/* SPDX-License-Identifier: BSD-2-Clause */
/* The event queues of fi_eq(3). They hold endpoint errors, and what the application writes. */
#ifndef FABRIC_EQ_H
#define FABRIC_EQ_H

#include "base/base.h"

#include <rdma/fi_eq.h>

struct eq;

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context);
int eq_try_wait(struct fid *fid);

/* Binds the EQ @fid to the object that has @binding, unless that has one already. */
void eq_bind(struct eq *_Atomic *binding, struct fid *fid);
void eq_unbind(struct eq *eq);

/* Adds an error of @source. Returns false if @eq is NULL or has no room. */
bool eq_write_error(struct eq *eq, struct fid *source, int status, const char *text);

/* Takes @source, which is about to be freed, out of the errors that have not been read. */
void eq_forget_source(struct eq *eq, const struct fid *source);

#endif
