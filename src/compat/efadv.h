/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of libefa's interface that the provider uses, which older rdma-core headers lack. */
#ifndef COMPAT_EFADV_H
#define COMPAT_EFADV_H

#include <infiniband/verbs.h>

enum {
	DEVICE_HAS_READ = 1 << 0,
	DEVICE_HAS_RNR_RETRY = 1 << 1,
	DEVICE_HAS_WRITE = 1 << 3,
	DEVICE_HAS_UNSOLICITED_WRITE = 1 << 4,
};

struct efadv_device_attr {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge, inline_buf_size, reserved;
	uint32_t device_caps, max_rdma_size;
};

struct efadv_ah_attr {
	uint64_t comp_mask;
	uint16_t ahn, reserved[3];
};

#define QP_UNSOLICITED_WRITE (1 << 0)
#define SERVICE_LEVEL_LOW_LATENCY 8

/* An older library calls the last three reserved, and refuses them unless they are zero. */
struct efadv_qp_init_attr {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl, reserved;
};

struct efadv_mr_attr {
	uint64_t comp_mask;
	uint16_t interconnects[4];
};

#define IN_ORDER_RETURN_CAPS (1 << 0)
#define IN_ORDER_128_BYTES (1 << 1)

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size);
int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct efadv_qp_init_attr *efa_attr, uint32_t size);

/* Looked up when it is needed, since linking to it would keep an older libefa from loading. */
typedef int efadv_query_mr_function(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t size);

#endif
