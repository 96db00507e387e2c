// SPDX-License-Identifier: BSD-2-Clause
/*
 * The fid_nic of an fi_info. libfabric duplicates, prints and frees it through its operations, and
 * does not export its own versions of those. An application may replace any of the strings, so each
 * is allocated separately.
 */
#include "fabric/info.h"
#include "fabric/ops.h"

#include <arpa/inet.h>
#include <stdio.h>

#define STRINGS 8

struct nic_info {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
};

static char **nic_info_string(struct nic_info *info, int index)
{
	char **const strings[STRINGS] = { &info->device.name,		&info->device.device_id,
					  &info->device.device_version, &info->device.vendor_id,
					  &info->device.driver,		&info->device.firmware,
					  &info->link.address,		&info->link.network_type };

	return strings[index];
}

static int nic_info_close(struct fid *fid)
{
	struct nic_info *info = container_of(fid, struct nic_info, fid.fid);

	for (int i = 0; i < STRINGS; i++)
		free(*nic_info_string(info, i));
	free(info);
	return 0;
}

static struct fid_nic *nic_info_dup(const struct nic_info *original)
{
	struct nic_info *info = malloc(sizeof(*info));
	bool whole = true;

	if (!info)
		return NULL;
	*info = *original;
	info->fid = (struct fid_nic){
		.fid = FID_INIT(FI_CLASS_NIC, NULL, original->fid.fid.ops),
		.device_attr = &info->device,
		.bus_attr = &info->bus,
		.link_attr = &info->link,
	};
	for (int i = 0; i < STRINGS; i++) {
		char **string = nic_info_string(info, i);

		if (*string)
			whole &= (*string = strdup(*string)) != NULL;
	}
	if (whole)
		return &info->fid;
	nic_info_close(&info->fid.fid);
	return NULL;
}

static int nic_info_control(struct fid *fid, int command, void *argument)
{
	struct fid_nic **copy = argument;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = nic_info_dup(container_of(fid, struct nic_info, fid.fid));
	return *copy ? 0 : -FI_ENOMEM;
}

/* Appends to @text, in the layout of `fi_info -v`. */
static int nic_info_tostr(const struct fid *fid, char *text, size_t size)
{
	const struct nic_info *info = container_of(fid, struct nic_info, fid.fid);
	const struct fi_pci_attr *pci = &info->bus.attr.pci;
	const size_t used = strnlen(text, size);

	snprintf(text + used, size - used,
		 "    nic:\n"
		 "        fi_device_attr:\n"
		 "            name: %s\n            device_id: %s\n            device_version: %s\n"
		 "            vendor_id: %s\n            driver: %s\n            firmware: %s\n"
		 "        fi_bus_attr:\n"
		 "            bus_type: %s\n"
		 "            fi_pci_attr:\n"
		 "                domain_id: %u\n                bus_id: %u\n"
		 "                device_id: %u\n                function_id: %u\n"
		 "        fi_link_attr:\n"
		 "            address: %s\n            mtu: %zu\n            speed: %zu\n"
		 "            state: %s\n            network_type: %s\n",
		 info->device.name, info->device.device_id, info->device.device_version,
		 info->device.vendor_id, info->device.driver, info->device.firmware,
		 info->bus.bus_type == FI_BUS_PCI ? "FI_BUS_PCI" : "FI_BUS_UNKNOWN", pci->domain_id,
		 pci->bus_id, pci->device_id, pci->function_id, info->link.address, info->link.mtu,
		 info->link.speed, info->link.state == FI_LINK_UP ? "FI_LINK_UP" : "FI_LINK_DOWN",
		 info->link.network_type);
	return 0;
}

static DEFINE_OPS(fi_ops, nic_ops, .close = nic_info_close, .control = nic_info_control,
		  .tostr = nic_info_tostr);

struct fid_nic *nic_info_create(const struct nic *nic)
{
	char part[16], version[16], vendor[16], address[INET6_ADDRSTRLEN + 4] = "EFA-";
	const struct nic_info info = {
		.fid.fid.ops = &nic_ops,
		.device = { .name = (char *)nic->name,
			    .device_id = part,
			    .device_version = version,
			    .vendor_id = vendor,
			    .driver = "efa",
			    .firmware = (char *)nic->firmware },
		.bus = { .bus_type = nic->on_pci ? FI_BUS_PCI : FI_BUS_UNKNOWN,
			 .attr.pci = nic->pci },
		.link = { .address = address,
			  .mtu = nic->mtu,
			  .speed = nic->bits_per_second,
			  .state = nic->link_up ? FI_LINK_UP : FI_LINK_DOWN,
			  .network_type = "Ethernet" },
	};

	snprintf(part, sizeof(part), "0x%x", nic->part);
	snprintf(version, sizeof(version), "%u", nic->verbs_abi);
	snprintf(vendor, sizeof(vendor), "0x%x", nic->vendor);
	inet_ntop(AF_INET6, nic->gid, address + strlen(address), INET6_ADDRSTRLEN);
	return nic_info_dup(&info);
}
