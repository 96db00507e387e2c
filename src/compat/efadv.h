/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of libefa's interface that the provider uses, which older rdma-core headers lack.
 * check_efadv.c compares it with the real header.
 */
#ifndef COMPAT_EFADV_H
#define COMPAT_EFADV_H

#include <stdbool.h>

#include <infiniband/verbs.h>

enum {
	DEVICE_HAS_READ = 1 << 0,
	DEVICE_HAS_RNR_RETRY = 1 << 1,
	DEVICE_HAS_SOURCE_GID = 1 << 2,
	DEVICE_HAS_WRITE = 1 << 3,
	DEVICE_HAS_UNSOLICITED_WRITE = 1 << 4,
	DEVICE_HAS_CQ_IN_DMABUF = 1 << 5,
};

/* Before rdma-core 63, inline_buf_size_ex is reserved and comes back as zero. */
struct efadv_device_attr {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge, inline_buf_size, inline_buf_size_ex;
	uint32_t device_caps, max_rdma_size;
};

struct efadv_ah_attr {
	uint64_t comp_mask;
	uint16_t ahn, reserved[3];
};

#define QP_UNSOLICITED_WRITE (1 << 0)
#define QP_INLINE_WRITE (1 << 1)
#define SERVICE_LEVEL_LOW_LATENCY 8

/* An older libefa treats the last three fields as reserved, and fails unless they are zero. */
struct efadv_qp_init_attr {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl, reserved;
};

#define SQ_DEPTH_INLINE_WRITE (1 << 0)

struct efadv_sq_depth_attr {
	uint64_t comp_mask;
	uint32_t flags, max_send_sge, max_rdma_sge, max_inline_data;
};

#define WQ_HAS_64_BIT_IDS (1 << 0)

struct efadv_wq_attr {
	uint64_t comp_mask;
	uint8_t *buffer;
	uint32_t entry_size, num_entries;
	uint32_t *doorbell;
	uint32_t max_batch;
	uint16_t caps, reserved;
};

#define CQ_WITH_SOURCE_GID (1 << 0)
#define CQ_IN_DMABUF (1 << 0)

/* A libefa before rdma-core 59 ends after wc_flags, and fails unless the rest is zero. */
struct efadv_cq_init_attr {
	uint64_t comp_mask, wc_flags, flags;
	struct {
		uint8_t *buffer;
		uint64_t length, offset;
		int32_t fd;
		uint32_t reserved;
	} ext_mem_dmabuf;
};

/* rdma-core 59 has no doorbell field, and leaves ours unchanged. */
struct efadv_cq_attr {
	uint64_t comp_mask;
	uint8_t *buffer;
	uint32_t entry_size, num_entries;
	uint32_t *doorbell;
};

struct efadv_cq {
	uint64_t comp_mask;
	int (*wc_read_sgid)(struct efadv_cq *cq, union ibv_gid *gid);
};

struct efadv_mr_attr {
	uint64_t comp_mask;
	uint16_t interconnects[4];
};

#define LOCATION_IS_DMABUF 1

struct efadv_memory_location {
	uint8_t *ptr;
	struct {
		uint64_t offset;
		int32_t fd;
		uint32_t reserved;
	} dmabuf;
	uint8_t type, reserved[7];
};

/* Bit N of the flags says that words[N] is given. The successes come first, then the errors. */
struct efadv_comp_cntr_init_attr {
	uint64_t comp_mask;
	uint32_t flags, reserved;
	struct efadv_memory_location words[2];
};

/*
 * The completion counters of libibverbs came with rdma-core 65. The installed header may or may not
 * have them, so these structs have other names. Zeroed attributes make a counter of work requests.
 */
struct comp_cntr_caps {
	uint64_t max_value;
	uint32_t max_counters, supported_qp_attach_ops;
};

struct comp_cntr_init_attr {
	uint32_t comp_mask, type, flags;
};

struct comp_cntr_attach_attr {
	uint32_t comp_mask, op_mask;
};

#define IN_ORDER_RETURN_CAPS (1 << 0)
#define IN_ORDER_DEVICE_ONLY (1 << 1)
#define IN_ORDER_128_BYTES (1 << 1)

#include "compat/efadv_calls.h"

#endif
