/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The NICs that this process can open.
 *
 * The device takes decoded work requests and writes CQEs, and knows no library. A front (the
 * stand-in libraries, or the kernel under the real ones) uses the functions whose names start with
 * "sim_". They take the device's lock themselves, and return 0 or an errno, or NULL with errno set.
 * Their @call is the function that the program called, for faults, the trace and the checker.
 *
 * The device never calls open(), ioctl(), poll() or a sleep of the C library by those names. The
 * fronts interpose them, so such a call would lead back up.
 */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "config/pci.h"
#include "device/nic.h"
#include "fault/fault.h"
#include "node/node.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>

#define SIM_INTERRUPT_VECTORS 32

/* A device lasts as long as the process. */
struct sim_device {
	char name[24];
	const struct sim_profile *profile;
	uint32_t nic_id;
	uint32_t position; /* in the list of devices, and so the N of /dev/infiniband/uverbsN */
	struct sim_pci_function pci;
	const struct sim_node *first_node; /* the first node of this process */
	struct sim_nic *nic;		   /* attached when the first resource is claimed */
	struct sim_ah **ahs;		   /* this process's AHs, by number */
};

/* The devices of a process's nodes. A forked child that is on another node has a second list. */
struct sim_device_list {
	const struct sim_node *first_node;
	struct sim_device_list *earlier;
	uint32_t count;
	struct sim_device devices[];
};

/* Returns this process's devices, after joining the cluster if it has not yet. */
struct sim_device_list *sim_devices(void);

/* Returns whether a forked child has @device from its parent, which still owns its resources. */
bool sim_device_inherited(const struct sim_device *device);

/* Returns how many rings, laid end to end, make up one CQ. */
static inline uint32_t sim_device_sub_cqs(const struct sim_device *device)
{
	return device->profile->part == EFA_FIRST_PART ? 2 : 1;
}

/* Returns the most bytes that a WQE of any width holds inline. */
static inline uint32_t sim_device_most_inline(const struct sim_device *device)
{
	return (uint32_t)larger(device->profile->inline_size, device->profile->wide_inline_size);
}

/* Returns the device's GUID, in network byte order. */
static inline uint64_t sim_device_guid(const struct sim_device *device)
{
	return htobe64(efasim_nic_guid(device->profile, nic_node(device->nic_id),
				       nic_index(device->nic_id)));
}

static inline uint32_t sim_device_largest_rdma(const struct sim_device *device)
{
	const struct sim_profile *profile = device->profile;

	return profile->rdma_read || profile->rdma_write ? (uint32_t)profile->max_rdma_size : 0;
}

/* Initializers for what verbs and the kernel both say of a device, under the same names. */
#define SIM_DEVICE_ATTRIBUTES(device)                                                          \
	.node_guid = sim_device_guid(device), .max_mr_size = (device)->profile->mr_size,       \
	.page_size_cap = 0xfffff000, .vendor_id = EFA_VENDOR,                                  \
	.vendor_part_id = (device)->profile->part, .hw_ver = (device)->profile->part,          \
	.max_qp = (device)->profile->qps,                                                      \
	.max_qp_wr = smaller((device)->profile->send_queue, (device)->profile->receive_queue), \
	.max_sge = smaller((device)->profile->send_sges, (device)->profile->receive_sges),     \
	.max_sge_rd = sim_device_largest_rdma(device) > 0, .max_cq = (device)->profile->cqs,   \
	.max_cqe = (device)->profile->cq_entries, .max_mr = (device)->profile->mrs,            \
	.max_pd = (device)->profile->pds, .max_ah = (device)->profile->ahs, .max_pkeys = 1,    \
	.phys_port_cnt = 1

/* The port as InfiniBand has to describe it, in that specification's codes. */
struct sim_port {
	uint8_t mtu, width, speed;
};

struct sim_port sim_device_port(const struct sim_device *device);

/* Initializers for the attributes of a port, which is active (4) and has its link up (5). */
#define SIM_PORT_ATTRIBUTES(device, port)                                             \
	.state = 4, .phys_state = 5, .max_mtu = (port).mtu, .active_mtu = (port).mtu, \
	.active_width = (port).width, .active_speed = (port).speed, .gid_tbl_len = 1, \
	.max_msg_sz = (device)->profile->mtu, .pkey_tbl_len = 1, .lmc = 1, .max_vl_num = 1

static inline struct sim_site device_site(const struct sim_device *device, const char *call)
{
	return (struct sim_site){ .node = (int32_t)nic_node(device->nic_id),
				  .nic = (int32_t)nic_index(device->nic_id),
				  .gpu = SIM_ANY,
				  .call = call };
}

/* Returns the errno that a `fail` fault injects into @call or @alias, or 0. Sets errno too. */
int device_call_fails(const struct sim_device *device, const char *call, const char *alias);

/* Like device_call_fails(), for a call that names no device. */
int sim_injected_on_node(const struct sim_node *node, const char *call);

/* Sets errno for a call that returns a pointer. */
static inline void *fail_with(int error)
{
	errno = error;
	return NULL;
}

/* Returns whether an `exhaust` fault leaves the NIC no room for @amount more of @resource. */
bool device_is_exhausted(struct sim_device *device, enum sim_resource resource, uint64_t amount);

/* Takes a slot on the NIC, within its profile's limit. Returns an index or -errno. */
int device_claim(struct sim_device *device, enum sim_resource resource);
void device_release(const struct sim_device *device, enum sim_resource resource, uint32_t index);

#endif
