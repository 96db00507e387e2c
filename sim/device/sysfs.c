// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the verbs libraries and their callers read under $SYSFS_PATH, as a tree in the cluster's
 * folder. It needs no interposer; the literal /sys is the work of fake_sysfs.
 *
 *   sys/class/infiniband_verbs/abi_version
 *   sys/bus/pci/drivers/efa
 *   sys/node-<n>/<PCI address>/{vendor, device, numa_node, p2p, driver -> the above}
 *   sys/node-<n>/<PCI address>/infiniband/<name>/{node_type, device -> ../..}
 *   sys/node-<n>/<PCI address>/infiniband/<name>/ports -> sys/ports/<NIC's id>
 *   sys/ports/<NIC's id>/1/hw_counters/, from the NIC's first queue pair on
 *   sys/ports/<NIC's id>/1/pkeys/0, and sys/list-<n>-<count>/class, for the real libibverbs
 *
 * Members of one node make the same files, in any order and at the same time.
 */
#include "device/sysfs.h"

#include "cluster/cluster.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LONGEST_PATH 256 /* the longest that a struct ibv_device has room for */

static char root[PATH_MAX] = "/sys";

/*
 * Writes a file without truncating it, so that a reader never finds it empty under a second writer.
 */
static int put_file(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];
	int fd, status = efasim_path(path, "%s/%s", folder, name);

	if (!status)
		status = efasim_make_folders(folder);
	if (status)
		return status;
	fd = sim_opened(openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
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

static int put_abi(const char *tree)
{
	char path[PATH_MAX], version[8];
	const int status = efasim_path(path, "%s/class/infiniband_verbs", tree);

	snprintf(version, sizeof(version), "%d", SIM_VERBS_ABI);
	return status ? status : put_file(path, "abi_version", version);
}

static int put_common(void)
{
	const char *announced = getenv("SYSFS_PATH");
	char path[PATH_MAX];
	int status = efasim_shared_path(root, "sys");

	/*
	 * A launcher has already set SYSFS_PATH. Without it, libfabric would look in the real /sys.
	 */
	if (!status && (!announced || strcmp(announced, root) != 0))
		status = setenv("SYSFS_PATH", root, 1) ? -errno : 0;
	if (!status)
		status = efasim_path(path, "%s/bus/pci/drivers/efa", root);
	if (!status)
		status = efasim_make_folders(path);
	return status ? status : put_abi(root);
}

int sysfs_counters_folder(char folder[PATH_MAX], uint32_t nic)
{
	return efasim_path(folder, "%s/" SIM_COUNTERS_FOLDER, root, nic);
}

const char *sim_sysfs_root(void)
{
	return root;
}

static int function_folder(char folder[PATH_MAX], const struct sim_device *device)
{
	return efasim_path(folder, "%s/node-%u/" SIM_PCI_FORMAT, root, nic_node(device->nic_id),
			   SIM_PCI_ADDRESS(&device->pci));
}

int sim_sysfs_folder(char *folder, size_t size, const struct sim_device *device)
{
	char function[PATH_MAX];

	if (function_folder(function, device) ||
	    (size_t)snprintf(folder, size, "%s/infiniband/%s", function, device->name) >= size)
		return -ENAMETOOLONG;
	return 0;
}

static int put_device(const struct sim_device *device, const char *function, const char *folder)
{
	char part[16], numa_node[8], ports[48];
	int status;

	snprintf(part, sizeof(part), "0x%04x", (unsigned int)device->profile->part);
	snprintf(numa_node, sizeof(numa_node), "%d", device->pci.numa_node);
	status = put_file(function, "vendor", "0x1d0f");
	if (!status)
		status = put_file(function, "device", part);
	if (!status)
		status = put_file(function, "numa_node", numa_node);
	if (!status)
		status = put_file(function, "p2p", sysfs_p2p_provider(device->profile));
	if (!status)
		status = put_link(function, "driver", "../../bus/pci/drivers/efa");
	if (!status)
		status = put_file(folder, "node_type", "7: unspecified");
	snprintf(ports, sizeof(ports), "../../../../ports/%u", device->nic_id);
	if (!status)
		status = put_link(folder, "ports", ports);
	return status ? status : put_link(folder, "device", "../..");
}

static int sysfs_report_error(int status, const struct sim_device *device)
{
	if (status == -ENAMETOOLONG)
		efasim_say(
			"verbs has no room for paths under %s; name a shorter one with --cluster",
			root);
	else if (status)
		efasim_say("cannot describe %s under %s: %s", device->name, root,
			   strerror(-status));
	return status;
}

int sysfs_describe(const struct sim_device *device)
{
	char function[PATH_MAX], folder[LONGEST_PATH];
	int status = device->position ? 0 : put_common();

	if (!status)
		status = function_folder(function, device);
	if (!status)
		status = sim_sysfs_folder(folder, sizeof(folder), device);
	return sysfs_report_error(status ? status : put_device(device, function, folder), device);
}

static int put_listed(const char *class, const struct sim_device *device)
{
	char folder[PATH_MAX], text[8];
	int status = sim_sysfs_folder(folder, sizeof(folder), device);

	if (!status)
		status = put_link(class, device->name, folder);
	if (!status)
		status = efasim_path(folder, "%s/ports/%u/1/pkeys", root, device->nic_id);
	snprintf(text, sizeof(text), "%#x", SIM_DEFAULT_PKEY);
	return sysfs_report_error(status ? status : put_file(folder, "0", text), device);
}

int sim_sysfs_list(char tree[PATH_MAX], const struct sim_device_list *list)
{
	char class[PATH_MAX];
	int status = list->count ? 0 : put_common();

	if (!status)
		status = efasim_path(tree, "%s/list-%u-%u", root, list->first_node->number,
				     list->first_node->count);
	if (!status)
		status = efasim_path(class, "%s/class/infiniband", tree);
	if (!status)
		status = efasim_make_folders(class);
	for (uint32_t i = 0; i < list->count && !status; i++)
		status = put_listed(class, &list->devices[i]);
	return status ? status : put_abi(tree);
}
