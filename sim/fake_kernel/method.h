/* SPDX-License-Identifier: BSD-2-Clause */
/* A method of the kernel's ioctl interface, whose arguments and results are numbered attributes. */
#ifndef KERNEL_METHOD_H
#define KERNEL_METHOD_H

#include "device/device.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

struct method_call {
	int fd;
	struct sim_device *device;
	struct ib_uverbs_ioctl_hdr *header;
	const char *function; /* the one of the library's that the thread is in, or NULL */
};

/* Returns NULL if the call lacks the attribute. */
struct ib_uverbs_attr *find_attribute(const struct method_call *call, uint16_t id);

/* These two copy as much as the attribute has, and nothing if it is missing. */
void attribute_get(const struct method_call *call, uint16_t id, void *to, size_t size);
void attribute_put(const struct method_call *call, uint16_t id, const void *from, size_t size);

/* Returns a number, a handle or a descriptor, or 0 if the call lacks the attribute. */
uint64_t get_number(const struct method_call *call, uint16_t id);

#endif
