// SPDX-License-Identifier: BSD-2-Clause
/* The classes infiniband and infiniband_verbs. */
#include "device/hw_counter_table.h"
#include "device/sysfs.h"
#include "fake_sysfs/describe.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define VERBS_MAJOR 231
#define FIRST_VERBS_MINOR 192

void describe_rdma_classes(struct tree *tree)
{
	entry_folder(tree->top, "class/infiniband");
	entry_text(entry_folder(tree->top, "class/infiniband_verbs"), "abi_version", "%d",
		   SIM_VERBS_ABI);
}

/* Adds a file with a GUID or a GID: groups of four digits, between colons. */
static void describe_id(struct entry *folder, const char *name, const void *bytes, size_t size)
{
	char text[48] = "";

	for (size_t i = 0, length = 0; i < size; i++)
		length += (size_t)snprintf(text + length, sizeof(text) - length, "%s%02x",
					   i && i % 2 == 0 ? ":" : "", ((const uint8_t *)bytes)[i]);
	entry_text(folder, name, "%s", text);
}

static void describe_port(struct entry *port, const struct sim_profile *profile, uint32_t nic)
{
	const struct efa_gid gid = nic_gid(nic);
	struct entry *counters = entry_folder(port, "hw_counters");
	char path[64];

	entry_text(port, "state", "4: ACTIVE");
	entry_text(port, "phys_state", "5: LinkUp");
	entry_text(port, "link_layer", "Unknown");
	entry_text(port, "rate", "%" PRIu64 " Gb/sec", profile->gbps);
	entry_text(port, "lid", "0x0");
	entry_text(port, "sm_lid", "0x0");
	entry_text(port, "lid_mask_count", "1");
	entry_text(entry_folder(port, "pkeys"), "0", "%#x", SIM_DEFAULT_PKEY);
	describe_id(entry_folder(port, "gids"), "0", gid.raw, sizeof(gid.raw));
	for (size_t i = 0; i < ARRAY_SIZE(hw_counters); i++) {
		if (!hw_counter_exists(&hw_counters[i], profile) ||
		    entry_find(counters, hw_counters[i].name))
			continue;
		snprintf(path, sizeof(path), SIM_COUNTERS_FOLDER "/%s", nic, hw_counters[i].name);
		entry_add(counters, ENTRY_COUNTER, hw_counters[i].name, path, strlen(path));
	}
}

/* Adds a device of class @class to the PCI function, with the links that any such device has. */
static struct entry *describe_class_device(struct entry *function, const char *class,
					   const char *name)
{
	struct entry *device = entry_folder(function, "%s/%s", class, name);
	struct entry *list = entry_folder(function->tree->top, "class/%s", class);

	entry_link(list, NULL, device);
	entry_link(device, "subsystem", list);
	entry_link(device, "device", function);
	return device;
}

void describe_rdma_device(struct entry *function, const struct sim_node *nodes, uint32_t position,
			  uint32_t index)
{
	const struct sim_node *node = &nodes[position];
	const struct sim_nic_name name = efasim_nic_name(index, position);
	const uint64_t guid = htobe64(efasim_nic_guid(&node->profile, node->number, index));
	struct entry *device = describe_class_device(function, "infiniband", name.text), *verbs;
	uint32_t number = index;
	char verbs_name[24];

	entry_text(function, "p2p", "%s", sysfs_p2p_provider(&node->profile));
	entry_text(device, "node_type", "7: unspecified");
	describe_id(device, "node_guid", &guid, sizeof(guid));
	describe_id(device, "sys_image_guid", &(uint64_t){ 0 }, sizeof(guid));
	describe_port(entry_folder(device, "ports/1"), &node->profile, nic_id(node->number, index));

	for (uint32_t earlier = 0; earlier < position; earlier++)
		number += (uint32_t)nodes[earlier].profile.nics;
	snprintf(verbs_name, sizeof(verbs_name), "uverbs%u", number);
	verbs = describe_class_device(function, "infiniband_verbs", verbs_name);
	entry_text(verbs, "ibdev", "%s", name.text);
	entry_text(verbs, "abi_version", "1");
	entry_text(verbs, "dev", "%d:%u", VERBS_MAJOR, FIRST_VERBS_MINOR + number);
}
