// SPDX-License-Identifier: BSD-2-Clause
/*
 * The part of sysfs that programs read beside verbs, as a tree in the cluster's folder:
 *
 *   sys/class/infiniband_verbs/abi_version
 *   sys/bus/pci/drivers/efa
 *   sys/node-<n>/<PCI address>/{vendor, device, numa_node, driver -> the above}
 *   sys/node-<n>/<PCI address>/infiniband/<name>/{node_type, device -> ../..}
 *   sys/node-<n>/<PCI address>/infiniband/<name>/ports -> sys/ports/<NIC's id>
 *   sys/ports/<NIC's id>/1/hw_counters/, from the NIC's first queue pair on
 *
 * Members of one node make the same files, in any order and at the same time.
 */
#include "fake_ibv/device.h"

#include "core/cluster.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define VERBS_ABI "6"

static char root[PATH_MAX] = "/sys";

SIM_EXPORT const char *ibv_get_sysfs_path(void);
SIM_EXPORT int ibv_read_sysfs_file(const char *folder, const char *name, char *text, size_t size);

/* Never truncates, so that a reader cannot catch a second writer with the file empty. */
static int put_file(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];
	int fd, status = efasim_path(path, "%s/%s", folder, name);

	if (!status)
		status = efasim_make_folders(folder);
	if (status)
		return status;
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	status = dprintf(fd, "%s\n", text) < 0 ? -errno : 0;
	close(fd);
	return status;
}

static int put_link(const char *folder, const char *name, const char *target)
{
	char path[PATH_MAX];

	if (efasim_path(path, "%s/%s", folder, name))
		return -ENAMETOOLONG;
	return symlink(target, path) && errno != EEXIST ? -errno : 0;
}

static int put_common(void)
{
	const char *announced = getenv("SYSFS_PATH");
	char path[PATH_MAX];
	int status = efasim_shared_path(root, "sys");

	/* The launcher has set it already. Without one, libfabric would look in the real /sys. */
	if (!status && (!announced || strcmp(announced, root) != 0))
		status = setenv("SYSFS_PATH", root, 1) ? -errno : 0;
	if (!status)
		status = efasim_path(path, "%s/bus/pci/drivers/efa", root);
	if (!status)
		status = efasim_make_folders(path);
	if (!status)
		status = efasim_path(path, "%s/class/infiniband_verbs", root);
	return status ? status : put_file(path, "abi_version", VERBS_ABI);
}

int sysfs_counters_folder(char folder[PATH_MAX], uint32_t nic)
{
	return efasim_path(folder, "%s/ports/%u/1/hw_counters", root, nic);
}

static int put_device(const struct sim_device *device, const char *function)
{
	const char *folder = device->verbs.ibdev_path;
	char part[16], ports[48];
	int status;

	snprintf(part, sizeof(part), "0x%04x", (unsigned int)device->node->profile.part);
	status = put_file(function, "vendor", "0x1d0f");
	if (!status)
		status = put_file(function, "device", part);
	if (!status)
		status = put_file(function, "numa_node", "0");
	if (!status)
		status = put_link(function, "driver", "../../bus/pci/drivers/efa");
	if (!status)
		status = put_file(folder, "node_type", "7: unspecified");
	snprintf(ports, sizeof(ports), "../../../../ports/%u",
		 nic_id(device->node->number, device->index));
	if (!status)
		status = put_link(folder, "ports", ports);
	return status ? status : put_link(folder, "device", "../..");
}

int sysfs_describe(struct sim_device *device)
{
	struct ibv_device *verbs = &device->verbs;
	char function[PATH_MAX];
	int status = device->position ? 0 : put_common();

	if (!status)
		status = efasim_path(function, "%s/node-%u/0000:%02x:%02x.0", root,
				     device->node->number, device->bus, device->slot);
	if (!status && (snprintf(verbs->ibdev_path, IBV_SYSFS_PATH_MAX, "%s/infiniband/%s",
				 function, verbs->name) >= IBV_SYSFS_PATH_MAX ||
			snprintf(verbs->dev_path, IBV_SYSFS_PATH_MAX, "%s/infiniband_verbs/%s",
				 function, verbs->dev_name) >= IBV_SYSFS_PATH_MAX))
		status = -ENAMETOOLONG;
	if (!status)
		status = put_device(device, function);
	if (status == -ENAMETOOLONG)
		efasim_say(
			"verbs has no room for paths under %s; name a shorter one with --cluster",
			root);
	else if (status)
		efasim_say("cannot describe %s under %s: %s", verbs->name, root, strerror(-status));
	return status;
}

const char *ibv_get_sysfs_path(void)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
	return root;
}

/* Returns the length of the text, without its last newline, or -1. */
int ibv_read_sysfs_file(const char *folder, const char *name, char *text, size_t size)
{
	char path[PATH_MAX];
	ssize_t length;
	int fd;

	if (efasim_path(path, "%s/%s", folder, name))
		return -1;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	length = read(fd, text, size);
	close(fd);
	if (length > 0 && text[length - 1] == '\n')
		length--;
	if (length < 0 || (size_t)length == size)
		return -1;
	text[length] = '\0';
	return (int)length;
}
