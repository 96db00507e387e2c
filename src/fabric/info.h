/* SPDX-License-Identifier: BSD-2-Clause */
/* What the provider offers on each NIC, and how an application's hints narrow that. */
#ifndef FABRIC_INFO_H
#define FABRIC_INFO_H

#include "compat/fabric.h"
#include "nic/nic.h"

#define PROVIDER_NAME "efa"
#define DIRECT_FABRIC_NAME "efa-direct"
#define PROVIDER_VERSION FI_VERSION(1000, 1) /* above any of the stock provider's, so it wins */

#define RMA_CAPS (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define CQ_DATA_SIZE 4

/* In the order in which fi_getinfo() lists them. */
enum info_type {
	INFO_DIRECT,
	INFO_RDM,
	INFO_DGRAM,
	INFO_TYPES
};

/* offer.c. Everything that is possible, before any hints; or NULL without memory. */
struct fi_info *info_describe(const struct nic *nic, enum info_type info_type, uint32_t api);
size_t info_inject_size(const struct nic *nic, enum info_type info_type);
bool info_needs_wide_wqes(const struct nic *nic, enum info_type info_type, size_t inject_size);
size_t info_receive_depth(const struct nic *nic);

/* Finds the NIC behind a domain's name. */
const struct nic *info_find_nic(const char *domain_name);

/* hints.c. Narrows @info to @hints. Returns what does not fit, or NULL if all does. */
const char *hints_apply(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			const struct fi_info *hints, uint32_t api);

/* nic_info.c */
struct fid_nic *nic_info_create(const struct nic *nic);

/* info.c */
int info_get(uint32_t api, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **list);

#endif
