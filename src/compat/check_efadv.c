// SPDX-License-Identifier: BSD-2-Clause
/* Compares efadv.h with rdma-core's own. It is compiled by the script `check`, and never linked. */
#include "compat/check.h"

/* Our structs have the same names as the real ones, so they are renamed for this file. */
#define COMPAT_EFADV_CALLS_H
#define efadv_device_attr our_device_attr
#define efadv_ah_attr our_ah_attr
#define efadv_qp_init_attr our_qp_init_attr
#define efadv_sq_depth_attr our_sq_depth_attr
#define efadv_wq_attr our_wq_attr
#define efadv_cq_init_attr our_cq_init_attr
#define efadv_cq_attr our_cq_attr
#define efadv_cq our_cq
#define efadv_mr_attr our_mr_attr
#define efadv_memory_location our_memory_location
#define efadv_comp_cntr_init_attr our_comp_cntr_init_attr
#include "compat/efadv.h"
#undef COMPAT_EFADV_CALLS_H
#undef efadv_device_attr
#undef efadv_ah_attr
#undef efadv_qp_init_attr
#undef efadv_sq_depth_attr
#undef efadv_wq_attr
#undef efadv_cq_init_attr
#undef efadv_cq_attr
#undef efadv_cq
#undef efadv_mr_attr
#undef efadv_memory_location
#undef efadv_comp_cntr_init_attr

#include <infiniband/efadv.h>

/* The compiler rejects a function that is declared again with a different type. */
#include "compat/efadv_calls.h"

#define FIELD(type, field) SAME_FIELD(struct our_##type, field, struct efadv_##type, field)

SAME_VALUE(DEVICE_HAS_READ, EFADV_DEVICE_ATTR_CAPS_RDMA_READ);
SAME_VALUE(DEVICE_HAS_RNR_RETRY, EFADV_DEVICE_ATTR_CAPS_RNR_RETRY);
FIELD(device_attr, max_sq_wr);
FIELD(device_attr, max_rq_wr);
FIELD(device_attr, max_sq_sge);
FIELD(device_attr, max_rq_sge);
FIELD(device_attr, inline_buf_size);
FIELD(device_attr, device_caps);
FIELD(device_attr, max_rdma_size);
FIELD(ah_attr, ahn);
FIELD(qp_init_attr, driver_qp_type);
SAME_VALUE(0, EFADV_QP_DRIVER_TYPE_SRD);

#ifdef HAS_wc_read_sgid
SAME_VALUE(DEVICE_HAS_SOURCE_GID, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID);
SAME_VALUE(CQ_WITH_SOURCE_GID, EFADV_WC_EX_WITH_SGID);
FIELD(cq_init_attr, wc_flags);
FIELD(cq, wc_read_sgid);
#endif

#ifdef HAS_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
SAME_VALUE(DEVICE_HAS_WRITE, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE);
#endif

#ifdef HAS_IBV_QUERY_QP_DATA_IN_ORDER_RETURN_CAPS
SAME_VALUE(IN_ORDER_RETURN_CAPS, IBV_QUERY_QP_DATA_IN_ORDER_RETURN_CAPS);
SAME_VALUE(IN_ORDER_128_BYTES, IBV_QUERY_QP_DATA_IN_ORDER_ALIGNED_128_BYTES);
#endif

#ifdef HAS_IBV_QUERY_QP_DATA_IN_ORDER_DEVICE_ONLY
SAME_VALUE(IN_ORDER_DEVICE_ONLY, IBV_QUERY_QP_DATA_IN_ORDER_DEVICE_ONLY);
#endif

#ifdef HAS_efadv_query_mr
SAME_VALUE(sizeof(struct our_mr_attr), sizeof(struct efadv_mr_attr));
SAME_FIELD(struct our_mr_attr, interconnects[0], struct efadv_mr_attr, ic_id_validity);
SAME_FIELD(struct our_mr_attr, interconnects[1], struct efadv_mr_attr, recv_ic_id);
SAME_FIELD(struct our_mr_attr, interconnects[2], struct efadv_mr_attr, rdma_read_ic_id);
SAME_FIELD(struct our_mr_attr, interconnects[3], struct efadv_mr_attr, rdma_recv_ic_id);
#endif

#ifdef HAS_EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV
SAME_VALUE(DEVICE_HAS_UNSOLICITED_WRITE, EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV);
SAME_VALUE(QP_UNSOLICITED_WRITE, EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV);
FIELD(qp_init_attr, flags);
#endif

#ifdef HAS_efadv_query_qp_wqs
SAME_VALUE(DEVICE_HAS_CQ_IN_DMABUF, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_EXT_MEM_DMABUF);
SAME_VALUE(CQ_IN_DMABUF, EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF);
FIELD(cq_init_attr, flags);
FIELD(cq_init_attr, ext_mem_dmabuf);
FIELD(cq_init_attr, ext_mem_dmabuf.length);
FIELD(cq_init_attr, ext_mem_dmabuf.offset);
FIELD(cq_init_attr, ext_mem_dmabuf.fd);
FIELD(qp_init_attr, sl);
FIELD(wq_attr, buffer);
FIELD(wq_attr, entry_size);
FIELD(wq_attr, num_entries);
FIELD(wq_attr, doorbell);
FIELD(wq_attr, max_batch);
FIELD(cq_attr, buffer);
FIELD(cq_attr, entry_size);
FIELD(cq_attr, num_entries);
#endif

#ifdef HAS_efadv_get_max_sq_depth
SAME_VALUE(QP_INLINE_WRITE, EFADV_QP_FLAGS_INLINE_WRITE);
SAME_VALUE(SQ_DEPTH_INLINE_WRITE, EFADV_SQ_DEPTH_ATTR_INLINE_WRITE);
FIELD(device_attr, inline_buf_size_ex);
FIELD(cq_attr, doorbell);
FIELD(sq_depth_attr, flags);
FIELD(sq_depth_attr, max_send_sge);
FIELD(sq_depth_attr, max_rdma_sge);
FIELD(sq_depth_attr, max_inline_data);
#endif

#ifdef HAS_EFADV_WQ_CAPS_64_BIT_REQ_ID
SAME_VALUE(WQ_HAS_64_BIT_IDS, EFADV_WQ_CAPS_64_BIT_REQ_ID);
FIELD(wq_attr, caps);
#endif

#ifdef HAS_efadv_create_comp_cntr
#include "compat/counted.h"

#define VERBS_FIELD(ours, real, field) SAME_FIELD(struct ours, field, struct real, field)

SAME_VALUE(LOCATION_IS_DMABUF, EFADV_MEMORY_LOCATION_DMABUF);
FIELD(memory_location, dmabuf.offset);
FIELD(memory_location, dmabuf.fd);
FIELD(memory_location, type);
FIELD(comp_cntr_init_attr, flags);
SAME_VALUE(1 << COUNT_OF_SUCCESSES, EFADV_COMP_CNTR_INIT_WITH_COMP_EXTERNAL_MEM);
SAME_VALUE(1 << COUNT_OF_ERRORS, EFADV_COMP_CNTR_INIT_WITH_ERR_EXTERNAL_MEM);
SAME_FIELD(struct our_comp_cntr_init_attr, words[COUNT_OF_SUCCESSES],
	   struct efadv_comp_cntr_init_attr, comp_cntr_ext_mem);
SAME_FIELD(struct our_comp_cntr_init_attr, words[COUNT_OF_ERRORS], struct efadv_comp_cntr_init_attr,
	   err_cntr_ext_mem);
SAME_VALUE(sizeof(struct comp_cntr_init_attr), sizeof(struct ibv_comp_cntr_init_attr));
SAME_VALUE(0, IBV_COMP_CNTR_TYPE_WRS);
VERBS_FIELD(comp_cntr_caps, ibv_comp_cntr_caps, max_value);
VERBS_FIELD(comp_cntr_caps, ibv_comp_cntr_caps, max_counters);
VERBS_FIELD(comp_cntr_attach_attr, ibv_qp_attach_comp_cntr_attr, op_mask);
SAME_VALUE(1 << COUNT_SEND, IBV_QP_ATTACH_COMP_CNTR_OP_SEND);
SAME_VALUE(1 << COUNT_RECEIVE, IBV_QP_ATTACH_COMP_CNTR_OP_RECV);
SAME_VALUE(1 << COUNT_READ, IBV_QP_ATTACH_COMP_CNTR_OP_RDMA_READ);
SAME_VALUE(1 << COUNT_REMOTE_READ, IBV_QP_ATTACH_COMP_CNTR_OP_REMOTE_RDMA_READ);
SAME_VALUE(1 << COUNT_WRITE, IBV_QP_ATTACH_COMP_CNTR_OP_RDMA_WRITE);
SAME_VALUE(1 << COUNT_REMOTE_WRITE, IBV_QP_ATTACH_COMP_CNTR_OP_REMOTE_RDMA_WRITE);
#endif
