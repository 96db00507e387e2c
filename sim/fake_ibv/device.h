/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices and their contexts, and what every object that is made from a context needs. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "core/fault.h"
#include "fake_ibv/nic.h"

#include <limits.h>

/* Devices last as long as the process. */
struct sim_device {
	struct ibv_device verbs;
	const struct sim_node *node;
	const struct sim_node *first_node; /* of its process */
	uint32_t index;
	uint32_t position;	     /* in the list of devices */
	uint32_t bus, slot;	     /* its PCI address is 0000:<bus>:<slot>.0 */
	struct sim_nic *_Atomic nic; /* attached by the first resource */
};

struct sim_context {
	struct sim_device *device;
	const struct sim_profile *profile;
	uint32_t nic_id;

	/*
	 * It grows at its front. A caller with newer headers checks its size before looking there.
	 */
	struct verbs_context verbs;
};

static inline struct sim_context *context_of(const struct ibv_context *verbs)
{
	return OWNER_OF(verbs, struct sim_context, verbs.context);
}

static inline struct sim_nic *context_nic(const struct sim_context *context)
{
	return atomic_load_explicit(&context->device->nic, memory_order_acquire);
}

static inline struct sim_site context_site(const struct sim_context *context, const char *call)
{
	return (struct sim_site){ .node = (int32_t)nic_node(context->nic_id),
				  .nic = (int32_t)nic_index(context->nic_id),
				  .gpu = SIM_ANY,
				  .call = call };
}

/* Exported for libefa. */
SIM_EXPORT int efasim_call_fails(const struct sim_context *context, const char *call);

/* The errno that a `fail` fault has in store for @call, or 0. */
static inline int injected(const struct ibv_context *verbs, const char *call)
{
	return sim_faults_set(1U << SIM_FAULT_FAIL) ? efasim_call_fails(context_of(verbs), call) :
						      0;
}

/* Whether a forked child has this context from its parent. What it stands for is the parent's. */
bool context_inherited(const struct sim_context *context);

/* Whether a fault leaves the NIC no room for @amount more. */
bool context_is_exhausted(struct sim_context *context, enum sim_resource resource, uint64_t amount);

/* Takes a slot on the context's NIC, within its profile's limit. Returns an index or -errno. */
int context_claim(struct sim_context *context, enum sim_resource resource);
void context_release(const struct sim_context *context, enum sim_resource resource, uint32_t index);

/* Fills in the device's paths, and makes the files that callers expect to find there. */
int sysfs_describe(struct sim_device *device);

/* Where any NIC's hw_counters lead to. */
int sysfs_counters_folder(char folder[PATH_MAX], uint32_t nic);

/* For the context's table of operations. */
int query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
		    struct ibv_device_attr_ex *attr, size_t size);
int query_port(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attr, size_t size);

#endif
