// SPDX-License-Identifier: BSD-2-Clause
/* Listing, opening and closing devices. */
#include "fake_ibv/device.h"

#include "core/pci.h"
#include "fake_ibv/cq.h"
#include "fake_ibv/pd.h"
#include "fake_ibv/qp.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define INTERRUPT_VECTORS 32

/* The devices of a process's nodes. A forked child that is on another node has a second set. */
struct device_set {
	const struct sim_node *node;
	struct device_set *earlier;
	uint32_t count;
	struct sim_device devices[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device_set *newest;
static const struct sim_node *_Atomic current_node;

static struct sim_device *device_of(const struct ibv_device *verbs)
{
	return OWNER_OF(verbs, struct sim_device, verbs);
}

/* The n-th node of a process has its NICs in slot n. */
static int describe(struct device_set *set, const struct sim_node *first, uint32_t slot,
		    uint32_t index)
{
	struct sim_device *device = &set->devices[set->count];

	device->node = first + slot;
	device->first_node = first;
	device->index = index;
	device->position = set->count++;
	device->bus = sim_nic_bus(index);
	device->slot = slot;
	device->verbs.node_type = IBV_NODE_UNSPECIFIED;
	device->verbs.transport_type = IBV_TRANSPORT_UNSPECIFIED;
	snprintf(device->verbs.name, sizeof(device->verbs.name), "rdmap%us%u", device->bus, slot);
	snprintf(device->verbs.dev_name, sizeof(device->verbs.dev_name), "uverbs%u",
		 device->position);
	return sysfs_describe(device);
}

static struct device_set *make_devices(const struct sim_node *node)
{
	struct device_set *set;
	size_t nics = 0;
	int status = 0;

	for (uint32_t slot = 0; slot < node->count; slot++)
		nics += node[slot].profile.nics;
	set = calloc(1, sizeof(*set) + nics * sizeof(set->devices[0]));
	if (!set)
		return NULL;
	for (uint32_t slot = 0; slot < node->count; slot++)
		for (uint32_t i = 0; i < node[slot].profile.nics && !status; i++)
			status = describe(set, node, slot, i);
	if (status) {
		free(set);
		return fail_with(-status);
	}
	set->node = node;
	set->earlier = newest;
	newest = set;
	atomic_store(&current_node, node);
	return set;
}

struct ibv_device **ibv_get_device_list(int *count)
{
	const struct sim_node *node = efasim_start();
	struct ibv_device **list;
	struct device_set *set;
	struct sim_effect effect;

	if (count)
		*count = 0;
	if (!node)
		return fail_with(EINVAL);
	if (sim_fault_fires(
		    SIM_FAULT_FAIL,
		    &(struct sim_site){ (int32_t)node->number, SIM_ANY, SIM_ANY, .call = __func__ },
		    &effect))
		return fail_with(effect.error_number);
	pthread_mutex_lock(&lock);
	set = newest && newest->node == node ? newest : make_devices(node);
	pthread_mutex_unlock(&lock);
	list = set ? calloc(set->count + 1, sizeof(struct ibv_device *)) : NULL;
	if (!list)
		return NULL;
	for (uint32_t i = 0; i < set->count; i++)
		list[i] = &set->devices[i].verbs;
	if (count)
		*count = (int)set->count;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

int ibv_get_device_index(struct ibv_device *device)
{
	return (int)device_of(device)->position;
}

__be64 ibv_get_device_guid(struct ibv_device *verbs)
{
	const struct sim_device *device = device_of(verbs);

	return nic_gid(nic_id(device->node->number, device->index)).global.interface_id;
}

static void set_operations(struct verbs_context *verbs)
{
	verbs->sz = sizeof(*verbs);
	verbs->query_port = query_port;
	verbs->query_device_ex = query_device_ex;
	verbs->alloc_td = td_create;
	verbs->dealloc_td = td_destroy;
	verbs->alloc_parent_domain = pd_create_parent;
	verbs->create_cq_ex = cq_create_extended;
	verbs->create_qp_ex = qp_create_extended;
	verbs->context.abi_compat = __VERBS_ABI_IS_EXTENDED; // NOLINT(performance-no-int-to-ptr)
	verbs->context.ops._compat_query_device = ibv_query_device;
	verbs->context.ops._compat_query_port = ibv_query_port;
	verbs->context.ops.poll_cq = cq_poll;
	verbs->context.ops.req_notify_cq = cq_arm;
	verbs->context.ops.post_send = qp_post_send;
	verbs->context.ops.post_recv = qp_post_receive;
}

static void destroy(struct sim_context *context)
{
	if (context->verbs.context.cmd_fd >= 0)
		close(context->verbs.context.cmd_fd);
	if (context->verbs.context.async_fd >= 0)
		close(context->verbs.context.async_fd);
	free(context);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct sim_context *context = calloc(1, sizeof(*context));
	struct ibv_context *verbs;
	int error;

	if (!context)
		return NULL;
	context->device = device_of(device);
	/* A child that kept its parent's list opens the same NIC of its own node. */
	if (context_inherited(context)) {
		int count;
		struct ibv_device **list = ibv_get_device_list(&count);
		const uint32_t index = context->device->position;

		context->device = index < (uint32_t)count ? device_of(list[index]) : NULL;
		ibv_free_device_list(list);
	}
	if (!context->device) {
		free(context);
		return fail_with(ENODEV);
	}
	context->profile = &context->device->node->profile;
	context->nic_id = nic_id(context->device->node->number, context->device->index);
	set_operations(&context->verbs);
	verbs = &context->verbs.context;
	verbs->device = &context->device->verbs;
	verbs->num_comp_vectors = INTERRUPT_VECTORS;
	/* A context costs two descriptors on the device too. */
	verbs->cmd_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	verbs->async_fd = eventfd(0, EFD_CLOEXEC);
	error = verbs->cmd_fd < 0 || verbs->async_fd < 0 ? errno : injected(verbs, __func__);
	if (!error)
		return verbs;
	destroy(context);
	return fail_with(error);
}

int ibv_close_device(struct ibv_context *verbs)
{
	destroy(context_of(verbs));
	return 0;
}

/* The device has no asynchronous events, so this waits for ever unless told not to wait. */
int ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event)
{
	eventfd_t never;

	while (!eventfd_read(verbs->async_fd, &never))
		;
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
}

int efasim_call_fails(const struct sim_context *context, const char *call)
{
	const struct sim_site site = context_site(context, call);
	struct sim_effect effect;

	if (!efasim_fault_evaluate(SIM_FAULT_FAIL, &site, &effect))
		return 0;
	errno = effect.error_number;
	return effect.error_number;
}

bool context_inherited(const struct sim_context *context)
{
	return context->device->first_node != atomic_load(&current_node);
}

static struct sim_nic *attach(struct sim_context *context)
{
	struct sim_nic *nic = context_nic(context);

	if (!nic && (nic = nic_attach(context->nic_id)))
		atomic_store_explicit(&context->device->nic, nic, memory_order_release);
	return nic;
}

bool context_is_exhausted(struct sim_context *context, enum sim_resource resource, uint64_t amount)
{
	struct sim_site site = context_site(context, NULL);
	struct sim_effect effect;

	if (!sim_faults_set(1U << SIM_FAULT_EXHAUST) || context_inherited(context) ||
	    !attach(context))
		return false;
	site.resource = (int32_t)resource;
	site.demand = nic_usage(context_nic(context), resource) + amount;
	return efasim_fault_evaluate(SIM_FAULT_EXHAUST, &site, &effect);
}

int context_claim(struct sim_context *context, enum sim_resource resource)
{
	const struct sim_profile *profile = context->profile;
	const uint64_t limits[SIM_RESOURCES] = {
		[SIM_PD] = profile->pds, [SIM_CQ] = profile->cqs, [SIM_QP] = profile->qps,
		[SIM_AH] = profile->ahs, [SIM_MR] = profile->mrs,
	};

	/* The kernel refuses commands from any process but the one that opened the device. */
	if (context_inherited(context))
		return -EACCES;
	if (!attach(context) || context_is_exhausted(context, resource, 1))
		return -ENOMEM;
	return nic_claim(context_nic(context), resource, limits[resource]);
}

void context_release(const struct sim_context *context, enum sim_resource resource, uint32_t index)
{
	if (!context_inherited(context))
		nic_release(context_nic(context), resource, index);
}

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
	atomic_store(&current_node, NULL);
	drop_lock();
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(take_lock, drop_lock, after_fork_in_child);
}
