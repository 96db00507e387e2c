// SPDX-License-Identifier: BSD-2-Clause
/* Finds the EFA devices, and reads their attributes. */
#include "base/params.h"
#include "base/process.h"
#include "nic/backend.h"

#include <dlfcn.h>
#include <limits.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>

struct libefa libefa;

DEFINE_FORK_LOCK(nics_lock);

/* The other NICs are those that FI_EFA_IFACE leaves out, and those inherited through fork(). */
static struct nic *usable_nics, *other_nics;

static bool nic_is_allowed(const char *name)
{
	const size_t length = strlen(name);

	if (!params.iface || !strcmp(params.iface, "all"))
		return true;
	for (const char *at = params.iface; (at = strstr(at, name)); at += length)
		if ((at == params.iface || strchr(", ", at[-1])) && strchr(", ", at[length]))
			return true;
	return false;
}

static uint64_t link_rate(const struct ibv_port_attr *port)
{
	/* The width and the speed each have one bit set. */
	static const uint8_t lanes[] = { 1, 4, 8, 12, 2, 0, 0, 0 };
	static const uint16_t tenths_of_gbps[] = { 25, 50, 100, 100, 140, 250, 500, 1000 };

	if (!port->active_width || !port->active_speed)
		return 0;
	return 100000000ULL * lanes[__builtin_ctz(port->active_width)] *
	       tenths_of_gbps[__builtin_ctz(port->active_speed)];
}

/* In sysfs, the device's link leads to a folder with a name like 0000:10:1b.0. */
static void nic_read_pci_address(struct nic *nic, const char *folder)
{
	char link[PATH_MAX], target[PATH_MAX];
	unsigned long fields[4];
	char *next;

	snprintf(link, sizeof(link), "%s/device", folder);
	if (!realpath(link, target))
		return;
	next = strrchr(target, '/');
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (*next != "/::."[i])
			return;
		fields[i] = strtoul(next + 1, &next, 16);
	}
	nic->on_pci = true;
	nic->pci = (struct fi_pci_attr){ .domain_id = (uint16_t)fields[0],
					 .bus_id = (uint8_t)fields[1],
					 .device_id = (uint8_t)fields[2],
					 .function_id = (uint8_t)fields[3] };
}

/* The file names what pins device memory for the driver. Only AWS's own driver has the file. */
static void nic_read_peer_memory(struct nic *nic, const char *folder)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/device/p2p", folder);
	file = fopen(path, "re");
	if (!file)
		return;
	nic->lacks_peer_memory = fgetc(file) == '\n';
	fclose(file);
}

/* The device limits its send ring in bytes, so the ring holds fewer wide WQEs. */
static void nic_query_wide_wqes(struct nic *nic, uint32_t inline_size)
{
	struct efadv_sq_depth_attr attr = {
		.flags = nic->can_write ? SQ_DEPTH_INLINE_WRITE : 0,
		.max_inline_data = (uint32_t)smaller(inline_size, WIDE_INLINE_SIZE),
	};
	int depth;

	if (attr.max_inline_data <= nic->inline_size || !libefa.get_max_sq_depth)
		return;
	depth = libefa.get_max_sq_depth(nic->context, &attr, sizeof(attr));
	if (depth <= 0)
		return;
	nic->wide_inline_size = attr.max_inline_data;
	nic->wide_send_queue = (uint32_t)smaller((uint32_t)depth, nic->send_queue);
}

static void nic_query_counters(struct nic *nic)
{
	struct comp_cntr_caps caps = { 0 };

	if (!libefa.create_comp_cntr || !libefa.query_comp_cntr_caps ||
	    libefa.query_comp_cntr_caps(nic->context, (void *)&caps, sizeof(caps)) ||
	    !caps.max_value)
		return;
	nic->counters = caps.max_counters;
	nic->largest_count = caps.max_value;
}

static int nic_query(struct nic *nic)
{
	struct efadv_device_attr efa;
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	union ibv_gid gid;
	int error = efadv_query_device(nic->context, &efa, sizeof(efa));

	if (!error)
		error = ibv_query_device(nic->context, &device);
	if (!error)
		error = ibv_query_port(nic->context, 1, &port);
	if (error || ibv_query_gid(nic->context, 1, 0, &gid))
		return error ? error : EIO;
	memcpy(nic->gid, gid.raw, sizeof(nic->gid));
	memcpy(nic->firmware, device.fw_ver, sizeof(nic->firmware) - 1);
	nic->vendor = device.vendor_id;
	nic->part = device.vendor_part_id;
	/*
	 * Every kernel that has the efa driver shows this number as infiniband_verbs/abi_version.
	 */
	nic->verbs_abi = IB_USER_VERBS_ABI_VERSION;
	nic->bits_per_second = link_rate(&port);
	nic->link_up = port.state == IBV_PORT_ACTIVE;
	nic->can_read = efa.device_caps & DEVICE_HAS_READ;
	nic->can_write = efa.device_caps & DEVICE_HAS_WRITE;
	nic->can_write_unsolicited = efa.device_caps & DEVICE_HAS_UNSOLICITED_WRITE;
	nic->can_set_rnr_retry = efa.device_caps & DEVICE_HAS_RNR_RETRY;
	nic->can_report_gid = efa.device_caps & DEVICE_HAS_SOURCE_GID && libefa.create_cq &&
			      libefa.cq_from_ibv_cq_ex;
	nic->can_put_cq_in_dmabuf = efa.device_caps & DEVICE_HAS_CQ_IN_DMABUF;
	nic->mtu = port.max_msg_sz;
	nic->inline_size = (uint32_t)smaller(efa.inline_buf_size, WIDE_INLINE_SIZE);
	nic->rdma_size = efa.max_rdma_size;
	nic->send_queue = efa.max_sq_wr;
	nic->receive_queue = efa.max_rq_wr;
	nic->send_sges = (uint32_t)smaller(efa.max_sq_sge, MAX_SEND_SGES);
	nic->receive_sges = (uint32_t)smaller(efa.max_rq_sge, MAX_RECEIVE_SGES);
	nic->qps = (uint32_t)device.max_qp;
	nic->cqs = (uint32_t)device.max_cq;
	nic->cq_entries = (uint32_t)device.max_cqe;
	nic->mrs = (uint32_t)device.max_mr;
	nic->ahs = (uint32_t)device.max_ah;
	nic_query_wide_wqes(nic, efa.inline_buf_size_ex);
	nic_query_counters(nic);
	return 0;
}

static struct nic *nic_open(struct ibv_device *device)
{
	struct nic *nic = calloc(1, sizeof(*nic));
	int error;

	if (!nic)
		return NULL;
	nic->context = ibv_open_device(device);
	error = nic->context ? nic_query(nic) : errno;
	if (!nic->context || error) {
		/* libefa gives EOPNOTSUPP for a device that is not an EFA. */
		if (error != EOPNOTSUPP)
			log_warning("%s cannot be used: %s", ibv_get_device_name(device),
				    strerror(error));
		if (nic->context)
			ibv_close_device(nic->context);
		free(nic);
		return NULL;
	}
	snprintf(nic->name, sizeof(nic->name), "%s", ibv_get_device_name(device));
	nic->forks = fork_count();
	nic_read_pci_address(nic, device->ibdev_path);
	nic_read_peer_memory(nic, device->ibdev_path);
	return nic;
}

/* On an old kernel, a fork can leave the NIC with the child's copy of a registered page. */
static void prepare_for_fork(void)
{
	int error;

	if (!params.fork_safe && ibv_is_fork_initialized() != IBV_FORK_DISABLED)
		return;
	error = ibv_fork_init();
	if (error)
		log_warning("fork() is not safe in this process, as ibv_fork_init failed: %s; "
			    "set RDMAV_FORK_SAFE=1",
			    strerror(error));
}

bool nic_hides_pages(void)
{
	return ibv_is_fork_initialized() == IBV_FORK_ENABLED;
}

static void look_up_libefa(void)
{
#define LOOK_UP(name) libefa.name = (__typeof__(libefa.name))dlsym(RTLD_DEFAULT, "efadv_" #name)
#define LOOK_UP_VERB(name) libefa.name = (__typeof__(libefa.name))dlsym(RTLD_DEFAULT, "ibv_" #name)

	LOOK_UP(create_cq);
	LOOK_UP(cq_from_ibv_cq_ex);
	LOOK_UP(query_mr);
	LOOK_UP(query_cq);
	LOOK_UP(query_qp_wqs);
	LOOK_UP(get_max_sq_depth);
	LOOK_UP(create_comp_cntr);
	LOOK_UP_VERB(destroy_comp_cntr);
	LOOK_UP_VERB(qp_attach_comp_cntr);
	LOOK_UP_VERB(set_comp_cntr);
	LOOK_UP_VERB(set_err_comp_cntr);
	LOOK_UP_VERB(inc_comp_cntr);
	LOOK_UP_VERB(inc_err_comp_cntr);
	LOOK_UP_VERB(read_comp_cntr);
	LOOK_UP_VERB(read_err_comp_cntr);
	LOOK_UP_VERB(query_qp_data_in_order);
	libefa.query_comp_cntr_caps = (__typeof__(libefa.query_comp_cntr_caps))dlsym(
		RTLD_DEFAULT, "_ibv_query_comp_cntr_caps");
}

static void nic_discover(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct nic **end = &usable_nics;

	if (!devices) {
		log_info("there are no RDMA devices: %s", strerror(errno));
		return;
	}
	look_up_libefa();
	for (struct ibv_device **device = devices; *device; device++) {
		struct nic *nic = nic_open(*device);

		if (nic && nic_is_allowed(nic->name)) {
			*end = nic;
			end = &nic->next;
		} else if (nic) {
			nic->next = other_nics;
			other_nics = nic;
		}
	}
	if (usable_nics)
		prepare_for_fork();
	else if (devices[0] && params.iface)
		log_warning("FI_EFA_IFACE=%s names no EFA device of this machine", params.iface);
	ibv_free_device_list(devices);
}

const struct nic *nic_list(void)
{
	const struct nic *list;

	pthread_mutex_lock(&nics_lock);
	while (usable_nics && nic_is_inherited(usable_nics)) {
		struct nic *nic = usable_nics;

		usable_nics = nic->next;
		nic->next = other_nics;
		other_nics = nic;
	}
	if (!usable_nics && (!other_nics || nic_is_inherited(other_nics)))
		nic_discover();
	list = usable_nics;
	pthread_mutex_unlock(&nics_lock);
	return list;
}

static bool has_gid(const struct nic *list, const uint8_t gid[16])
{
	for (const struct nic *nic = list; nic; nic = nic->next)
		if (!nic_is_inherited(nic) && !memcmp(nic->gid, gid, sizeof(nic->gid)))
			return true;
	return false;
}

bool nic_is_of_this_node(const uint8_t gid[16])
{
	bool found;

	pthread_mutex_lock(&nics_lock);
	found = has_gid(usable_nics, gid) || has_gid(other_nics, gid);
	pthread_mutex_unlock(&nics_lock);
	return found;
}
