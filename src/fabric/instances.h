/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabrics and domains that the process has open, to which hints and infos may refer. */
#ifndef FABRIC_INSTANCES_H
#define FABRIC_INSTANCES_H

#include "fabric/domain.h"

void instances_add_fabric(struct fabric *fabric);
void instances_add_domain(struct domain *domain);

/* Takes a fabric's or a domain's in_process off its list. */
void instances_remove(struct list *link);

/*
 * Points @info to its open fabric and domain, if it has any. Returns what does not fit if @hints
 * name another, or else NULL.
 */
const char *instances_apply(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			    const struct fi_info *hints);

#endif
