// SPDX-License-Identifier: BSD-2-Clause
#include "mem/region.h"

#include "base/params.h"
#include "mem/accelerator.h"
#include "mem/p2p.h"

static int region_open_device(struct region *region, struct pd *pd,
			      const struct region_request *request)
{
	const int status = region->accelerator->attach(region);

	if (status)
		return status;
	if (params.p2p_disabled)
		region->why_unreachable = "FI_HMEM_DISABLE_P2P is set";
	else if (request->forbid_p2p)
		region->why_unreachable = "the domain's endpoints forbid P2P";
	if (!region->why_unreachable)
		p2p_register(region, pd, &request->nic);
	/* The NIC and gdrcopy share the GPU's BAR1 aperture, so the NIC goes first. */
	region->accelerator->map_for_cpu(region);
	return 0;
}

int region_open(struct region *region, struct pd *pd, const struct region_request *request)
{
	const size_t kept = offsetof(struct region, start);

	memset((char *)region + kept, 0, sizeof(*region) - kept);
	region->start = request->nic.address;
	region->length = request->nic.length;
	if (request->iface == FI_HMEM_SYSTEM)
		return region->length ? registration_open(pd, &request->nic, &region->nic) : 0;
	region->accelerator = accelerator_for(request->iface);
	if (!region->accelerator)
		return log_error(FI_ENOSYS,
				 "memory of %s cannot be registered: only host and CUDA memory can",
				 fi_tostr(&request->iface, FI_TYPE_HMEM_IFACE));
	return region_open_device(region, pd, request);
}

void region_close(struct region *region, struct pd *pd)
{
	registration_close(pd, &region->nic);
	if (region->accelerator && !nic_is_inherited(pd->nic))
		region->accelerator->detach(region);
	region->length = 0;
}
