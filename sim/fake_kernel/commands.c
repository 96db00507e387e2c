// SPDX-License-Identifier: BSD-2-Clause
/* The commands about a context, its PDs, and their regions and address handles. */
#include "fake_kernel/commands.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* From here on the file is the memory that holds the rings, so the library can map them. */
int open_context(const struct command *command)
{
	const struct sim_profile *profile = command->device->profile;
	const uint32_t known = *(const uint32_t *)command->driver_in;
	struct ib_uverbs_get_context_resp *out = command->out;
	const int memory = sim_bar_descriptor();
	int events;

	if ((profile->send_batch && !(known & LIBRARY_KNOWS_BATCH)) ||
	    (profile->min_send_queue && !(known & LIBRARY_KNOWS_MIN_DEPTH)))
		return EOPNOTSUPP;
	if (memory < 0 || dup3(memory, command->fd, O_CLOEXEC) < 0)
		return errno;
	events = sim_opened(eventfd(0, EFD_CLOEXEC));
	if (events < 0)
		return errno;
	out->async_fd = (uint32_t)events;
	out->num_comp_vectors = SIM_INTERRUPT_VECTORS;
	*(struct context_answer *)command->driver_out = (struct context_answer){
		.answers = DRIVER_ANSWERS_ALL,
		.sub_cqs = (uint16_t)sim_device_sub_cqs(command->device),
		.inline_size = (uint16_t)profile->inline_size,
		.send_ring_bytes = next_power_of_two((uint32_t)profile->send_queue) * EFA_WQE_SIZE,
		.send_batch = (uint16_t)profile->send_batch,
		.min_send_queue = (uint16_t)profile->min_send_queue,
		.wide_inline_size = (uint16_t)sim_device_most_inline(command->device),
	};
	return 0;
}

/* The extended answer begins with the plain one. */
int query_device(const struct command *command)
{
	const struct sim_profile *profile = command->device->profile;
	struct ib_uverbs_ex_query_device_resp *out = command->out;

	out->base = (struct ib_uverbs_query_device_resp){ SIM_DEVICE_ATTRIBUTES(command->device) };
	out->response_length = offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps);
	*(struct device_answer *)command->driver_out = (struct device_answer){
		.send_queue = (uint32_t)profile->send_queue,
		.receive_queue = (uint32_t)profile->receive_queue,
		.send_sges = (uint16_t)profile->send_sges,
		.receive_sges = (uint16_t)profile->receive_sges,
		.rdma_size = sim_device_largest_rdma(command->device),
		.capabilities = CAN_RETRY | CAN_NOTIFY | CAN_REPORT_GID | CAN_PUT_CQ_IN_DMABUF |
				(profile->comp_counters ? CAN_COUNT : 0) |
				profile->rdma_read * CAN_READ | profile->rdma_write * CAN_WRITE |
				profile->ordered_128 * CAN_ORDER_128 |
				profile->unsolicited_write * CAN_WRITE_UNSOLICITED,
	};
	return 0;
}

int query_port(const struct command *command)
{
	const struct ib_uverbs_query_port *in = command->in;
	const struct sim_port port = sim_device_port(command->device);

	*(struct ib_uverbs_query_port_resp *)command->out =
		(struct ib_uverbs_query_port_resp){ SIM_PORT_ATTRIBUTES(command->device, port) };
	return in->port_num == 1 ? 0 : EINVAL;
}

int allocate_pd(const struct command *command)
{
	struct kernel_object *object = object_create(OBJECT_PD, command->device);

	if (!object)
		return errno;
	object->pd = sim_pd_create(command->device, command->call);
	if (!object->pd) {
		object_destroy(object);
		return errno;
	}
	((struct ib_uverbs_alloc_pd_resp *)command->out)->pd_handle = object->handle;
	((struct number_answer *)command->driver_out)->number = object->pd->number;
	return 0;
}

int free_pd(const struct command *command)
{
	const struct ib_uverbs_dealloc_pd *in = command->in;
	struct kernel_object *object = object_find(in->pd_handle, OBJECT_PD, command->device);
	const int error = object ? sim_pd_destroy(object->pd) : ENOENT;

	if (!error)
		object_destroy(object);
	return error;
}

struct kernel_object *create_mr(struct sim_device *device, uint64_t pd_handle,
				struct sim_mr_request request)
{
	const struct kernel_object *pd = object_find(pd_handle, OBJECT_PD, device);
	struct kernel_object *object = pd ? object_create(OBJECT_MR, device) : fail_with(EINVAL);

	if (!object)
		return NULL;
	object->mr = sim_mr_create(pd->pd, request);
	if (object->mr)
		return object;
	object_destroy(object);
	return NULL;
}

int register_mr(const struct command *command)
{
	const struct ib_uverbs_reg_mr *in = command->in;
	void *address = (void *)(uintptr_t)in->start; // NOLINT(performance-no-int-to-ptr)
	const struct kernel_object *object =
		create_mr(command->device, in->pd_handle,
			  (struct sim_mr_request){ command->call, address, -1, 0, in->length,
						   in->hca_va, in->access_flags });
	struct ib_uverbs_reg_mr_resp *out = command->out;

	if (!object)
		return errno;
	out->mr_handle = object->handle;
	out->lkey = object->mr->lkey;
	out->rkey = object->mr->rkey;
	return 0;
}

int deregister_mr(const struct command *command)
{
	const struct ib_uverbs_dereg_mr *in = command->in;
	struct kernel_object *object = object_find(in->mr_handle, OBJECT_MR, command->device);

	if (!object)
		return ENOENT;
	sim_mr_destroy(object->mr, command->call);
	object_destroy(object);
	return 0;
}

int create_ah(const struct command *command)
{
	const struct ib_uverbs_create_ah *in = command->in;
	const struct kernel_object *pd = object_find(in->pd_handle, OBJECT_PD, command->device);
	struct kernel_object *object =
		pd ? object_create(OBJECT_AH, command->device) : fail_with(EINVAL);
	struct sim_ah_request request = { .has_gid = in->attr.is_global,
					  .port = in->attr.port_num,
					  .source_index = in->attr.grh.sgid_index };

	if (!object)
		return errno;
	memcpy(request.gid.raw, in->attr.grh.dgid, sizeof(request.gid.raw));
	object->ah = sim_ah_create(pd->pd, &request, object, command->call);
	if (!object->ah) {
		object_destroy(object);
		return errno;
	}
	((struct ib_uverbs_create_ah_resp *)command->out)->ah_handle = object->handle;
	((struct number_answer *)command->driver_out)->number = object->ah->number;
	return 0;
}

int destroy_ah(const struct command *command)
{
	const struct ib_uverbs_destroy_ah *in = command->in;
	struct kernel_object *object = object_find(in->ah_handle, OBJECT_AH, command->device);

	if (!object)
		return ENOENT;
	sim_ah_destroy(object->ah, object);
	object_destroy(object);
	return 0;
}
