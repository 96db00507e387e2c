// SPDX-License-Identifier: BSD-2-Clause
#include "tools/verbs/device.h"

#include "tools/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns false for a device that is not an EFA, as libefa refuses to query it. */
static bool device_open(struct device *device, struct ibv_device *listed)
{
	device->context = ibv_open_device(listed);
	if (!device->context)
		return false;
	if (!efadv_query_device(device->context, &device->efa_attr, sizeof(device->efa_attr)) &&
	    !ibv_query_device(device->context, &device->attr) &&
	    !ibv_query_port(device->context, 1, &device->port_attr))
		return true;
	ibv_close_device(device->context);
	return false;
}

int devices_open(struct device *devices, int max)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int count = 0;

	if (!list)
		return 0;
	for (size_t i = 0; list[i] && count < max; i++)
		count += device_open(&devices[count], list[i]);
	ibv_free_device_list(list);
	return count;
}

void fail_with_errno(const char *what)
{
	char message[256];

	snprintf(message, sizeof(message), "%s: %s", what, strerror(errno));
	record_write_error(message);
	exit(EXIT_FAILURE);
}

bool device_pci_folder(const struct device *device, char folder[PATH_MAX])
{
	char link[PATH_MAX];

	snprintf(link, sizeof(link), "%s/device", device->context->device->ibdev_path);
	return realpath(link, folder);
}
