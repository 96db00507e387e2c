// SPDX-License-Identifier: BSD-2-Clause
/* Listing, opening and closing devices. */
#include "fake_ibv/device.h"

#include "base/paths.h"
#include "device/sysfs.h"
#include "fake_ibv/cq.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct standin_device {
	struct ibv_device verbs;
	struct sim_device *device;
};

/* Like the devices themselves, these lists last as long as the process. */
struct standin_list {
	const struct sim_device_list *list;
	struct standin_list *earlier;
	struct standin_device devices[];
};

static struct standin_list *_Atomic newest;

SIM_EXPORT const char *ibv_get_sysfs_path(void);
SIM_EXPORT int ibv_read_sysfs_file(const char *folder, const char *name, char *text, size_t size);

static struct sim_device *device_of(const struct ibv_device *verbs)
{
	return OWNER_OF(verbs, struct standin_device, verbs)->device;
}

static void device_describe(struct standin_device *standin, struct sim_device *device)
{
	struct ibv_device *verbs = &standin->verbs;

	standin->device = device;
	verbs->node_type = IBV_NODE_UNSPECIFIED;
	verbs->transport_type = IBV_TRANSPORT_UNSPECIFIED;
	snprintf(verbs->name, sizeof(verbs->name), "%s", device->name);
	snprintf(verbs->dev_name, sizeof(verbs->dev_name), "uverbs%u", device->position);
	sim_sysfs_folder(verbs->ibdev_path, sizeof(verbs->ibdev_path), device);
	snprintf(verbs->dev_path, sizeof(verbs->dev_path), "%.*s_verbs/uverbs%u",
		 (int)(strrchr(verbs->ibdev_path, '/') - verbs->ibdev_path), verbs->ibdev_path,
		 device->position);
}

static struct standin_list *find_devices(void)
{
	struct sim_device_list *list = sim_devices();
	struct standin_list *known = newest, *made;

	if (!list || (known && known->list == list))
		return list ? known : NULL;
	made = calloc(1, sizeof(*made) + list->count * sizeof(made->devices[0]));
	if (!made)
		return NULL;
	made->list = list;
	made->earlier = known;
	for (uint32_t i = 0; i < list->count; i++)
		device_describe(&made->devices[i], &list->devices[i]);
	if (atomic_compare_exchange_strong(&newest, &known, made))
		return made;
	free(made);
	return known;
}

/* Only the launcher can put the real libraries under a program. */
static bool is_wanted(void)
{
	const char *name = efasim_setting("EFASIM_VERBS");
	struct sim_error error;
	bool real = false;

	if (name && efasim_parse_verbs(name, &real, &error))
		efasim_say("%s", error.text);
	else if (real)
		efasim_say(
			"EFASIM_VERBS asks for the real libibverbs, but this program has loaded the stand-in; start it with `efasim run`, and do not link it to the stand-ins");
	else
		return true;
	return false;
}

struct ibv_device **ibv_get_device_list(int *count)
{
	const struct sim_node *node = efasim_start();
	struct standin_list *known;
	struct ibv_device **list;

	if (count)
		*count = 0;
	if (!node || !is_wanted())
		return fail_with(EINVAL);
	known = sim_injected_on_node(node, __func__) ? NULL : find_devices();
	list = known ? calloc(known->list->count + 1, sizeof(struct ibv_device *)) : NULL;
	if (!list)
		return NULL;
	for (uint32_t i = 0; i < known->list->count; i++)
		list[i] = &known->devices[i].verbs;
	if (count)
		*count = (int)known->list->count;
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
	return sim_device_guid(device_of(verbs));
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

static void context_free(struct standin_context *context)
{
	if (context->verbs.context.cmd_fd >= 0)
		close(context->verbs.context.cmd_fd);
	if (context->verbs.context.async_fd >= 0)
		close(context->verbs.context.async_fd);
	free(context->qps);
	free(context);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	/* A child that kept its parent's list opens the same NIC of its own node. */
	struct standin_list *known = find_devices();
	const uint32_t position = device_of(device)->position;
	struct standin_context *context;
	struct ibv_context *verbs;
	int error;

	if (!known || position >= known->list->count)
		return fail_with(ENODEV);
	context = calloc(1, sizeof(*context));
	if (!context)
		return NULL;
	context->device = known->devices[position].device;
	context->profile = context->device->profile;
	set_operations(&context->verbs);
	verbs = &context->verbs.context;
	verbs->device = &known->devices[position].verbs;
	verbs->num_comp_vectors = SIM_INTERRUPT_VECTORS;
	context->qps = calloc(context->profile->qps, sizeof(*context->qps));
	/* A context costs two descriptors on the device too. */
	verbs->cmd_fd = sim_opened(open("/dev/null", O_RDWR | O_CLOEXEC));
	verbs->async_fd = sim_opened(eventfd(0, EFD_CLOEXEC));
	error = !context->qps || verbs->cmd_fd < 0 || verbs->async_fd < 0 ?
			errno :
			injected(verbs, __func__);
	if (!error)
		return verbs;
	context_free(context);
	return fail_with(error);
}

int ibv_close_device(struct ibv_context *verbs)
{
	context_free(context_of(verbs));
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

const char *ibv_get_sysfs_path(void)
{
	sim_devices();
	return sim_sysfs_root();
}

/* Returns the length of the text, without its last newline, or -1. */
int ibv_read_sysfs_file(const char *folder, const char *name, char *text, size_t size)
{
	char path[PATH_MAX];
	ssize_t length;
	int fd;

	if (efasim_path(path, "%s/%s", folder, name))
		return -1;
	fd = sim_opened(open(path, O_RDONLY | O_CLOEXEC));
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
