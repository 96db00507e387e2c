/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel under the real libibverbs and libefa, as a preloaded library.
 *
 * netlink.c lists the devices, and ioctl.c opens their files and decodes what is asked of them.
 * commands.c, queues.c and counters.c answer. data_path.c and calls.c stand in front of the
 * library's functions, to run the device inside them, and for `fail` faults.
 */
#ifndef KERNEL_COMMANDS_H
#define KERNEL_COMMANDS_H

#include "fake_kernel/abi.h"
#include "fake_kernel/method.h"
#include "fake_kernel/objects.h"

#include <rdma/ib_user_verbs.h>

/* A command of the old kind. Each part is long enough, and zero beyond what the library gave. */
struct command {
	int fd;
	struct sim_device *device;
	const char *call;
	const void *in, *driver_in;
	void *out, *driver_out;
};

/* The function of the library that this thread is in, or NULL if that is not known. */
extern __thread const char *kernel_call;

/* Each command returns an errno. The next ones are in commands.c. */
int open_context(const struct command *command);
int query_device(const struct command *command);
int query_port(const struct command *command);
int allocate_pd(const struct command *command);
int free_pd(const struct command *command);
int register_mr(const struct command *command);
int deregister_mr(const struct command *command);
int create_ah(const struct command *command);
int destroy_ah(const struct command *command);

/* Registers a region. Returns NULL with errno set on failure. */
struct kernel_object *create_mr(struct sim_device *device, uint64_t pd_handle,
				struct sim_mr_request request);

/* queues.c */
int create_channel(const struct command *command);
int create_cq(const struct method_call *call);
int destroy_cq(const struct command *command);
int create_qp(const struct command *command);
int modify_qp(const struct command *command);
int query_qp(const struct command *command);
int destroy_qp(const struct command *command);

/* counters.c */
int query_counter_caps(const struct method_call *call);
int create_counter(const struct method_call *call);
int destroy_counter(const struct method_call *call);
int modify_counter(const struct method_call *call);
int attach_counter(const struct method_call *call);

#endif
