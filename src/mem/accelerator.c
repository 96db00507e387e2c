// SPDX-License-Identifier: BSD-2-Clause
/* The list of the accelerators that the provider supports. */
#include "mem/accelerator.h"

static const struct accelerator *const accelerators[] = { &cuda_accelerator };

static bool opaque_copy_by_cpu(const struct region *region, void *device, void *host, size_t length,
			       enum direction direction, bool must)
{
	return false;
}

const struct accelerator opaque_accelerator = { .copy_by_cpu = opaque_copy_by_cpu };

const struct accelerator *accelerator_for(enum fi_hmem_iface iface)
{
	for (size_t i = 0; i < ARRAY_SIZE(accelerators); i++)
		if (accelerators[i]->iface == iface)
			return accelerators[i];
	return NULL;
}

const struct accelerator *accelerator_present(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(accelerators); i++)
		if (accelerators[i]->is_present())
			return accelerators[i];
	return NULL;
}
