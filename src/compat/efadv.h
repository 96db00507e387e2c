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

struct efadv_wq_attr {
	uint64_t comp_mask;
	uint8_t *buffer;
	uint32_t entry_size, num_entries;
	uint32_t *doorbell;
	uint32_t max_batch;
	uint16_t caps, reserved;
};

#define CQ_WITH_SOURCE_GID (1 << 0)

struct efadv_cq_init_attr {
	uint64_t comp_mask, wc_flags;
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

#define IN_ORDER_RETURN_CAPS (1 << 0)
#define IN_ORDER_DEVICE_ONLY (1 << 1)
#define IN_ORDER_128_BYTES (1 << 1)

#include "compat/efadv_calls.h"

#endif
