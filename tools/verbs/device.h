/* SPDX-License-Identifier: BSD-2-Clause */
/* The EFAs that verbs can open, whether they are real or simulated. */
#ifndef TOOLS_VERBS_DEVICE_H
#define TOOLS_VERBS_DEVICE_H

#include "compat/efadv.h"

#include <limits.h>

struct device {
	struct ibv_context *context;
	struct efadv_device_attr efa_attr;
	struct ibv_device_attr attr;
	struct ibv_port_attr port_attr;
};

/* Opens up to @max EFAs, which stay open until the process ends. Returns how many it opened. */
int devices_open(struct device *devices, int max);

/* @capability is one of DEVICE_HAS_*. */
static inline bool device_has(const struct device *device, unsigned int capability)
{
	return device->efa_attr.device_caps & capability;
}

/* Ends the process with an error record that has @what and errno's text. */
__attribute__((noreturn)) void fail_with_errno(const char *what);

/* Finds the real path of the folder of the NIC's PCI function in sysfs. */
bool device_pci_folder(const struct device *device, char folder[PATH_MAX]);

#endif
