/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of libfabric 2.6's interface that the tests use, and that older headers lack. */
#ifndef TESTS_CONFORMANCE_NEWER_H
#define TESTS_CONFORMANCE_NEWER_H

#include "support/node.h"

#include <dlfcn.h>

#define OLD_MR_SCALABLE (1 << 1)
#define CAP_TAGGED_DIRECTED_RECV (1ULL << 45)
#define CAP_TAGGED_MULTI_RECV (1ULL << 46)
#define CAP_EXACT_DIRECTED_RECV (1ULL << 48)
#define INSERT_FIREWALL_ADDR (1ULL << 42)
#define GETINFO_RESCAN (1ULL << 35)
#define AUTH_KEY_OF_AV SIZE_MAX
#define TAG_FORMAT_MPI 1
#define TAG_FORMAT_CCL 2

/* The symbol that older headers link to drops the newer fields of the hints. */
static inline int newest_getinfo(uint32_t api, const char *host, const char *service,
				 uint64_t flags, const struct fi_info *hints, struct fi_info **list)
{
	__typeof__(fi_getinfo) *getinfo = dlsym(RTLD_DEFAULT, "fi_getinfo");
	static bool has_started;

	/* Only the linked symbol starts libfabric out of the leak checker's sight. */
	if (!has_started && !fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, list))
		fi_freeinfo(*list);
	has_started = true;
	return getinfo(api, host, service, flags, hints, list);
}

static inline int set_user_id(struct fid_av *av, fi_addr_t address, fi_addr_t id, uint64_t flags)
{
	__typeof__(set_user_id) *call = NULL;

	if (av->ops->size > AV_OPS_SET_USER_ID * sizeof(call))
		memcpy(&call, (char *)av->ops + AV_OPS_SET_USER_ID * sizeof(call), sizeof(call));
	return call ? call(av, address, id, flags) : -FI_ENOSYS;
}

/* An fi_mr_attr with room for the fields of any release. */
struct long_mr_attr {
	struct fi_mr_attr attr;
	uint64_t newer[8];
};

#endif
