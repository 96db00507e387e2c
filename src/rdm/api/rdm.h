/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The efa fabric: reliable, ordered messages of any size, tags, RMA and atomics, in the stock
 * provider's protocol v4.
 *
 * Start reading at rdm/eager.c, which has a small message's whole life. Anything larger is a
 * transfer (rdm/xfer/transfer.h), and a file in rdm/proto runs both of its ends.
 * docs/architecture.md has the map.
 */
#ifndef RDM_API_RDM_H
#define RDM_API_RDM_H

#include "fabric/domain.h"

int rdm_open(struct domain *domain, const struct fi_info *info, enum info_type info_type,
	     struct fid_ep **fid);
int rdm_query_atomic(const struct nic *nic, enum fi_datatype datatype, enum fi_op op,
		     struct fi_atomic_attr *attr, uint64_t flags);

extern struct fi_ops_rma rdm_rma_ops;
extern struct fi_ops_atomic rdm_atomic_ops;

#endif
