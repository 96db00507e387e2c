// SPDX-License-Identifier: BSD-2-Clause
/*
 * The device files. Most methods are refused as an older kernel would refuse them, and libibverbs
 * then wraps a command of the old kind in the one method that is for that.
 */
#undef _FORTIFY_SOURCE
#include "fake_kernel/commands.h"
#include "intercept/device_files.h"
#include "intercept/next.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Sanitizers call these while they start, before they can check anything. */
#define EARLY SIM_EXPORT __attribute__((no_sanitize("address", "thread", "undefined")))

#define EXTENDED IB_USER_VERBS_CMD_FLAG_EXTENDED
#define LONGEST_PART 512

__thread const char *kernel_call;

/* The commands of the older interface, each with the verbs call that a fault names it by. */
static const struct {
	uint32_t number;
	int (*run)(const struct command *command);
	const char *call;
} commands[] = {
	{ .number = IB_USER_VERBS_CMD_GET_CONTEXT, .run = open_context, .call = "ibv_open_device" },
	{ .number = IB_USER_VERBS_CMD_QUERY_DEVICE,
	  .run = query_device,
	  .call = "ibv_query_device" },
	{ .number = EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
	  .run = query_device,
	  .call = "ibv_query_device_ex" },
	{ .number = IB_USER_VERBS_CMD_QUERY_PORT, .run = query_port, .call = "ibv_query_port" },
	{ .number = IB_USER_VERBS_CMD_ALLOC_PD, .run = allocate_pd, .call = "ibv_alloc_pd" },
	{ .number = IB_USER_VERBS_CMD_DEALLOC_PD, .run = free_pd, .call = "ibv_dealloc_pd" },
	{ .number = IB_USER_VERBS_CMD_REG_MR, .run = register_mr, .call = "ibv_reg_mr" },
	{ .number = IB_USER_VERBS_CMD_DEREG_MR, .run = deregister_mr, .call = "ibv_dereg_mr" },
	{ .number = IB_USER_VERBS_CMD_CREATE_AH, .run = create_ah, .call = "ibv_create_ah" },
	{ .number = IB_USER_VERBS_CMD_DESTROY_AH, .run = destroy_ah, .call = "ibv_destroy_ah" },
	{ .number = IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL,
	  .run = create_channel,
	  .call = "ibv_create_comp_channel" },
	{ .number = IB_USER_VERBS_CMD_DESTROY_CQ, .run = destroy_cq, .call = "ibv_destroy_cq" },
	{ .number = IB_USER_VERBS_CMD_CREATE_QP, .run = create_qp, .call = "ibv_create_qp" },
	{ .number = IB_USER_VERBS_CMD_MODIFY_QP, .run = modify_qp, .call = "ibv_modify_qp" },
	{ .number = EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP,
	  .run = modify_qp,
	  .call = "ibv_modify_qp" },
	{ .number = IB_USER_VERBS_CMD_QUERY_QP, .run = query_qp, .call = "ibv_query_qp" },
	{ .number = IB_USER_VERBS_CMD_DESTROY_QP, .run = destroy_qp, .call = "ibv_destroy_qp" },
};

static int invoke_write(const struct method_call *call)
{
	const uint64_t number = get_number(call, UVERBS_ATTR_WRITE_CMD);
	_Alignas(uint64_t) uint8_t parts[4][LONGEST_PART] = { 0 };
	size_t i = 0;
	int error;

	while (i < ARRAY_SIZE(commands) && commands[i].number != number)
		i++;
	if (i == ARRAY_SIZE(commands))
		return EOPNOTSUPP;
	/* The library finds out whether this method is there by sending too little. */
	if (!find_attribute(call, UVERBS_ATTR_CORE_IN))
		return ENOSPC;
	attribute_get(call, UVERBS_ATTR_CORE_IN, parts[0], LONGEST_PART);
	attribute_get(call, UVERBS_ATTR_UHW_IN, parts[1], LONGEST_PART);
	error = commands[i].run(&(struct command){
		call->fd, call->device, call->function ? call->function : commands[i].call,
		parts[0], parts[1], parts[2], parts[3] });
	if (error)
		return error;
	attribute_put(call, UVERBS_ATTR_CORE_OUT, parts[2], LONGEST_PART);
	attribute_put(call, UVERBS_ATTR_UHW_OUT, parts[3], LONGEST_PART);
	return 0;
}

static void put_gid(const struct method_call *call, uint16_t id)
{
	struct ibv_gid_entry entry = { .port_num = 1, .gid_type = IBV_GID_TYPE_IB };

	memcpy(entry.gid.raw, nic_gid(call->device->nic_id).raw, sizeof(entry.gid.raw));
	attribute_put(call, id, &entry, sizeof(entry));
}

static int query_gid(const struct method_call *call)
{
	if (get_number(call, UVERBS_ATTR_QUERY_GID_ENTRY_PORT) != 1 ||
	    get_number(call, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX) ||
	    get_number(call, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS))
		return EINVAL;
	put_gid(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY);
	return 0;
}

static int query_gid_table(const struct method_call *call)
{
	const struct ib_uverbs_attr *room =
		find_attribute(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);

	if (!room || room->len < sizeof(struct ibv_gid_entry) ||
	    get_number(call, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS))
		return EINVAL;
	put_gid(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	attribute_put(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &(uint64_t){ 1 },
		      sizeof(uint64_t));
	return 0;
}

/* The speed is in units of 100 Mb/s. */
static int query_speed(const struct method_call *call)
{
	const uint64_t speed = call->device->profile->gbps * 10;

	if (get_number(call, SPEED_PORT) != 1)
		return EINVAL;
	attribute_put(call, SPEED_ANSWER, &speed, sizeof(speed));
	return 0;
}

static int register_dmabuf(const struct method_call *call)
{
	const struct sim_mr_request request = {
		.call = "ibv_reg_dmabuf_mr",
		.dmabuf = (int)get_number(call, UVERBS_ATTR_REG_DMABUF_MR_FD),
		.offset = get_number(call, UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
		.length = get_number(call, UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
		.iova = get_number(call, UVERBS_ATTR_REG_DMABUF_MR_IOVA),
		.access = (unsigned int)get_number(call, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS),
	};
	struct ib_uverbs_attr *handle = find_attribute(call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE);
	const struct kernel_object *object;

	if (!handle || request.dmabuf < 0)
		return handle ? EBADF : EINVAL;
	object = create_mr(call->device, get_number(call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE),
			   request);
	if (!object)
		return errno;
	handle->data = object->handle;
	attribute_put(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, &object->mr->lkey,
		      sizeof(uint32_t));
	attribute_put(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, &object->mr->rkey,
		      sizeof(uint32_t));
	return 0;
}

static int query_mr(const struct method_call *call)
{
	const struct kernel_object *object =
		object_find(get_number(call, QUERY_MR_HANDLE), OBJECT_MR, call->device);
	uint16_t valid;

	if (!object)
		return ENOENT;
	valid = sim_mr_known_interconnects(object->mr);
	attribute_put(call, QUERY_MR_VALID, &valid, sizeof(valid));
	for (int id = QUERY_MR_FIRST_INTERCONNECT; id < QUERY_MR_END; id++)
		attribute_put(call, (uint16_t)id, &(uint16_t){ SIM_INTERCONNECT },
			      sizeof(uint16_t));
	return 0;
}

static int run_method(const struct method_call *call)
{
	static const struct {
		uint16_t object, method;
		int (*run)(const struct method_call *call);
	} methods[] = {
		{ .object = UVERBS_OBJECT_DEVICE,
		  .method = UVERBS_METHOD_INVOKE_WRITE,
		  .run = invoke_write },
		{ .object = UVERBS_OBJECT_DEVICE,
		  .method = UVERBS_METHOD_QUERY_GID_ENTRY,
		  .run = query_gid },
		{ .object = UVERBS_OBJECT_DEVICE,
		  .method = UVERBS_METHOD_QUERY_GID_TABLE,
		  .run = query_gid_table },
		{ .object = UVERBS_OBJECT_DEVICE,
		  .method = METHOD_QUERY_PORT_SPEED,
		  .run = query_speed },
		{ .object = UVERBS_OBJECT_MR,
		  .method = UVERBS_METHOD_REG_DMABUF_MR,
		  .run = register_dmabuf },
		{ .object = UVERBS_OBJECT_MR, .method = METHOD_QUERY_MR, .run = query_mr },
		{ .object = UVERBS_OBJECT_CQ, .method = UVERBS_METHOD_CQ_CREATE, .run = create_cq },
		{ .object = UVERBS_OBJECT_DEVICE,
		  .method = METHOD_QUERY_COUNTER_CAPS,
		  .run = query_counter_caps },
		{ .object = OBJECT_ID_COUNTER,
		  .method = METHOD_CREATE_COUNTER,
		  .run = create_counter },
		{ .object = OBJECT_ID_COUNTER,
		  .method = METHOD_DESTROY_COUNTER,
		  .run = destroy_counter },
		{ .object = OBJECT_ID_COUNTER,
		  .method = METHOD_MODIFY_COUNTER,
		  .run = modify_counter },
		{ .object = UVERBS_OBJECT_QP,
		  .method = METHOD_ATTACH_COUNTER,
		  .run = attach_counter },
	};

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (methods[i].object == call->header->object_id &&
		    methods[i].method == call->header->method_id)
			return methods[i].run(call);
	return EPROTONOSUPPORT;
}

EARLY int ioctl(int fd, unsigned long request, ...)
{
	struct sim_device *device = request == RDMA_VERBS_IOCTL ? file_device(fd) : NULL;
	va_list rest;
	void *argument;
	int error;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (!device)
		return NEXT(ioctl)(fd, request, argument);
	error = run_method(&(struct method_call){ fd, device, argument, kernel_call });
	if (error)
		errno = error;
	return error ? -1 : 0;
}

static int open_device_file(const char *path, int flags)
{
	const unsigned long position = strtoul(path + strlen(SIM_DEVICE_FILES), NULL, 10);
	struct sim_device_list *list = sim_devices();
	int fd;

	if (!list || position >= list->count) {
		errno = ENOENT;
		return -1;
	}
	fd = sim_opened(openat(AT_FDCWD, sim_redirect(path), flags & ~O_CREAT));
	if (fd < 0 || file_opened(fd, &list->devices[position]))
		return fd;
	close(fd);
	errno = ENOMEM;
	return -1;
}

#define DEFINE_OPEN(name)                                                    \
	EARLY int name(const char *path, int flags, ...)                     \
	{                                                                    \
		va_list rest;                                                \
		mode_t mode;                                                 \
                                                                             \
		if (sim_redirect(path) != path)                              \
			return open_device_file(path, flags);                \
		va_start(rest, flags);                                       \
		mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? \
			       va_arg(rest, mode_t) :                        \
			       0;                                            \
		va_end(rest);                                                \
		return NEXT(name)(path, flags, mode);                        \
	}

DEFINE_OPEN(open)
DEFINE_OPEN(open64)
