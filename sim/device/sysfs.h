/* SPDX-License-Identifier: BSD-2-Clause */
/* The files that describe each NIC. These return 0 or a negative errno. */
#ifndef SIM_SYSFS_H
#define SIM_SYSFS_H

#include "device/device.h"

#define SIM_VERBS_ABI 6
#define SIM_DEFAULT_PKEY 0xffff

/* For printf(): the hw_counters folder of a NIC's id, from the root of the cluster's sysfs tree. */
#define SIM_COUNTERS_FOLDER "ports/%u/1/hw_counters"

/* Returns the text of the driver's file "p2p": whose memory it can pin by address, if anyone's. */
static inline const char *sysfs_p2p_provider(const struct sim_profile *profile)
{
	return profile->gpus && profile->gpudirect ? "NVIDIA" : "";
}

/* Makes the files that callers expect to find in the device's folder. */
int sysfs_describe(const struct sim_device *device);

/* Writes the path of the hw_counters folder of any NIC of the cluster. */
int sysfs_counters_folder(char folder[PATH_MAX], uint32_t nic);

/* Returns the root of the cluster's sysfs tree, or "/sys" before any device has been described. */
const char *sim_sysfs_root(void);

/* Writes the path of @device's own folder, which is below sim_sysfs_root(). */
int sim_sysfs_folder(char *folder, size_t size, const struct sim_device *device);

/*
 * Makes a tree in which class/infiniband lists just these devices, as the real libibverbs wants,
 * and puts its path in @tree.
 */
int sim_sysfs_list(char tree[PATH_MAX], const struct sim_device_list *list);

#endif
