/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The binary interface that these two libraries stand in for, as of rdma-core 65.
 *
 * The installed <infiniband/verbs.h> may be of any age, so it is used only for what release 44 had.
 * What came later, and all of libefa's interface, is declared here under names of our own.
 */
#ifndef SIM_ABI_H
#define SIM_ABI_H

#include "device/format.h"

/* Whatever verbs.h declares is exported. */
#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop

/* The header hides these functions behind macros of the same name. */
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

enum {
	EFA_CAN_READ = 1 << 0,
	EFA_CAN_RETRY = 1 << 1,
	EFA_CAN_REPORT_GID = 1 << 2,
	EFA_CAN_WRITE = 1 << 3,
	EFA_CAN_WRITE_UNSOLICITED = 1 << 4,
	EFA_CAN_PUT_CQ_IN_DMABUF = 1 << 5,
	EFA_CAN_COUNT = 1 << 6,
};

struct efa_device_attr {
	uint64_t comp_mask;
	uint32_t send_queue, receive_queue;
	uint16_t send_sges, receive_sges;
	uint16_t inline_size, wide_inline_size;
	uint32_t capabilities;
	uint32_t rdma_size;
};

struct efa_ah_attr {
	uint64_t comp_mask;
	uint16_t number;
};

struct efa_mr_attr {
	uint64_t comp_mask;
	uint16_t valid, interconnects[3];
};

#define EFA_DEPTH_INLINE_WRITE (1 << 0)

struct efa_send_depth_attr {
	uint64_t comp_mask;
	uint32_t flags, send_sges, rdma_sges, inline_size;
};

struct efa_receive_depth_attr {
	uint64_t comp_mask;
	uint32_t sges;
};

#define EFA_DRIVER_QP_SRD 0
#define EFA_QP_UNSOLICITED_WRITE (1 << 0)
#define EFA_QP_INLINE_WRITE (1 << 1)
#define EFA_WR_HINTS (1 << 0)

struct efa_qp_attr {
	uint64_t comp_mask;
	uint32_t driver_type;
	uint16_t flags;
	uint8_t service_level, reserved;
	uint64_t wr_flags;
};

struct efa_wq_attr {
	uint64_t comp_mask;
	uint8_t *entries;
	uint32_t entry_size, depth;
	void *doorbell;
	uint32_t max_batch;
	uint16_t capabilities;
};

struct efa_qp_extension {
	uint64_t comp_mask;
	void (*set_hints)(struct efa_qp_extension *extension, uint32_t hints);
};

#define EFA_WC_GID (1 << 0)
#define EFA_WC_UNSOLICITED (1 << 1)

#define EFA_CQ_IN_DMABUF (1 << 0)

struct efa_cq_attr {
	uint64_t comp_mask;
	uint64_t wc_flags;
	uint64_t flags;
	uint8_t *mapping; /* of the dma-buf, for the CPU; or NULL */
	uint64_t length, offset;
	int32_t dmabuf;
	uint32_t reserved;
};

struct efa_cq_ring_attr {
	uint64_t comp_mask;
	uint8_t *entries;
	uint32_t entry_size, depth;
	void *doorbell;
};

struct efa_cq_extension {
	uint64_t comp_mask;
	int (*read_gid)(struct efa_cq_extension *extension, union ibv_gid *gid);
	bool (*is_unsolicited)(struct efa_cq_extension *extension);
};

#define EFA_IN_DMABUF 1

struct efa_memory_location {
	uint64_t *pointer;
	uint64_t offset;
	int32_t dmabuf;
	uint32_t reserved;
	uint8_t type, reserved_too[7];
};

/* Bit N of @flags says that the program gives the memory for count N. */
struct efa_counter_attr {
	uint64_t comp_mask;
	uint32_t flags, reserved;
	struct efa_memory_location words[2];
};

struct verbs_counter {
	struct ibv_context *context;
	uint32_t handle;
};

struct verbs_counter_caps {
	uint64_t largest;
	uint32_t counters, operations;
};

/* The only @type that the device has is 0, which counts work requests. */
struct verbs_counter_attr {
	uint32_t comp_mask, type, flags;
};

struct verbs_attach_attr {
	uint32_t comp_mask, operations;
};

/* These are the flags and results of ibv_query_qp_data_in_order(). */
#define VERBS_ORDER_AS_BITS (1 << 0)
#define VERBS_ORDER_OF_DEVICE (1 << 1)
#define VERBS_ORDER_128_BYTES (1 << 1)

/* The argument of ibv_reg_mr_ex(). */
enum {
	VERBS_MR_IOVA = 1 << 0,
	VERBS_MR_ADDRESS = 1 << 1,
	VERBS_MR_FD = 1 << 2,
	VERBS_MR_FD_OFFSET = 1 << 3,
};

struct verbs_mr_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *address;
	int fd;
	uint64_t fd_offset;
};

/* Exports a function under a name that the installed header may declare with other types. */
#define EXPORT_AS(name) __asm__(#name) SIM_EXPORT

#endif
