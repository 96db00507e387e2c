// SPDX-License-Identifier: BSD-2-Clause
#include "device/device.h"

#include "base/stack_room.h"
#include "device/sysfs.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_device_list *newest;
static const struct sim_node *_Atomic current_node;

struct description {
	const struct sim_device *device;
	int status;
};

static void describe(void *argument)
{
	struct description *description = argument;

	description->status = sysfs_describe(description->device);
}

/* @slot is the place of the NIC's node among the nodes of this process. */
static int add_device(struct sim_device_list *list, uint32_t slot, uint32_t index)
{
	const struct sim_node *node = list->first_node + slot;
	struct sim_device *device = &list->devices[list->count];
	struct description description = { .device = device };

	*device = (struct sim_device){ .profile = &node->profile,
				       .nic_id = nic_id(node->number, index),
				       .position = list->count++,
				       .pci = efasim_pci_find(&node->profile, slot, SIM_PCI_NIC,
							      index),
				       .first_node = list->first_node };
	snprintf(device->name, sizeof(device->name), "%s", efasim_nic_name(index, slot).text);
	efasim_call_with_stack(describe, &description);
	return description.status;
}

static struct sim_device_list *make_device_list(const struct sim_node *node)
{
	struct sim_device_list *list;
	size_t nics = 0;
	int status = 0;

	for (uint32_t slot = 0; slot < node->count; slot++)
		nics += node[slot].profile.nics;
	list = calloc(1, sizeof(*list) + nics * sizeof(list->devices[0]));
	if (!list)
		return NULL;
	list->first_node = node;
	for (uint32_t slot = 0; slot < node->count; slot++)
		for (uint32_t i = 0; i < node[slot].profile.nics && !status; i++)
			status = add_device(list, slot, i);
	if (status) {
		free(list);
		return fail_with(-status);
	}
	list->earlier = newest;
	newest = list;
	atomic_store(&current_node, node);
	return list;
}

struct sim_device_list *sim_devices(void)
{
	const struct sim_node *node = efasim_start();
	struct sim_device_list *list;

	if (!node)
		return fail_with(EINVAL);
	pthread_mutex_lock(&lock);
	list = newest && newest->first_node == node ? newest : make_device_list(node);
	pthread_mutex_unlock(&lock);
	return list;
}

bool sim_device_inherited(const struct sim_device *device)
{
	return device->first_node != atomic_load_explicit(&current_node, memory_order_relaxed);
}

/*
 * InfiniBand gives a port's rate as width times speed. This picks the fastest such rate that is
 * within the profile's.
 */
struct sim_port sim_device_port(const struct sim_device *device)
{
	enum {
		MTU_1024 = 3,
		X1 = 1,
		X4 = 2,
		X8 = 4,
		X12 = 8,
		EDR = 32,
		HDR = 64,
		NDR = 128
	};
	static const struct {
		uint16_t gbps;
		uint8_t width, speed;
	} rates[] = { { 0, X1, EDR },	{ 50, X1, HDR },  { 100, X4, EDR },  { 200, X4, HDR },
		      { 400, X8, HDR }, { 800, X8, NDR }, { 1200, X12, NDR } };
	const struct sim_profile *profile = device->profile;
	struct sim_port port = { .mtu = MTU_1024 + (profile->mtu >= 2048) +
					(profile->mtu >= 4096) };

	for (size_t i = 0; i < ARRAY_SIZE(rates) && rates[i].gbps <= profile->gbps; i++) {
		port.width = rates[i].width;
		port.speed = rates[i].speed;
	}
	return port;
}

static int injected_errno_at(const struct sim_site *site)
{
	struct sim_effect effect;

	return sim_fault_fires(SIM_FAULT_FAIL, site, &effect) ? errno = effect.error_number : 0;
}

int device_call_fails(const struct sim_device *device, const char *call, const char *alias)
{
	struct sim_site site = device_site(device, call);

	site.alias = alias;
	return injected_errno_at(&site);
}

int sim_injected_on_node(const struct sim_node *node, const char *call)
{
	return injected_errno_at(
		&(struct sim_site){ (int32_t)node->number, SIM_ANY, SIM_ANY, .call = call });
}

static struct sim_nic *device_attach_nic(struct sim_device *device)
{
	if (!device->nic)
		device->nic = nic_attach(device->nic_id);
	return device->nic;
}

bool device_is_exhausted(struct sim_device *device, enum sim_resource resource, uint64_t amount)
{
	struct sim_site site = device_site(device, NULL);
	struct sim_effect effect;

	if (!sim_faults_set(1U << SIM_FAULT_EXHAUST) || sim_device_inherited(device) ||
	    !device_attach_nic(device))
		return false;
	site.resource = (int32_t)resource;
	site.demand = nic_usage(device->nic, resource) + amount;
	return efasim_fault_evaluate(SIM_FAULT_EXHAUST, &site, &effect);
}

int device_claim(struct sim_device *device, enum sim_resource resource)
{
	const struct sim_profile *profile = device->profile;
	const uint64_t limits[SIM_RESOURCES] = {
		[SIM_PD] = profile->pds, [SIM_CQ] = profile->cqs,
		[SIM_QP] = profile->qps, [SIM_AH] = profile->ahs,
		[SIM_MR] = profile->mrs, [SIM_COMP_COUNTER] = profile->comp_counters,
	};

	/* The kernel refuses commands from any process but the one that opened the device. */
	if (sim_device_inherited(device))
		return -EACCES;
	if (!device_attach_nic(device) || device_is_exhausted(device, resource, 1))
		return -ENOMEM;
	return nic_claim(device->nic, resource, limits[resource]);
}

void device_release(const struct sim_device *device, enum sim_resource resource, uint32_t index)
{
	if (!sim_device_inherited(device))
		nic_release(device->nic, resource, index);
}

static void device_take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void device_drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

static void device_after_fork_in_child(void)
{
	atomic_store(&current_node, NULL);
	device_drop_lock();
}

__attribute__((constructor(101))) static void device_on_load(void)
{
	pthread_atfork(device_take_lock, device_drop_lock, device_after_fork_in_child);
}
