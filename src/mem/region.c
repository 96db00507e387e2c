// SPDX-License-Identifier: BSD-2-Clause
#include "mem/region.h"

#include "base/params.h"
#include "mem/accelerator.h"
#include "mem/p2p.h"

static const char *region_why_no_p2p(const struct region_request *request)
{
	if (params.p2p_disabled)
		return "FI_HMEM_DISABLE_P2P is set";
	return request->forbid_p2p ? "the domain's endpoints forbid P2P" : NULL;
}

static int region_open_opaque(struct region *region, struct pd *pd,
			      const struct region_request *request)
{
	const char *why_not = request->iface == FI_HMEM_SYSTEM ? NULL : region_why_no_p2p(request);
	const int status =
		why_not ? -FI_EOPNOTSUPP : registration_open(pd, &request->nic, &region->nic);

	region->accelerator = &opaque_accelerator;
	region->is_shareable = false;
	region->why_unreachable = NULL;
	if (!status)
		return 0;
	log_warning("a dma-buf of %zu bytes that only the NIC could move cannot be registered with "
		    "%s: %s",
		    region->length, pd->nic->name,
		    why_not		   ? why_not :
		    p2p_is_refusal(status) ? "the kernel or the topology allows no P2P" :
					     strerror(-status));
	return p2p_is_refusal(status) ? -FI_EOPNOTSUPP : status;
}

static int region_open_device(struct region *region, struct pd *pd,
			      const struct region_request *request)
{
	int status = region->accelerator->start();
	SPARE_CAPTURES(status ? NULL : region->accelerator);

	if (!status)
		status = region->accelerator->attach(region);
	/* The address of a dma-buf need mean nothing to this process's runtime, if it has one. */
	if (request->nic.dmabuf >= 0 && (status == -FI_EFAULT || status == -FI_ENOSYS))
		return region_open_opaque(region, pd, request);
	if (status == -FI_EFAULT)
		return log_error(
			FI_EINVAL,
			"%zu bytes at %p were registered as GPU memory, and are not within "
			"the pages of one GPU buffer",
			region->length, region->start);
	if (status)
		return status;
	if (region_why_no_p2p(request))
		region->why_unreachable = region_why_no_p2p(request);
	if (!region->why_unreachable)
		p2p_register(region, pd, &request->nic);
	/* The NIC and gdrcopy share the GPU's BAR1 aperture, so the NIC goes first. */
	if (!request->is_never_copied)
		region->accelerator->map_for_cpu(region);
	return 0;
}

int region_open(struct region *region, struct pd *pd, const struct region_request *request)
{
	const size_t kept = offsetof(struct region, start);

	memset((char *)region + kept, 0, sizeof(*region) - kept);
	region->start = request->nic.address;
	region->length = request->nic.length;
	if (!region->length)
		return 0;
	if (request->has_no_address)
		return region_open_opaque(region, pd, request);
	if (request->iface == FI_HMEM_SYSTEM)
		return registration_open(pd, &request->nic, &region->nic);
	region->accelerator = accelerator_for(request->iface);
	if (region->accelerator)
		return region_open_device(region, pd, request);
	if (request->nic.dmabuf >= 0)
		return region_open_opaque(region, pd, request);
	return log_error(FI_ENOSYS,
			 "memory of %s can be registered only as a dma-buf (FI_MR_DMABUF)",
			 fi_tostr(&request->iface, FI_TYPE_HMEM_IFACE));
}

void region_close(struct region *region, struct pd *pd)
{
	registration_close(pd, &region->nic);
	if (region->accelerator && !region_is_opaque(region)) {
		SPARE_CAPTURES(region->accelerator);

		region->accelerator->detach(region);
	}
	region->length = 0;
}
