// SPDX-License-Identifier: BSD-2-Clause
/* fi_getinfo(), which lists each info type on each NIC that fits the hints. */
#include "fabric/info.h"

#include "fabric/address.h"
#include "fabric/instances.h"

struct request {
	uint32_t api;
	const struct fi_info *hints;
	const struct address *source, *destination;
};

static bool info_type_is_wanted(enum info_type info_type, const struct fi_info *hints)
{
	const char *name = hints && hints->fabric_attr ? hints->fabric_attr->name : NULL;

	if (name)
		return !strcmp(name, info_type == INFO_DIRECT ? DIRECT_FABRIC_NAME : PROVIDER_NAME);
	/* Before libfabric 2.1 a stock peer has no efa-direct, and would pick another fabric. */
	return info_type != INFO_DIRECT || library_is_at_least(2, 1);
}

/* Sets *@made to a new info. If the request does not match, it leaves *@made and returns 0. */
static int info_make(const struct nic *nic, enum info_type info_type, const struct request *request,
		     struct fi_info **made)
{
	struct fi_info *info;
	const char *mismatch;

	if (request->source && memcmp(request->source->gid, nic->gid, sizeof(nic->gid)) != 0)
		return 0;
	info = info_describe(nic, info_type, request->api);
	if (!info)
		return -FI_ENOMEM;
	mismatch = hints_apply(info, info_type, nic, request->hints, request->api);
	if (!mismatch)
		mismatch = instances_apply(info, info_type, nic, request->hints);
	if (mismatch) {
		log_info("%s on fabric %s does not fit the hints: %s", info->domain_attr->name,
			 info->fabric_attr->name, mismatch);
		fi_freeinfo(info);
		return 0;
	}
	*made = info;
	if (!request->destination)
		return 0;
	info->dest_addr = malloc(sizeof(struct address));
	if (!info->dest_addr)
		return -FI_ENOMEM;
	info->dest_addrlen = sizeof(struct address);
	memcpy(info->dest_addr, request->destination, sizeof(struct address));
	return 0;
}

/* The node takes the place of the hints' source with FI_SOURCE, and else of their destination. */
static bool info_read_addresses(struct request *request, const char *node, const char *service,
				uint64_t flags, struct address *named)
{
	const struct fi_info *hints = request->hints;

	if (hints && hints->src_addr && !(flags & FI_SOURCE)) {
		if (hints->src_addrlen != sizeof(*named))
			return false;
		request->source = hints->src_addr;
	}
	if (hints && hints->dest_addr && (!node || flags & FI_SOURCE)) {
		if (hints->dest_addrlen != sizeof(*named))
			return false;
		request->destination = hints->dest_addr;
	}
	if (node)
		*(flags & FI_SOURCE ? &request->source : &request->destination) = named;
	return !node || address_parse(node, service, named);
}

int info_get(uint32_t api, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **list)
{
	struct request request = { .api = api, .hints = hints };
	struct fi_info **end = list;
	struct address named;
	int status = 0;

	*list = NULL;
	if (!info_read_addresses(&request, node, service, flags, &named)) {
		log_info("the node or an address in the hints is not an EFA address");
		return -FI_ENODATA;
	}
	for (enum info_type info_type = 0; info_type < INFO_TYPES; info_type++) {
		const struct nic *nic = info_type_is_wanted(info_type, hints) ? nic_list() : NULL;

		for (; nic && !status; nic = nic->next) {
			status = info_make(nic, info_type, &request, end);
			if (*end)
				end = &(*end)->next;
		}
	}
	if (status) {
		fi_freeinfo(*list);
		*list = NULL;
	}
	return status || *list ? status : -FI_ENODATA;
}
