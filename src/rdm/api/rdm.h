/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The efa fabric: reliable, ordered messages of any size, tags, RMA and atomics, in the stock
 * provider's protocol v4.
 *
 * A small message is written by send.c and posted by outbox.c. At the other end progress.c finds
 * it, arrive.c puts it in order, and match.c gives it to a receive. Anything larger is a transfer:
 * choose.c picks its protocol, and a file in proto/ runs both ends of that.
 */
#ifndef RDM_RDM_H
#define RDM_RDM_H

#include "fabric/domain.h"

int rdm_open(struct domain *domain, const struct fi_info *info, enum info_type info_type,
	     struct fid_ep **fid);
int rdm_query_atomic(const struct nic *nic, enum fi_datatype datatype, enum fi_op op,
		     struct fi_atomic_attr *attr, uint64_t flags);

#endif
