/* SPDX-License-Identifier: BSD-2-Clause */
/* The fi_info structs that the provider has for each NIC, and how hints narrow them. */
#ifndef FABRIC_INFO_H
#define FABRIC_INFO_H

#include "compat/fabric.h"
#include "nic/nic.h"

#define PROVIDER_NAME "efa"
#define DIRECT_FABRIC_NAME "efa-direct"
/* Above the stock provider's, so that libfabric prefers ours. */
#define PROVIDER_VERSION FI_VERSION(1000, 1)

#define RMA_CAPS (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define CQ_DATA_SIZE 4

/* The three kinds of fi_info, in the order in which fi_getinfo() lists them. */
enum info_type {
	INFO_DIRECT,
	INFO_RDM,
	INFO_DGRAM,
	INFO_TYPES
};

/* A capability that comes with none of its modifiers has them all. */
static inline uint64_t caps_with_modifiers(uint64_t caps)
{
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & RMA_CAPS & ~FI_RMA))
		caps |= RMA_CAPS & ~FI_RMA;
	return caps;
}

/* attributes.c. Returns an info with all that the NIC supports, or NULL if memory is short. */
struct fi_info *info_describe(const struct nic *nic, enum info_type info_type, uint32_t api);
size_t info_inject_size(const struct nic *nic, enum info_type info_type);
bool info_needs_wide_wqes(const struct nic *nic, enum info_type info_type, size_t inject_size);
size_t info_receive_depth(const struct nic *nic);

/* Returns the name of an attribute of @info that no endpoint on @nic could honour, or NULL. */
const char *info_find_excess(const struct fi_info *info, const struct nic *nic);

/* Returns the NIC of the domain with that name, or NULL. */
const struct nic *info_find_nic(const char *domain_name);

/* hints.c. Narrows @info to @hints. Returns the name of an attribute that does not fit, or NULL. */
const char *hints_apply(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			const struct fi_info *hints, uint32_t api);

/* nic_info.c */
struct fid_nic *nic_info_create(const struct nic *nic);

/* info.c */
int info_get(uint32_t api, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **list);

#endif
